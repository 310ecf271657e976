package suite

import (
	"fmt"
	"net/http"
	"time"

	"github.com/tidwall/gjson"

	"github.com/halfpast/halfpast/bench/internal/load"
	"github.com/halfpast/halfpast/bench/internal/report"
	"github.com/halfpast/halfpast/bench/internal/rig"
	"github.com/halfpast/halfpast/bench/internal/system"
)

const (
	orderKeys = 10_000
	heldBack  = 100_000
)

// drainRate loads the usual backlog into a new node, after prepare has had its way with the topic, and drains it.
func (c trial) drainRate(mode string, prepare func(trial, *system.Topic, *load.Run)) (rate, peakMemory float64) {
	c.apart(func(c trial) {
		topic, run := c.start(mode)
		prepare(c, topic, run)
		run.Fill(load.Bulk, c.count(backlog), time.Time{})
		rate = run.DrainRate(c.count(backlog))
		_, peakMemory = topic.Nodes[0].Memory(c.Turn)
	})
	return rate, peakMemory
}

func withKeys(_ trial, topic *system.Topic, _ *load.Run) { topic.Fields = system.OrderKeys(orderKeys) }

func orderedKeys(c trial) {
	shared, _ := c.drainRate("shared", withKeys)
	ordered, _ := c.drainRate("ordered", withKeys)
	c.share("Drain, shared", shared, "Drain, ordered with 10,000 keys", ordered)
}

// stuckKey times two things: reading past the stuck key's messages, which happens once, and the flow after that.
func stuckKey(c trial) {
	usual, _ := c.drainRate("ordered", withKeys)
	stuck, _ := c.drainRate("ordered", func(c trial, topic *system.Topic, run *load.Run) {
		topic.Fields = func(dst []byte, _ int) []byte { return append(dst, `"order_key":"stuck",`...) }
		run.Ballast(1, time.Time{})
		system.Call(c.Turn, topic.Nodes[0], http.MethodPost, topic.GroupPath()+"/receive", `{"lease": "1h", "wait": "20s"}`)
		run.Ballast(c.count(heldBack), time.Time{})
		run.Held = 1 + c.count(heldBack)
		start := time.Now()
		system.Call(c.Turn, topic.Nodes[0], http.MethodPost, topic.GroupPath()+"/receive", "")
		c.record("Reading past "+number(c.count(heldBack))+" behind a stuck key, once", millisSince(start), report.Millis)
		withKeys(c, topic, run)
	})
	c.share("Drain, ordered", usual, "Drain of other keys, "+number(c.count(heldBack))+" behind a stuck one", stuck)
}

func retrying(c trial) {
	usual, _ := c.drainRate("shared", func(trial, *system.Topic, *load.Run) {})
	fresh, memory := c.drainRate("shared", func(c trial, topic *system.Topic, run *load.Run) {
		run.Held = c.count(heldBack)
		run.Ballast(run.Held, time.Time{})
		conn := system.Dial(c.Turn, topic.Nodes[0])
		for nacked := 0; nacked < run.Held; {
			reply := conn.Do(http.MethodPost, topic.GroupPath()+"/receive", []byte(`{"max": 1000, "wait": "20s"}`))
			receipts := gjson.GetBytes(reply, "messages.#.receipt")
			if len(receipts.Array()) == 0 {
				c.Failf("the group delivers no more after %d nacks", nacked)
			}
			nack := fmt.Appendf(nil, `{"receipts": %s, "delay": "1h", "error": "the service is down"}`, receipts.Raw)
			conn.Do(http.MethodPost, topic.GroupPath()+"/nack", nack)
			nacked += len(receipts.Array())
		}
	})
	c.share("Drain", usual, "Drain of fresh messages, "+number(c.count(heldBack))+" waiting to retry", fresh)
	c.record("Peak memory", memory, report.MiB)
}

// tenGroups counts the whole cost of a message: its publish, and its delivery to every group.
func tenGroups(c trial) {
	cost := func(groups int) (millis, wal float64) {
		c.apart(func(c trial) {
			topic, run := c.start("shared")
			all := []*system.Topic{topic}
			for i := 1; i < groups; i++ {
				all = append(all, topic.NewGroup(c.Turn, fmt.Sprint("group-", i), "shared"))
			}
			start, before := time.Now(), c.WAL()
			run.Fill(load.Batches, c.count(backlog), time.Time{})
			c.Each(groups, func(t *rig.Turn, i int) { run.Beside(t, all[i]).Drain() })
			millis, wal = millisSince(start), c.WAL()-before
		})
		return millis, wal
	}
	oneTime, oneWAL := cost(1)
	tenTime, tenWAL := cost(10)
	c.record("Publish "+number(c.count(backlog))+" and deliver to one group", oneTime, report.Millis)
	c.record("Time for ten groups, against one", tenTime/oneTime, report.Times)
	c.record("Write-ahead log for ten groups, against one", tenWAL/oneWAL, report.Times)
}

// longBacklog times the last messages to be published and the first to be drained, when the backlog is longest.
func longBacklog(c trial) {
	n := c.count(backlog)
	measure := func(total int) (publish, drain, memory float64) {
		c.apart(func(c trial) {
			topic, run := c.start("shared")
			run.Fill(load.Batches, total-n, time.Time{})
			publish = run.Fill(load.Batches, n, time.Time{})
			drain = run.DrainRate(n)
			_, memory = topic.Nodes[0].Memory(c.Turn)
		})
		return publish, drain, memory
	}
	publish, drain, memory := measure(n)
	longPublish, longDrain, longMemory := measure(10 * n)
	short, long := ", backlog of "+number(n), ", backlog of "+number(10*n)
	c.share("Batches"+short, publish, "Batches"+long, longPublish)
	c.share("Drain"+short, drain, "Drain"+long, longDrain)
	c.record("Peak memory"+short, memory, report.MiB)
	c.record("Peak memory"+long, longMemory, report.MiB)
}
