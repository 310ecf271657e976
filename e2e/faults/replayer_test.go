//go:build unix

package faults

import (
	"context"
	"regexp"
	"strconv"
	"time"

	"github.com/halfpast/halfpast/e2e/faults/history"
)

// standbyServed is wanted of a whole soak, and not of each round: beside the traffic, a busy machine can make the
// standby too slow to be used.
const standbyServed event = "read that the standby served beside the traffic"

var servedByStandby = regexp.MustCompile(`(?m)^halfpast_standby_reads_total\{outcome="served"\} (\d+)$`)

// standbyFaults strike a node's way to the standby that serves its catch-up reads.
var standbyFaults = []fault{
	{"cut link to the standby", 3 * time.Second, func(s *system, node int) func() {
		s.standbyLinks[node].cut()
		return s.standbyLinks[node].mend
	}},
	{"stalled link to the standby", 5 * time.Second, func(s *system, node int) func() {
		s.standbyLinks[node].set(trouble{stall: make(chan struct{})})
		return s.standbyLinks[node].heal
	}},
}

// startReplayer reads the log from its start again and again, which is what a standby serves. Each replay must have no
// hole, and all must agree with the audit. The topic must keep everything.
func (r *run) startReplayer() {
	seen := map[history.Place]string{}
	agree := func(m history.Message) {
		if label, ok := seen[*m.Place]; ok && label != m.Label {
			r.t.Errorf("%s: a replay had %s at %v, where there is also %s", r.topic, label, *m.Place, m.Label)
		}
		seen[*m.Place] = m.Label
	}
	replay := func(c *client) {
		next := map[int]int64{}
		for _, m := range c.read(new(string), "0s").Messages {
			if m.Place.Offset != next[m.Place.Queue] {
				r.t.Errorf("%s: a replay went from offset %d to %v", r.topic, next[m.Place.Queue], *m.Place)
			}
			next[m.Place.Queue] = m.Place.Offset + 1
			agree(m)
		}
	}
	replayer := r.newClient("replayer", false)
	r.producers.add(func(ctx context.Context) {
		replay(replayer)
		replayer.rest(ctx, 500*time.Millisecond, 2*time.Second)
	})
	r.watchStandbyReads()
	r.afterAudit = append(r.afterAudit, func(auditor *client, log []history.Message) {
		auditor.await("the standby to serve a replay", func() bool {
			replay(auditor)
			reads, _ := auditor.readsServedByStandby(auditor.chooseNode())
			return reads > 0 || r.citus != nil // which has no standby here
		})
		for _, m := range log {
			agree(m)
		}
		if len(seen) > len(log) {
			r.t.Errorf("%s: replays had %d messages that the log lacks", r.topic, len(seen)-len(log))
		}
	})
}

// watchStandbyReads counts what the standby serves while the traffic lasts.
func (r *run) watchStandbyReads() {
	c := r.newClient("standby watcher", true)
	served := map[int]int{} // by node, as last seen
	r.producers.add(func(ctx context.Context) {
		node := c.chooseNode()
		if now, ok := c.readsServedByStandby(node); ok {
			if before, seen := served[node]; seen && now > before {
				r.saw(standbyServed, now-before)
			}
			served[node] = now
		}
		c.rest(ctx, 500*time.Millisecond, 2*time.Second)
	})
}

// readsServedByStandby is not ok if the node does not say.
func (c *client) readsServedByStandby(node int) (reads int, ok bool) {
	_, metrics, _ := c.exchange(node, get("/metrics"))
	found := servedByStandby.FindSubmatch(metrics)
	if found == nil {
		return 0, false
	}
	reads, err := strconv.Atoi(string(found[1]))
	return reads, err == nil
}
