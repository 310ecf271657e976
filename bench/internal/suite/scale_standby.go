package suite

import (
	"time"

	"github.com/halfpast/halfpast/bench/internal/load"
	"github.com/halfpast/halfpast/bench/internal/report"
	"github.com/halfpast/halfpast/bench/internal/rig"
	"github.com/halfpast/halfpast/bench/internal/system"
)

// replayFromStandby streams one topic from its start on a new node, without a standby and then with one.
func replayFromStandby(c trial) {
	n := c.count(1_000_000)
	db := c.Database()
	topic := &system.Topic{Nodes: []*rig.Process{c.Node(db)}, Name: "bench"}
	load.New(c.Turn, topic, c.bodies).Fill(load.Bulk, n, time.Time{})
	c.Sleep(c.span(2 * time.Second)) // the lookup index trails the log
	topic.Nodes[0].Stop()
	db.Vacuum(c.Turn)
	standby := db.Standby(c.Turn)

	measure := func(when string, flags ...string) (primary float64) {
		node := c.Node(db, flags...)
		defer node.Stop()
		c.Sleep(time.Second) // for the work of a node's start
		meter := c.Meter()
		start := time.Now()
		c.replayAll(node, topic, n)
		c.record("Replay of "+number(n)+" messages, "+when, float64(n)/time.Since(start).Seconds(), report.Rate)
		primary = meter().Per(n).Database
		c.record("The primary, for a message replayed "+when, primary, report.Micros)
		return primary
	}
	without := measure("without a standby")
	with := measure("with a standby", "--standby-url", standby)
	c.record("The primary's time that the standby saves", 100*(1-with/without), report.Percent)
}

// replayAll returns when a stream has brought the ids from 0 to n, each once.
func (c trial) replayAll(node *rig.Process, topic *system.Topic, n int) {
	seen := make([]bool, n)
	left := n
	done := make(chan struct{})
	stream := c.Start(func(t *rig.Turn) {
		replay(t, node, topic, func(id int) {
			if id >= n || seen[id] {
				t.Failf("the message %d was replayed twice, or never published", id)
			}
			seen[id] = true
			left--
			if left == 0 {
				close(done)
			}
		})
	})
	defer stream.Stop()
	select {
	case <-done:
	case <-c.Ctx.Done():
	case <-time.After(2 * time.Minute):
		c.Failf("the replay did not end")
	}
}
