package group

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	"github.com/halfpast/halfpast/internal/mq"
)

// This file is what a push group makes of its endpoint's replies. What it learns is in the state, so every node goes by
// it, and it is stored by the step that settles the push, so it costs no write of its own.

// The limits of an endpoint's health. Times are in milliseconds.
const (
	// FailingAfter is how many failures in a row, over two messages or more, make a group only probe.
	FailingAfter = 10

	firstProbeGap = 1_000
	lastProbeGap  = 30_000
	// defaultThrottle is the wait after a 429 that names none.
	defaultThrottle = 5 * time.Second
	// headStart is the longest that the message which goes first after a 429 has the endpoint to itself.
	headStart = 1_000
	// maxRefusals bounds how many messages' last 429s are remembered. The others' 429s are free until there is room.
	maxRefusals = 64
	// refusalMemory is how long after its message was due again a 429 may be forgotten to make room.
	refusalMemory = 3_600_000
)

// Endpoint is what a push group knows of its endpoint. Times are Unix milliseconds.
type Endpoint struct {
	LastError   string
	LastSuccess int64
	Generation  int64 // of the push settings that Health is about
	Health
}

// Health is what limits a group's pushes. The zero value is full speed.
type Health struct {
	Gone bool // a 410 has paused the group

	Failures  int      // in a row, counted up to FailingAfter
	FirstFail Position // the message of the first of them
	Several   bool     // some other message is among them
	ProbeGap  int64    // the wait after a probe that fails; 0 unless the group only probes
	ProbeAt   int64

	ThrottledUntil int64
	Yields         bool  // the next push is to be of a message that has had no 429
	HeadStartUntil int64 // that push is out, and the others wait for its reply until then
	Refusals       []Refusal
}

// Refusal is a message's last 429.
type Refusal struct {
	Position
	Due       int64 // when the message could next be sent
	Overtaken bool  // another message has succeeded since
}

// Pushed is a push that is over.
type Pushed struct {
	mq.PushOutcome
	Receipt    mq.Receipt
	Generation int64 // of the settings that it was sent under
	Abandoned  bool  // its node did not send it, or did not wait for the reply
}

// NewPushed returns what names a delivery of a push group, for the caller to add the outcome to.
func NewPushed(g *mq.Group, d *Delivery) Pushed {
	receipt := mq.Receipt{GroupID: g.ID, Queue: d.Queue, Offset: d.Offset, Token: d.Token}
	return Pushed{Receipt: receipt, Generation: g.Push.Settings.Generation}
}

// followGeneration forgets the health of an endpoint whose settings have changed since. That follows from what is
// stored, so it does not make the state dirty. A group that a 410 has paused stays gone until it is resumed, or a new URL
// would end its alert while it still sends nothing.
func (m *Machine) followGeneration() {
	if push := m.Group.Push; push != nil && push.Settings.Generation != m.Endpoint.Generation {
		m.Endpoint.Generation = push.Settings.Generation
		m.Endpoint.Health = Health{Gone: m.Endpoint.Gone && m.Group.Paused}
	}
}

// restoreFullSpeed ends the probing and any wait. A group that is gone stays so until it is resumed.
func (m *Machine) restoreFullSpeed() {
	if m.Group.Push != nil {
		m.Endpoint.Health = Health{Gone: m.Endpoint.Gone}
		m.Dirty = true
	}
}

func (h *Health) failing() bool { return h.ProbeGap > 0 }

// PushStatus returns how the endpoint of a push group is doing.
func (m *Machine) PushStatus() mq.PushStatus {
	switch e := &m.Endpoint; {
	case e.Gone:
		return mq.PushGone
	case e.failing():
		return mq.PushFailing
	case m.now < e.ThrottledUntil:
		return mq.PushThrottled
	}
	return mq.PushOK
}

// SettlePushes acks, nacks or hands back each push, by what came of it. One whose receipt is stale counts for nothing,
// so settling it twice does no harm.
func (m *Machine) SettlePushes(pushes []Pushed) {
	for i := range pushes {
		p := &pushes[i]
		if s, ok := m.take(p.Receipt); ok {
			m.Dirty = true
			m.settlePush(p, s)
		}
	}
}

func (m *Machine) settlePush(p *Pushed, s Span) {
	queue := p.Receipt.Queue
	current := m.Group.Push != nil && p.Generation == m.Endpoint.Generation
	switch {
	case p.Abandoned:
		m.handBack(queue, s, 0)
	case current:
		m.judgePush(p, s)
	// The rest were sent under earlier settings, so they say nothing about the endpoint as it is now.
	case p.Succeeded():
		m.finish(queue, &s)
	case p.Status == http.StatusTooManyRequests || !p.Connected:
		m.handBack(queue, s, 0)
	default:
		m.fail(queue, s, failureOf(p))
	}
}

