package suite

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/halfpast/halfpast/bench/internal/body"
	"github.com/halfpast/halfpast/bench/internal/load"
	"github.com/halfpast/halfpast/bench/internal/report"
	"github.com/halfpast/halfpast/bench/internal/stats"
	"github.com/halfpast/halfpast/bench/internal/system"
)

// walSamples is how many calls are weighed. A large state's journal is rewritten every few hundred steps, so an honest
// mean needs several times that.
const walSamples = 1000

// ackWithKeysInBackoff tries the best case and the worst, as a group keeps the last error of each key that waits.
func ackWithKeysInBackoff(c trial) {
	// nackClients is high so that many nacks share a commit, each of which may write the group's whole state.
	const nackClients = 250
	n := c.count(10_000)
	measure := func(errors string, failure func(i int) string) {
		c.apart(func(c trial) {
			topic, run, conn := c.startWeighing("ordered", n)
			run.Fill(load.Bulk, n, time.Time{})
			var receipts []string
			for len(receipts) < n {
				receipts = append(receipts, c.lease(conn, topic, n-len(receipts))...)
			}
			c.spread(topic.Nodes[0], nackClients, n, func(conn *system.Conn, i int) {
				c.settle(conn, topic, "nack", receipts[i:i+1], fmt.Sprintf(`, "delay": "1h", "error": %q`, failure(i)))
			})
			c.expect(topic, "retrying", n)
			c.weighHealthy(conn, topic, number(n)+" keys in backoff with "+errors)
		})
	}
	c.apart(func(c trial) {
		topic, _, conn := c.startWeighing("ordered", n)
		c.weighHealthy(conn, topic, "none in backoff")
	})
	measure("one short error", func(int) string { return "timeout" })
	measure("errors of 256 random bytes", func(i int) string { return body.Text(rand.New(rand.NewPCG(1, uint64(i))), 256) })
}

// ackWithScatteredLeases acks every second offset, so that no two leases that are left are neighbours in a queue.
func ackWithScatteredLeases(c trial) {
	n := max(c.count(40_000), 2*walSamples)
	topic, run, conn := c.startWeighing("shared", 2*n)
	c.weighHealthy(conn, topic, "no leases out")

	run.Fill(load.Bulk, 2*n, time.Time{})
	var held []string
	for leased := 0; leased < 2*n; {
		var done []string
		for _, message := range c.receive(conn, topic, 2*n-leased) {
			receipt := message.Get("receipt").Raw
			if message.Get("offset").Int()%2 == 0 {
				held = append(held, receipt)
			} else {
				done = append(done, receipt)
			}
			leased++
		}
		if len(done) > 0 {
			c.settle(conn, topic, "ack", done, "")
		}
	}
	c.expect(topic, "in_flight", len(held))
	when := number(n) + " scattered leases out"
	c.weighHealthy(conn, topic, when)

	var acks []float64
	for i := range walSamples {
		receipt := held[i*len(held)/walSamples]
		acks = append(acks, c.weigh(func() { c.settle(conn, topic, "ack", []string{receipt}, "") }))
	}
	c.recordWAL("an ack of one of them", when, acks)
}

// startWeighing starts a node whose messages are small, and have keys that spread them evenly over the queues.
func (c trial) startWeighing(mode string, keys int) (*system.Topic, *load.Run, *system.Conn) {
	c.bodies = body.New("small")
	topic, run := c.start(mode)
	topic.Fields = system.OrderKeys(keys)
	return topic, run, system.Dial(c.Turn, topic.Nodes[0])
}

// weighHealthy passes new messages through the group one at a time.
func (c trial) weighHealthy(conn *system.Conn, topic *system.Topic, when string) {
	var receives, acks []float64
	for i := range walSamples {
		conn.Do(http.MethodPost, topic.Path()+"/messages", fmt.Appendf(nil, `{"order_key": "healthy-%d", "body": 1}`, i))
		var receipts []string
		receives = append(receives, c.weigh(func() { receipts = c.lease(conn, topic, 1) }))
		acks = append(acks, c.weigh(func() { c.settle(conn, topic, "ack", receipts, "") }))
	}
	c.recordWAL("a receive", when, receives)
	c.recordWAL("an ack", when, acks)
}

// weigh returns the KiB of write-ahead log that the server wrote during a call.
func (c trial) weigh(call func()) float64 {
	before := c.WAL()
	call()
	return (c.WAL() - before) / 1024
}

// recordWAL gives the mean as well, which shows a large write that only some calls make, but also one of vacuum's.
func (c trial) recordWAL(what, when string, samples []float64) {
	c.record("WAL for "+what+", p50, "+when, stats.Median(samples), report.KiB)
	c.record("WAL for "+what+", mean, "+when, stats.Mean(samples), report.KiB)
}
