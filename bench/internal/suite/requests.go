package suite

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"

	"github.com/halfpast/halfpast/bench/internal/report"
	"github.com/halfpast/halfpast/bench/internal/rig"
	"github.com/halfpast/halfpast/bench/internal/stats"
	"github.com/halfpast/halfpast/bench/internal/system"
)

const (
	// setUpClients is enough for a set-up's requests to share commits, and to fill the node's pool.
	setUpClients = 32
	// watchPause is the rest between the calls of a watch.
	watchPause = 25 * time.Millisecond
	// pageMax is the most messages or receipts that a node takes in one request.
	pageMax = 1000
)

// setUp calls f with each number below n, from many clients at once.
func (c trial) setUp(node *rig.Process, n int, f func(conn *system.Conn, i int)) {
	c.spread(node, setUpClients, n, f)
}

// spread is setUp with a given number of clients.
func (c trial) spread(node *rig.Process, clients, n int, f func(conn *system.Conn, i int)) {
	var taken atomic.Int64
	c.Each(min(clients, n), func(t *rig.Turn, _ int) {
		conn := system.Dial(t, node)
		for {
			i := int(taken.Add(1)) - 1
			if i >= n {
				return
			}
			f(conn, i)
		}
	})
}

// numberedTopic is the path of one of many topics.
func numberedTopic(i int) string { return fmt.Sprint("/v1/topics/topic-", i) }

// restart replaces a node with one whose caches are empty, and whose peak memory owes nothing to the set-up.
func (c trial) restart(node *rig.Process, db rig.Database) *rig.Process {
	node.Stop()
	return c.Node(db)
}

// calls are what a watch saw. A call that was not served counts in millis too.
type calls struct {
	millis   []float64
	unserved int
}

// watch repeats a call, which reports whether it was served. The function returned lets the one under way finish.
func (c trial) watch(node *rig.Process, call func(conn *system.Conn) bool) (finish func() calls) {
	var (
		seen    calls
		stopped atomic.Bool
	)
	task := c.Start(func(t *rig.Turn) {
		conn := system.Dial(t, node)
		for len(seen.millis) == 0 || !stopped.Load() {
			start := time.Now()
			if !call(conn) {
				seen.unserved++
			}
			seen.millis = append(seen.millis, millisSince(start))
			t.Sleep(watchPause)
		}
	})
	return func() calls {
		stopped.Store(true)
		task.Wait()
		return seen
	}
}

// recordCalls gives the slowest call and not a percentile, as a client that is stalled makes only one.
func (c trial) recordCalls(what, when string, seen calls) {
	served := len(seen.millis) - seen.unserved
	c.record(what+", p50, "+when, stats.Median(seen.millis), report.Millis)
	c.record(what+", slowest, "+when, slices.Max(seen.millis), report.Millis)
	c.record(what+", served, "+when, 100*float64(served)/float64(len(seen.millis)), report.Percent)
}

// receive leases between one and n messages for an hour.
func (c trial) receive(conn *system.Conn, topic *system.Topic, n int) []gjson.Result {
	request := fmt.Appendf(nil, `{"max": %d, "lease": "1h", "wait": "20s"}`, min(n, pageMax))
	messages := gjson.GetBytes(conn.Do(http.MethodPost, topic.GroupPath()+"/receive", request), "messages").Array()
	if len(messages) == 0 {
		c.Failf("the group delivered none of %d messages", n)
	}
	return messages
}

// lease is receive for a caller that wants only the receipts, as JSON strings.
func (c trial) lease(conn *system.Conn, topic *system.Topic, n int) (receipts []string) {
	for _, message := range c.receive(conn, topic, n) {
		receipts = append(receipts, message.Get("receipt").Raw)
	}
	return receipts
}

// settle sends an ack or a nack with more fields, each of which has a comma before it. No receipt may be stale.
func (c trial) settle(conn *system.Conn, topic *system.Topic, verb string, receipts []string, fields string) {
	request := fmt.Appendf(nil, `{"receipts": [%s]%s}`, strings.Join(receipts, ","), fields)
	reply := conn.Do(http.MethodPost, topic.GroupPath()+"/"+verb, request)
	if gjson.GetBytes(reply, "stale.#").Int() > 0 {
		c.Failf("%s: %.300s", verb, reply)
	}
}

// expect fails the turn unless a group's status has the number that the set-up should have left.
func (c trial) expect(topic *system.Topic, field string, want int) {
	if got := topic.Status(c.Turn, topic.GroupPath(), field); got != want {
		c.Failf("the group's %s is %d, and should be %d", field, got, want)
	}
}