// judgePush settles a push, and learns from it.
func (m *Machine) judgePush(p *Pushed, s Span) {
	e := &m.Endpoint
	at := Position{p.Receipt.Queue, p.Receipt.Offset}
	e.HeadStartUntil = 0
	if p.Succeeded() {
		m.noteSuccess(at)
		m.finish(at.Queue, &s)
		return
	}
	e.LastError = p.Error
	switch p.Status {
	case http.StatusTooManyRequests:
		m.throttle(p, at, s)
		return
	case http.StatusGone:
		e.Gone = true
		m.Pause = !m.Group.Paused
	case http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity:
		e.endFailures() // the endpoint works, and the message is to blame
	default:
		free := e.failing() && !p.Connected
		m.noteFailure(at)
		if free {
			m.handBack(at.Queue, s, 0)
			return
		}
	}
	m.fail(at.Queue, s, failureOf(p))
	if m.exhausted(s.Failures + 1) {
		e.forgetRefusal(at)
	}
}

func failureOf(p *Pushed) Failure { return Failure{Error: p.Error, Delay: mq.NonZero(p.RetryAfter)} }

// handBack makes a message that is out of the state ready, at no cost. If a 429 is why, refusedAt says when.
func (m *Machine) handBack(queue int, s Span, refusedAt int64) {
	s.Phase = Ready // its lease may have run out, but its node was alive, and so it owes no attempt for that
	s.void()
	s.Until = refusedAt
	m.Queues[queue].put(s)
}

func (m *Machine) noteSuccess(at Position) {
	e := &m.Endpoint
	e.LastSuccess = m.now
	e.endFailures()
	e.forgetRefusal(at)
	for i := range e.Refusals {
		e.Refusals[i].Overtaken = true
	}
}

func (h *Health) endFailures() {
	h.Failures = 0
	h.FirstFail = Position{}
	h.Several = false
	h.ProbeGap = 0
	h.ProbeAt = 0
}

func (m *Machine) noteFailure(at Position) {
	e := &m.Endpoint
	if e.Failures == 0 {
		e.FirstFail = at
	}
	e.Failures = min(e.Failures+1, FailingAfter)
	e.Several = e.Several || at != e.FirstFail
	if e.Failures == FailingAfter && e.Several {
		e.ProbeGap = max(e.ProbeGap, firstProbeGap)
		e.ProbeAt = m.now + e.ProbeGap
	}
}

// throttle makes the whole group wait after a 429. The message pays only if the endpoint has taken others since it last
// refused this one, as the message is then most likely to blame.
func (m *Machine) throttle(p *Pushed, at Position, s Span) {
	e := &m.Endpoint
	wait := cmp.Or(p.RetryAfter, defaultThrottle).Milliseconds()
	e.ThrottledUntil = max(e.ThrottledUntil, m.now+wait+1)
	e.Yields = true
	if e.failing() {
		e.ProbeAt = m.now + e.ProbeGap
	}
	if !e.forgetRefusal(at).Overtaken {
		m.handBack(at.Queue, s, m.now)
		m.rememberRefusal(Refusal{Position: at, Due: e.ThrottledUntil})
		return
	}
	m.fail(at.Queue, s, failureOf(p))
	if !m.exhausted(s.Failures + 1) {
		backoff := m.Group.Backoff[min(s.Failures, len(m.Group.Backoff)-1)]
		m.rememberRefusal(Refusal{Position: at, Due: e.ThrottledUntil + backoff.Milliseconds()})
	}
}

// forgetRefusal takes out a message's last 429. It returns the zero value if there is none.
func (h *Health) forgetRefusal(at Position) Refusal {
	i := slices.IndexFunc(h.Refusals, func(r Refusal) bool { return r.Position == at })
	if i < 0 {
		return Refusal{}
	}
	last := h.Refusals[i]
	h.Refusals = slices.Delete(h.Refusals, i, i+1)
	return last
}

// rememberRefusal keeps the older ones when there is no room, so that each of those can run out of attempts in turn.
// One that is long overdue is most likely of a message that has left some other way, as by a seek.
func (m *Machine) rememberRefusal(r Refusal) {
	e := &m.Endpoint
	if len(e.Refusals) == maxRefusals {
		e.Refusals = slices.DeleteFunc(e.Refusals, func(old Refusal) bool { return old.Due+refusalMemory < m.now })
	}
	if len(e.Refusals) < maxRefusals {
		e.Refusals = append(e.Refusals, r)
	}
}
