package simulation

import (
	"cmp"
	"maps"
	"net/http"
	"time"

	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/dispatch"
	"github.com/halfpast/halfpast/internal/mq/group"
)

// unreachable is the status of a push that cannot connect.
const unreachable = 0

// replies is what the checks know of an endpoint, going only by the outcomes that were stored. It is part of the
// database's history.
type replies struct {
	failures  int // in a row
	first     group.Position
	several   bool
	notBefore int64 // no push may be leased before this
	probeAt   int64
	overtaken map[group.Position]bool // for each message that has had a 429, whether another has succeeded since
}

func (r *replies) failing() bool { return r.failures >= group.FailingAfter && r.several }

func (r replies) clone() replies {
	r.overtaken = maps.Clone(r.overtaken)
	return r
}

// newGeneration does to a push group what a resume or a change to push does. The caller changes the group's version.
func (db *model) newGeneration() {
	g := *db.group
	settings := g.ResumedSettings().Push
	g.Settings.Push = settings
	g.Push = &mq.Push{Settings: settings, Timeout: g.Push.Timeout}
	db.group = &g
	db.replies = replies{}
}

// changeMood begins or ends an endpoint's trouble.
func (w *world) changeMood() {
	w.mood = pick(w, http.StatusOK, http.StatusOK, http.StatusInternalServerError, http.StatusInternalServerError, unreachable, unreachable,
		http.StatusTooManyRequests)
	w.tell("the endpoint answers %d", w.mood)
}

// answerPush returns what the endpoint makes of a push.
func (w *world) answerPush() mq.PushOutcome {
	status := w.mood
	switch {
	case !w.stormy:
		status = http.StatusOK
	case status == http.StatusOK && w.chance(0.1):
		status = pick(w, http.StatusBadRequest, http.StatusServiceUnavailable, http.StatusTooManyRequests)
	case w.fault("endpoint that is gone", 0.003):
		status = http.StatusGone
	}
	return mq.PushOutcome{Status: status, Connected: status != unreachable, RetryAfter: pick(w, time.Second, time.Second, 0), Error: "no"}
}

// push is a pusher: it waits on one node until that fails, and sends all that it gets side by side.
func (c *client) push(a *actor, resumed bool) {
	receive := c.newReceive()
	receive.Consumer = ""
	receive.Push = true
	r := &request{Request: dispatch.Request{Receive: &receive, Wait: true, Resumed: resumed}}
	r.then = func(err error) {
		if err != nil {
			c.after(c.upTo(20*time.Millisecond), c.start)
			return
		}
		for _, d := range r.Deliveries {
			c.sendPush(r.Group, d)
		}
		c.push(a, true)
	}
	c.send(a, r)
}

func (c *client) sendPush(g *mq.Group, d group.Delivery) {
	if c.fault("lost delivery", 0.005) {
		return
	}
	pushed := group.NewPushed(g, &d)
	pushed.PushOutcome = c.answerPush()
	pushed.Abandoned = c.fault("abandoned push", 0.01)
	takes := c.upTo(10 * time.Millisecond)
	if c.fault("slow endpoint", 0.02) {
		takes = c.upTo(g.Push.Timeout)
	}
	c.after(takes, func() { c.act(&action{verb: push, deliveries: []group.Delivery{d}, pushed: pushed}, func() {}) })
}

func (r *request) applyPush(m *group.Machine) settle {
	s := settle{request: r, machine: m}
	wasDirty := m.Dirty
	m.Dirty = false
	m.SettlePushes([]group.Pushed{r.action.pushed})
	if m.Dirty {
		s.took = r.action.deliveries
	}
	m.Dirty = m.Dirty || wasDirty
	return s
}

// enterPush enters a push's outcome, and reports whether it must cost its message no attempt.
func (w *world) enterPush(s settle) (free bool) {
	p := &s.action.pushed
	r := &w.db.replies
	at := group.Position{Queue: p.Receipt.Queue, Offset: p.Receipt.Offset}
	now := s.machine.Now()
	switch {
	case p.Abandoned:
		return true
	case p.Generation != w.db.group.Push.Settings.Generation:
	case p.Succeeded():
		for other := range r.overtaken {
			r.overtaken[other] = true
		}
		r.endFailures()
	case p.Status == http.StatusBadRequest:
		r.endFailures()
	case p.Status == http.StatusGone:
		w.counts["pauses after a 410"]++
		w.must(w.db.group.Paused, "a 410 has not paused the group")
	case p.Status == http.StatusTooManyRequests:
		w.counts["429s"]++
		free = !r.overtaken[at]
		if r.overtaken == nil {
			r.overtaken = map[group.Position]bool{}
		}
		r.overtaken[at] = false
		r.notBefore = max(r.notBefore, now+cmp.Or(p.RetryAfter, 5*time.Second).Milliseconds())
	default:
		free = r.failing() && !p.Connected
		if r.failures == 0 {
			r.first = at
		}
		r.failures++
		r.several = r.several || at != r.first
		r.probeAt = now + time.Second.Milliseconds()
	}
	return free
}

func (r *replies) endFailures() {
	r.failures = 0
	r.several = false
}

// checkPushes checks that a commit leases nothing during the wait after a 429, and only a probe during an outage. As
// an attempt needs a lease, and the ledger does not count those that were free, an outage charges only its probes.
func (w *world) checkPushes(c claims, after *group.State) {
	if !w.config.Push || len(c.leases) == 0 {
		return
	}
	r := &w.db.replies
	now := c.began.clock.UnixMilli()
	w.must(now >= r.notBefore, "a push is leased %d ms before the wait after a 429 is over", r.notBefore-now)
	if r.failing() {
		w.counts["probes"]++
		w.must(after.Counts().InFlight == 1, "%d pushes are in flight during an outage", after.Counts().InFlight)
		w.must(now >= r.probeAt, "a probe is leased %d ms too soon", r.probeAt-now)
	}
}

// checkNextPush checks that a node which only looked at the stored state would start a pusher when one is needed.
func (w *world) checkNextPush() {
	if !w.config.Push {
		return
	}
	now := w.clock(0)
	m, _ := w.db.machine("", now)
	at, ok := m.NextPush()
	if !ok && m.Group.Paused {
		return
	}
	w.must(ok || m.Lag() == 0 || w.config.Block, "a group with a lag of %d would never be woken", m.Lag())
	if !ok {
		at = now.Add(time.Hour)
	}
	if justBefore := at.Add(-time.Millisecond); at.After(now) {
		ready := w.db.wouldGet(group.Request{Push: true, Max: 1, MaxBytes: plenty}, justBefore)
		w.must(ready == 0, "there is a push to send at %v, before the group would be woken", justBefore)
	}
}
