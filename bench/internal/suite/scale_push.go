package suite

import (
	"fmt"
	"log"
	"net/http"
	"time"

	"github.com/halfpast/halfpast/bench/internal/load"
	"github.com/halfpast/halfpast/bench/internal/report"
	"github.com/halfpast/halfpast/bench/internal/rig"
	"github.com/halfpast/halfpast/bench/internal/stats"
	"github.com/halfpast/halfpast/bench/internal/system"
)

// pushRate drains a backlog to an endpoint that does nothing, beside a loop that only posts to it. Both have a warm-up.
func pushRate(c trial) {
	var bare, pushed float64
	var cost rig.Usage
	c.apart(func(c trial) {
		arrived := system.BareLoop(c.Turn, c.bodies.Size)
		c.Sleep(load.WarmUp)
		start := time.Now()
		before := arrived.Load()
		c.Sleep(3 * c.Duration) // about as long as the pushes take
		bare = float64(arrived.Load()-before) / time.Since(start).Seconds()
	})
	c.apart(func(c trial) {
		n := c.count(150_000)
		run := c.startPushed()
		run.Fill(load.Bulk, n, time.Time{})
		c.Checkpoint() // so that the pushes' commits do not wait for the backlog to be written out
		pushed = run.WarmDrainRate(n / 10)
		cost = run.Cost
	})
	c.share("A bare loop of 64 posts", bare, "Pushes, 64 in flight", pushed)
	log.Printf("push-rate: microseconds of processor time for each push: %s", cost)
}

// pushLatency times a message from its publish until it arrives, by long poll and by push.
func pushLatency(c trial) {
	const perSecond = 200
	var polled, pushed []float64
	c.apart(func(c trial) {
		_, run := c.start("shared")
		polled = run.Lateness(perSecond, 0, c.latencySpan())
	})
	c.apart(func(c trial) { pushed = c.startPushed().Lateness(perSecond, 0, c.latencySpan()) })
	c.times("Publish to a long poll, p50", stats.Median(polled), "Publish to a push, p50", stats.Median(pushed))
	c.times("Publish to a long poll, p99", p99(polled), "Publish to a push, p99", p99(pushed))
}

// idlePushGroups measures what a node and PostgreSQL spend on push groups that have nothing to send.
func idlePushGroups(c trial) {
	n := c.count(1000)
	db := c.Database()
	node := c.Node(db)
	measure := func(when string) {
		c.Sleep(c.span(3 * time.Second))
		meter := c.Meter()
		span := c.span(10 * time.Second)
		c.Sleep(span)
		c.record("Processor time, "+when, 100*meter().Per(1).Service()/float64(span.Microseconds()), report.Percent)
	}
	c.setUp(node, n, func(conn *system.Conn, i int) {
		conn.Do(http.MethodPut, numberedTopic(i)+"/groups/g", []byte(`{"mode": "shared"}`))
	})
	measure(number(n) + " idle pull groups")
	settings := fmt.Appendf(nil, `{"push": {"url": %q}}`, "http://"+node.Addr+"/healthz") // nothing is ever sent there
	c.setUp(node, n, func(conn *system.Conn, i int) { conn.Do(http.MethodPut, numberedTopic(i)+"/groups/g", settings) })
	measure(number(n) + " idle push groups")
}

func (c trial) startPushed() *load.Run {
	topic := system.NewTopic(c.Turn, "bench", "shared", c.bodies, c.Node(c.Database()))
	return load.New(c.Turn, system.Pushed{Topic: topic}, c.bodies)
}
