package suite

import (
	"fmt"
	"net/http"
	"time"

	"github.com/tidwall/gjson"

	"github.com/halfpast/halfpast/bench/internal/report"
	"github.com/halfpast/halfpast/bench/internal/rig"
	"github.com/halfpast/halfpast/bench/internal/stats"
	"github.com/halfpast/halfpast/bench/internal/system"
)

// idleWithHeldTopics gives each topic a message that is past its retention, and a group that has not consumed it.
func idleWithHeldTopics(c trial) {
	n := c.count(1000)
	db := c.Database()
	node := c.Node(db)
	c.setUp(node, n, func(conn *system.Conn, i int) {
		conn.Do(http.MethodPut, numberedTopic(i), []byte(`{"retention": "1s"}`))
		conn.Do(http.MethodPut, numberedTopic(i)+"/groups/workers", []byte(`{"mode": "shared"}`))
		conn.Do(http.MethodPost, numberedTopic(i)+"/messages", []byte(`{"body": 1}`))
	})
	c.idleCPU(db, number(n)+" topics that a group holds back")
	if reply := system.Call(c.Turn, node, http.MethodGet, numberedTopic(0), ""); gjson.GetBytes(reply, "retained_by.#").Int() != 1 {
		c.Failf("the group does not hold its topic back: %.300s", reply)
	}
}

func idleWithEmptyTopics(c trial) {
	n := c.count(10_000)
	db := c.Database()
	node := c.Node(db)
	system.Call(c.Turn, node, http.MethodPut, numberedTopic(0), "")
	c.idleCPU(db, "one empty topic")
	c.setUp(node, n, func(conn *system.Conn, i int) { conn.Do(http.MethodPut, numberedTopic(i), nil) })
	c.idleCPU(db, number(n)+" empty topics")

	// The first is given apart, in case a node keeps its answer for the next.
	conn := system.Dial(c.Turn, node)
	var millis []float64
	var size int
	for range 3 {
		start := time.Now()
		size = len(conn.Do(http.MethodGet, "/metrics", nil))
		millis = append(millis, millisSince(start))
	}
	c.record("Metrics, the first time, "+number(n)+" topics", millis[0], report.Millis)
	c.record("Metrics, p50, "+number(n)+" topics", stats.Median(millis), report.Millis)
	c.record("Metrics, size", float64(size)/1024, report.KiB)
}

// idleCPU records what share of one core the node and PostgreSQL take together, once the set-up's work has died down.
func (c trial) idleCPU(db rig.Database, when string) {
	db.Vacuum(c.Turn)
	c.Sleep(3 * time.Second)
	meter := c.Meter()
	start := time.Now()
	c.Sleep(c.span(10 * time.Second))
	window := float64(time.Since(start).Microseconds())
	used := meter()
	c.record("Idle share of a core, "+when, 100*used.Service()/window, report.Percent)
	c.record("The node's part of that share, "+when, 100*used.Servers/window, report.Percent)
}

// lookupWithUndecided prepares transactions on the topic that is looked in, each with a key of its own.
func lookupWithUndecided(c trial) {
	n := c.count(100_000)
	topic, _ := c.start("shared")
	node := topic.Nodes[0]
	topic.UseProducer(c.Turn)
	prepare := func(conn *system.Conn, i int) {
		request := fmt.Appendf(nil, `{"check_after": "1h", "messages": [{"topic": %q, "keys": ["half-%d"], "body": 1}]}`, topic.Name, i)
		conn.Do(http.MethodPost, "/v1/producers/"+topic.Producer+"/transactions", request)
	}
	conn := system.Dial(c.Turn, node)
	id := gjson.GetBytes(conn.Do(http.MethodPost, topic.Path()+"/messages", []byte(`{"keys": ["stored"], "body": 1}`)), "id").Str
	timeLookups := func(state string, path func(i int) string) float64 {
		var millis []float64
		for i := range readSamples {
			start := time.Now()
			reply := conn.Do(http.MethodGet, topic.Path()+path(i), nil)
			millis = append(millis, millisSince(start))
			if gjson.GetBytes(reply, "state").Str != state && gjson.GetBytes(reply, "messages.0.state").Str != state {
				c.Failf("%s found no %s message: %.300s", path(i), state, reply)
			}
		}
		return stats.Median(millis)
	}
	measure := func(undecided int) {
		when := ", p50, " + number(undecided) + " undecided"
		byKey := timeLookups("stored", func(int) string { return "/lookup?key=stored" })
		byID := timeLookups("stored", func(int) string { return "/messages/" + id })
		half := timeLookups("half", func(i int) string { return fmt.Sprint("/lookup?key=half-", undecided*i/readSamples) })
		c.record("Lookup of a stored message by key"+when, byKey, report.Millis)
		c.record("Lookup of a stored message by id"+when, byID, report.Millis)
		c.record("Lookup of a half message by key"+when, half, report.Millis)
	}
	prepare(conn, 0)
	measure(1)
	c.setUp(node, n-1, func(conn *system.Conn, i int) { prepare(conn, i+1) })
	measure(n)
}
