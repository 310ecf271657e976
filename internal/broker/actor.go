package broker

import (
	"container/list"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/group"
	"github.com/halfpast/halfpast/repo"
)

// linger is how long the settle that comes with a long poll may wait for a message, so that the settle and the lease
// share a commit. It waits only when it can free nothing, and its caller is waiting anyway.
const linger = 10 * time.Millisecond

// op is a request to a group's state: something to settle, something to receive, or the one and then the other.
type op struct {
	ctx     context.Context
	settle  func(*group.Machine) // runs again if its step does, so it sets its results afresh
	receive *group.Request
	wait    bool // stay until there is something to receive
	resumed bool // a stream coming back for more: it needs no proof that the cache is fresh

	out      []group.Delivery
	replaced bool
	err      error
	done     chan struct{}

	settled bool          // its settle is stored
	place   *list.Element // among the waiters
}

// actor is the one goroutine on this node that steps a state. It runs only while it has work, and each step takes
// all the ops that came during the last, so they share a commit.
type actor struct {
	broker *Broker
	tail   *tail
	usage              // guarded by Broker.mu
	busy   atomic.Bool // consumers wait while there is unfinished work, so another node's step may free some

	mu        sync.Mutex
	inbox     []*op
	leaving   []*op
	kicked    bool
	stale     bool // the stored state or settings may have changed
	running   bool
	hasWaits  bool
	mayLinger time.Time // deferUntil, as of the last step to end
	lingered  *time.Timer
	seen      map[string]*presence

	// The rest belongs to the goroutine.
	snapshot       repo.Snapshot
	waiters        list.List
	brief          []*op     // waiters that stay only until a step has looked everywhere
	deferUntil     time.Time // until then only an append can give the waiters anything, and it makes a step; else zero
	contendedUntil time.Time
	alarm          time.Time
}

// presence is a consumer that has been at this node.
type presence struct {
	polls int
	left  time.Time
	noted bool // a step has told the state of it
}

func newActor(b *Broker, t *tail, g *mq.Group, consumer string) *actor {
	return &actor{broker: b, tail: t, snapshot: repo.Snapshot{Group: g, Consumer: consumer}, seen: map[string]*presence{}}
}

// start runs the goroutine unless it is running. The caller holds a.mu.
func (a *actor) start() {
	if a.kicked = true; !a.running {
		a.running = true
		go a.run()
	}
}

func (a *actor) kick(stale bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.stale = a.stale || stale
	a.start()
}

// invalidate makes the next step load the state, and makes that step now if anyone waits.
func (a *actor) invalidate() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.stale = true; a.hasWaits || a.running {
		a.start()
	}
}

func (a *actor) submit(o *op) {
	o.done = make(chan struct{})
	a.mu.Lock()
	defer a.mu.Unlock()
	a.inbox = append(a.inbox, o)
	if !o.wait || o.settle == nil || !a.broker.repo.Now().Before(a.mayLinger) {
		a.start()
	} else if a.lingered == nil {
		a.lingered = time.AfterFunc(linger, func() { a.kick(false) })
	}
}

// withdraw ends an op's wait. The op may still turn out to have been served.
func (a *actor) withdraw(o *op) {
	a.mu.Lock()
	a.leaving = append(a.leaving, o)
	a.start()
	a.mu.Unlock()
	<-o.done
}

// attend counts a consumer as active until the returned function is called, and for one lease after.
func (a *actor) attend(consumer string) (leave func()) {
	if consumer == "" {
		return func() {}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	p := a.seen[consumer]
	if p == nil {
		p = new(presence)
		a.seen[consumer] = p
	}
	p.polls++
	return func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		p.polls, p.left = p.polls-1, a.broker.repo.Now()
	}
}

// eachActive calls fn with each active consumer and when it stops being so, and forgets the others.
func (a *actor) eachActive(now time.Time, lease time.Duration, fn func(string, *presence, time.Time)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for consumer, p := range a.seen {
		switch until := p.left.Add(lease); {
		case p.polls > 0:
			fn(consumer, p, now.Add(lease))
		case until.After(now):
			fn(consumer, p, until)
		default:
			delete(a.seen, consumer)
		}
	}
}

func (a *actor) run() {
	for {
		a.mu.Lock()
		if a.hasWaits = a.waiters.Len() > 0; !a.hasWaits {
			a.deferUntil = time.Time{}
		}
		if a.mayLinger = a.deferUntil; !a.kicked && (len(a.inbox) == 0 || a.broker.repo.Now().Before(a.deferUntil)) {
			a.running = false
			a.mu.Unlock()
			return
		}
		if a.lingered != nil {
			a.lingered.Stop()
			a.lingered = nil
		}
		arrivals, leaving, stale := a.inbox, a.leaving, a.stale
		a.inbox, a.leaving, a.stale, a.kicked = nil, nil, false, false
		a.mu.Unlock()

		for _, o := range arrivals {
			if o.receive != nil {
				if o.place = a.waiters.PushBack(o); !o.wait {
					a.brief = append(a.brief, o)
				}
			}
		}
		a.tail.setWaiting(a, a.waiters.Len() > 0) // before the step looks, so that no append falls between
		a.step(arrivals, stale)
		for _, o := range leaving {
			if o.place != nil {
				a.finish(o, nil)
			}
		}
		if a.waiters.Len() == 0 {
			a.tail.setWaiting(a, false)
			a.busy.Store(false)
		}
	}
}

func (a *actor) finish(o *op, err error) {
	if o.place != nil {
		a.waiters.Remove(o.place)
		o.place = nil
	}
	o.err = err
	close(o.done)
}

// fail ends every op after a step that failed. None is told that nothing was written if its settle was.
func (a *actor) fail(arrivals []*op, err error) {
	for _, o := range arrivals {
		o.out = nil
		a.finish(o, err)
	}
	for a.waiters.Len() > 0 {
		o := a.waiters.Front().Value.(*op)
		if o.out = nil; o.settled && o.receive.Stream == 0 && mq.CodeOf(err) == api.ProblemCodeUnavailable {
			a.finish(o, nil)
		} else {
			a.finish(o, err)
		}
	}
	a.brief = nil
}
