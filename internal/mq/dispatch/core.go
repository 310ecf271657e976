// Package dispatch decides when and how a node steps one state of a group: which requests share a step, whether the
// cached state may be trusted, what to read, what to do after losing to another node, and who is answered.
//
// It has no goroutine, lock, clock or I/O. Its caller gives it events with [Core.Handle], asks it what to do with
// [Core.Next], makes the one call to the store that it may return, and hands back the result as another event:
//
//	requests, hints, alarms --> Handle --> Next --> answers, alarms
//	                              ^          |
//	                           results <-- calls
//
// What a step does to the state is the business of package group. internal/broker runs a core against PostgreSQL,
// and internal/simulation runs many against a model of it.
package dispatch

import (
	"container/list"
	"time"

	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/group"
)

// linger is how long an ack that comes with a long poll may wait, so that it shares a commit with the next lease.
const linger = 10 * time.Millisecond

// Node is what a core may look up in its node's memory, which it shares with the topic's other readers. No method
// waits, and none changes anything.
type Node interface {
	// Tail returns what the node knows of the topic's log.
	Tail() Tail
	// Cached returns consecutive messages of which one has the offset, or nil.
	Cached(era int64, queue int, offset int64) []*mq.Message
	// Alone reports whether the node would have heard of any other, and has not.
	Alone() bool
}

// Core is one node's part in one state. It is not safe for concurrent use.
type Core struct {
	node Node

	// The cache: the last version that this node loaded or stored.
	group    *mq.Group
	state    *group.State // nil if there is none to trust
	era      int64
	stale    bool      // a hint says that there may be a later one
	provedAt time.Time // when it was last known to be the latest
	lostAt   time.Time // when a store last lost to another node

	arrivals  []*Request // for the next step
	leaving   []*Request // withdrawn, and not yet answered
	waiters   list.List  // of *Request: those that have been in a step and still want messages, longest waiting first
	brief     []*Request // the waiters that stay only until a step has looked everywhere
	receives  int        // requests that want messages, among the arrivals and the waiters
	pushers   int        // those of them that are a pusher's
	consumers roster

	due        bool      // a step must be made, even if no request has come
	news       bool      // the waiters, if there are any, may find something
	backlog    bool      // the last step left unfinished messages
	alarm      time.Time // the earliest alarm that is set, or zero
	deferUntil time.Time // until then, no settle can give a waiter anything
	lingering  bool      // a LingerEnded is on its way

	step      *step // nil between steps
	streaks   []streak
	favourite favourite
	out       Output
}

// New returns a core that has loaded nothing yet.
func New(node Node) *Core { return &Core{node: node} }

// Handle takes note of an event. The work is left to [Core.Next], so that events that come together share a step.
func (c *Core) Handle(event Event, now time.Time) {
	switch e := event.(type) {
	case *Request:
		c.arrive(e)
	case Withdrawal:
		c.withdraw(e)
	case StreamOpened:
		c.consumers.enter(e.Consumer)
	case StreamClosed:
		c.consumers.leave(e.Consumer, now)
	case Hint:
		c.takeHint(e)
	case Failed:
		c.fail(e.Err, now)
	default:
		c.takeResult(event, now)
	}
}

// Next does all that it can without the store, up to the end of one step, and returns what is to be done.
func (c *Core) Next(now time.Time) Output {
	if c.step == nil && !c.out.Again {
		c.dismiss(now)
		if c.mustStep(now) {
			c.begin(now)
		}
	}
	for c.step != nil && c.step.call == nil {
		c.advance(now)
	}
	out := c.out
	c.out = Output{}
	return out
}

// Waiting reports whether any request wants messages. While one does, the node must send [LogGrew], and it must be
// ready to before it calls [Core.Next], so that no append falls between the step's look and the hint.
func (c *Core) Waiting() bool { return c.receives > 0 }

// Poised reports whether consumers wait and the cache is trusted, so that new messages would most likely cost one [Save].
func (c *Core) Poised(now time.Time) bool {
	return c.step == nil && c.state != nil && !c.stale && c.waiters.Len() > 0 && !within(contention, c.lostAt, now)
}

func (c *Core) arrive(r *Request) {
	c.arrivals = append(c.arrivals, r)
	if r.Receive != nil {
		c.countReceive(r, 1)
		c.consumers.enter(r.Receive.Consumer)
	}
}

func (c *Core) countReceive(r *Request, change int) {
	c.receives += change
	if r.Receive.Push {
		c.pushers += change
	}
}

func (c *Core) withdraw(w Withdrawal) {
	if w.Request.over {
		return
	}
	w.Request.gone = w.Request.gone || w.Gone
	c.leaving = append(c.leaving, w.Request)
	if w.Request.place == nil {
		c.due = true // it has been in no step yet, and may have something to settle
	}
}

func (c *Core) takeHint(hint Hint) {
	switch hint {
	case LogGrew:
		c.news = true
	case StateChanged:
		c.stale = true
		c.news = true
	case AlarmRang:
		// This needs a step even if nobody waits: a message whose last lease has ended becomes a dead letter.
		c.alarm = time.Time{}
		c.due = true
	case LingerEnded:
		c.due = c.due || c.lingering
	}
}

// dismiss answers the withdrawn requests that have had their step. It runs only between steps, as a step that is
// under way may be serving them.
func (c *Core) dismiss(now time.Time) {
	var unseen []*Request
	for _, r := range c.leaving {
		switch {
		case r.over:
		case r.place == nil:
			unseen = append(unseen, r)
		default:
			c.answer(r, nil, now)
		}
	}
	c.leaving = unseen
}

// mustStep reports whether a step is to be made now. If the arrivals can linger instead, it asks to be told when
// their time is up.
func (c *Core) mustStep(now time.Time) bool {
	switch {
	case c.due || c.news && c.Waiting():
		return true
	case len(c.arrivals) == 0:
		return false
	case !c.mayLinger(now):
		return true
	}
	if !c.lingering {
		c.lingering = true
		c.out.Linger = linger
	}
	return false
}

// mayLinger reports whether nobody would notice if the arrivals waited: each is a long poll, whose caller waits
// anyway, and other consumers are ahead of it for the next message.
func (c *Core) mayLinger(now time.Time) bool {
	if c.waiters.Len() == 0 || !now.Before(c.deferUntil) {
		return false
	}
	for _, r := range c.arrivals {
		if !r.Wait || r.Settle == nil {
			return false
		}
	}
	return true
}

// answer ends a request, unless it is over already.
func (c *Core) answer(r *Request, err error, now time.Time) {
	if r.over {
		return
	}
	if r.place != nil {
		c.waiters.Remove(r.place)
		r.place = nil
	}
	if r.Receive != nil {
		c.countReceive(r, -1)
		c.consumers.leave(r.Receive.Consumer, now)
	}
	r.over = true
	r.Err = err
	c.out.Answers = append(c.out.Answers, r)
}

// within reports whether now is less than a span after an instant. It is not if the clock has been set back past that
// instant, so that such a step cannot stretch the span.
func within(span time.Duration, since, now time.Time) bool {
	return !now.Before(since) && now.Sub(since) < span
}
