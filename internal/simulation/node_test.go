package simulation

import (
	"errors"
	"slices"
	"time"

	"github.com/halfpast/halfpast/internal/logcache"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/dispatch"
	"github.com/halfpast/halfpast/internal/mq/group"
	"github.com/halfpast/halfpast/repo"
)

var (
	errUnavailable = mq.Unavailable(nil, "the database is away")
	errUnknown     = mq.OutcomeUnknown(nil, "the database did not answer")
	errCrashed     = errors.New("the node has crashed")
)

// node stands for internal/broker: the tail, the cache, the poll and the hints around its cores.
type node struct {
	*world
	number int
	dead   bool
	skew   time.Duration // of its reading of the database's clock
	unseen bool          // it has not noticed the other nodes

	tail   dispatch.Tail
	waited bool
	cache  *logcache.Cache
	actors []*actor
}

func newNode(w *world, number int) *node {
	n := &node{world: w, number: number, cache: logcache.New(w.config.CacheBytes)}
	n.after(w.upTo(time.Second), n.poll)
	return n
}

func (n *node) now() time.Time { return n.clock(n.skew) }

func (n *node) Tail() dispatch.Tail { return n.tail }

func (n *node) Cached(era int64, queue int, offset int64) []*mq.Message {
	return n.cache.Peek(logcache.Place{Era: era, Queue: queue, Offset: offset})
}

func (n *node) Alone() bool { return !n.config.Pooled && (len(n.nodes) == 1 || n.unseen) }

func (n *node) actor(consumer string) *actor {
	state := n.db.group.StateOf(consumer)
	if i := slices.IndexFunc(n.actors, func(a *actor) bool { return a.snapshot.Consumer == state }); i >= 0 {
		return n.actors[i]
	}
	a := &actor{node: n, core: dispatch.New(n), snapshot: repo.Snapshot{Consumer: state}}
	n.actors = append(n.actors, a)
	return a
}

// crash ends the node, and starts another in its place.
func (n *node) crash() {
	n.dead = true
	n.nodes[n.number] = newNode(n.world, n.number)
	for _, a := range n.actors {
		a.unlock(n.upTo(lease))
		for _, r := range a.open {
			n.after(n.hop(), func() { r.then(errCrashed) })
		}
	}
}

// roundTrip runs something at the database, and then its sequel back on the node. The sequel learns whether the reply
// came, and if not, the call may have run, may yet run, or may never.
func (n *node) roundTrip(at func(), back func(lost error)) {
	there, home := n.hop(), n.hop()
	var lost error
	switch p := n.config.CallFaults / 5; {
	case n.fault("lost call", p):
		lost = errUnavailable
		at = func() {}
	case n.fault("lost reply", p):
		lost = errUnknown
		home = n.upTo(lease)
	case n.fault("call that lands after it was given up", p):
		lost = errUnknown
		there = n.upTo(lease)
		home = -there / 2
	case n.fault("late call", p):
		there = n.upTo(2 * lease)
	case n.fault("late reply", p):
		home = n.upTo(2 * lease)
	}
	n.after(there, at)
	n.after(there+home, func() {
		if !n.dead {
			back(lost)
		}
	})
}

// tellPeers sends the other nodes a hint.
func (n *node) tellPeers(hear func(*node)) {
	if n.config.Pooled || n.deaf || n.Alone() {
		return
	}
	for _, peer := range n.nodes {
		if peer == n || n.fault("lost hint", n.config.CallFaults) {
			continue
		}
		delay := n.upTo(4 * time.Millisecond)
		if n.fault("late hint", n.config.CallFaults/2) {
			delay = n.upTo(2 * lease)
		}
		n.after(delay, func() { hear(peer) })
	}
}

func (n *node) publish(queue int, messages []*mq.Message) {
	var era int64
	n.roundTrip(func() {
		era = n.db.era
		_ = n.db.Publish(queue, messages)
		n.tell("publish %d to queue %d from %d", len(messages), queue, messages[0].Offset)
	}, func(lost error) {
		if lost != nil {
			return
		}
		n.tellPeers((*node).hearOfLog)
		n.cache.Add(mq.Batch{Era: era, Messages: messages})
		if era != n.tail.Era {
			n.hearOfLog()
		} else if n.tail.Advance(messages[len(messages)-1]) {
			n.wake(nil)
		}
	})
}

func (n *node) waiting() (actors []*actor) {
	for _, a := range n.actors {
		if a.core.Waiting() {
			actors = append(actors, a)
		}
	}
	return actors
}

func (n *node) wake(except *actor) {
	for _, a := range n.waiting() {
		if a != except {
			a.post(dispatch.LogGrew)
		}
	}
}

func (n *node) hearOfLog() {
	n.tail.Behind = true
	if !n.dead && len(n.waiting()) > 0 {
		n.refresh(func(int64) {})
	}
}

func (n *node) hearOfGroup() {
	for _, a := range n.actors {
		a.post(dispatch.StateChanged)
	}
}

// refresh reads the bounds and the group's version.
func (n *node) refresh(then func(groupVersion int64)) {
	var bounds mq.Bounds
	var version int64
	n.tail.Behind = false
	n.roundTrip(func() {
		bounds = n.db.bounds()
		version = n.db.group.Version
	}, func(lost error) {
		if lost != nil {
			return
		}
		if n.tail.Learn(&bounds) {
			n.wake(nil)
		}
		then(version)
	})
}

func (n *node) poll() {
	if n.dead {
		return
	}
	if n.config.Pooled {
		n.after(50*time.Millisecond, n.poll)
	} else {
		n.after(time.Second, n.poll)
	}
	waiting := n.waiting()
	wanted := n.waited || len(waiting) > 0
	n.waited = false
	if !wanted {
		n.tail.Behind = true
		return
	}
	n.refresh(func(version int64) {
		for _, a := range waiting {
			if a.core.Watch().Stale(version, n.now()) {
				a.post(dispatch.StateChanged)
			}
		}
	})
}

// actor drives one core.
type actor struct {
	*node
	core     *dispatch.Core
	snapshot repo.Snapshot
	open     []*request // not yet answered
	settles  []settle   // what the requests' Settle functions have done since the last store
	lockedIn int64      // the era in which it took the lock that it holds, or 0
	alarms   []time.Time
	began    instant // of the step's last try
	reading  bool    // the step has paused for a read, so began stands
}

// post hands the core an event. Others may come before it is next asked what to do.
func (a *actor) post(event dispatch.Event) {
	if a.dead {
		return
	}
	a.core.Handle(event, a.now())
	a.waited = a.waited || a.core.Waiting()
	a.after(a.upTo(50*time.Microsecond), a.run)
}

func (a *actor) run() {
	if a.dead {
		return
	}
	if !a.reading {
		a.began = a.instant()
	}
	out := a.core.Next(a.now())
	a.reading = a.reading && out.Call == nil && !out.Again
	for _, answer := range out.Answers {
		i := slices.IndexFunc(a.open, func(r *request) bool { return &r.Request == answer })
		a.must(i >= 0, "a request is answered twice")
		r := a.open[i]
		a.open = slices.Delete(a.open, i, i+1)
		a.checkAnswer(r)
		a.after(a.hop(), func() { r.then(r.Err) })
	}
	if out.Changed {
		a.tellPeers(func(peer *node) { peer.actor(a.snapshot.Consumer).post(dispatch.StateChanged) })
	}
	if !out.Alarm.IsZero() && !a.fault("lost alarm", a.config.CallFaults/2) {
		a.alarms = append(a.alarms, out.Alarm)
		a.after(max(out.Alarm.Sub(a.now()), 0), a.ring)
	}
	if out.Linger > 0 {
		a.counts["lingers"]++
		a.after(out.Linger, func() { a.post(dispatch.LingerEnded) })
	}
	if out.Call != nil {
		a.perform(out.Call)
	}
	if out.Again {
		a.after(0, a.run)
	}
}

// ring rings the alarms that are due by the node's clock.
func (a *actor) ring() {
	before := len(a.alarms)
	a.alarms = slices.DeleteFunc(a.alarms, func(at time.Time) bool { return !at.After(a.now()) })
	if len(a.alarms) < before {
		a.post(dispatch.AlarmRang)
	}
}

// followClock moves the alarms after the node's clock has stepped.
func (a *actor) followClock() {
	for _, at := range a.alarms {
		a.after(max(at.Sub(a.now()), 0), a.ring)
	}
}

func (a *actor) perform(call dispatch.Call) {
	switch call := call.(type) {
	case dispatch.Load:
		a.counts["loads"]++
		a.load(call.Whole)
	case dispatch.Lock:
		a.counts["locks"]++
		a.lock(call.Whole)
	case dispatch.Save:
		a.store(call.Effects)
	case dispatch.Commit:
		a.must(a.lockedIn != 0, "a commit with no lock")
		a.store(call.Effects)
	default:
		a.read(call)
	}
}

// call makes a round trip, and posts its result. A failure ends the lock, if there is one, and so does a failover.
func (a *actor) call(at func() (dispatch.Event, error), then func(dispatch.Event)) {
	var result dispatch.Event
	var err error
	lockedIn := a.lockedIn
	a.roundTrip(func() {
		if lockedIn != 0 && (lockedIn != a.db.era || a.lockedIn == 0) {
			err = errUnavailable
			return
		}
		result, err = at()
	}, func(lost error) {
		switch {
		case lost != nil:
			result = dispatch.Failed{Err: lost}
		case errors.Is(err, repo.ErrConflict):
			a.counts["conflicts"]++
			result = dispatch.Conflict{}
		case errors.Is(err, logcache.ErrMoved):
			a.counts["reads of a log that had moved"]++
			result = dispatch.LogMoved{}
		case err != nil:
			result = dispatch.Failed{Err: err}
		default:
			then(result)
			a.post(result)
			return
		}
		a.unlock(a.upTo(20 * time.Millisecond))
		a.post(result)
	})
}

func (a *actor) lock(whole bool) {
	switch {
	case a.dead:
	case a.db.locks[a.snapshot.Consumer]:
		a.after(a.upTo(4*time.Millisecond), func() { a.lock(whole) })
	default:
		a.db.locks[a.snapshot.Consumer] = true
		a.lockedIn = a.db.era
		a.load(whole)
	}
}

// unlock lets the lock go, if it is held, once the database has noticed.
func (a *actor) unlock(delay time.Duration) {
	era := a.lockedIn
	a.lockedIn = 0
	a.after(delay, func() {
		if era == a.db.era {
			delete(a.db.locks, a.snapshot.Consumer)
		}
	})
}

func (a *actor) load(whole bool) {
	if whole {
		a.snapshot.State = nil
	}
	a.tail.Behind = false
	s := a.snapshot
	a.call(func() (dispatch.Event, error) {
		err := a.db.Load(&s)
		return dispatch.Loaded{Group: s.Group, State: s.State, Bounds: s.Bounds}, err
	}, func(dispatch.Event) {
		a.snapshot = s
		if a.tail.Learn(&s.Bounds) {
			a.wake(a)
		}
	})
}

func (a *actor) store(effects *group.Effects) {
	locked := a.lockedIn != 0
	if effects == nil {
		a.call(func() (dispatch.Event, error) { return dispatch.Stored{}, nil }, func(dispatch.Event) { a.unlock(0) })
		return
	}
	w := newWrite(&a.snapshot, effects, a.now())
	claims := a.claims(effects)
	a.call(func() (dispatch.Event, error) {
		if !locked && a.db.locks[w.consumer] {
			return nil, repo.ErrConflict
		}
		before := a.storedState(w.consumer)
		err := a.db.apply(w)
		if err == nil {
			a.checkCommit(w, claims, before)
		}
		return dispatch.Stored{}, err
	}, func(dispatch.Event) {
		a.snapshot.Version = w.to
		a.unlock(0)
	})
}

func (a *actor) read(call dispatch.Call) {
	a.reading = true
	s := a.snapshot
	if _, ok := call.(dispatch.ReadLog); ok {
		a.counts["reads of the log"]++
		if a.lockedIn != 0 {
			a.counts["reads of the log under a lock"]++
		}
	}
	a.call(func() (dispatch.Event, error) {
		switch call := call.(type) {
		case dispatch.ReadLog:
			run, err := a.db.ReadLog(call)
			return dispatch.Messages(run), err
		case dispatch.ReadLetters:
			letters, err := a.db.ReadLetters(&s, call)
			return dispatch.Letters(letters), err
		case dispatch.ReadRetries:
			retries, err := a.db.ReadRetries(&s, call.Limit)
			return dispatch.Retries(retries), err
		default:
			offsets, err := a.db.ReadStart()
			return dispatch.Offsets(offsets), err
		}
	}, func(result dispatch.Event) {
		if run, ok := result.(dispatch.Messages); ok {
			a.cache.Add(mq.Batch{Era: call.(dispatch.ReadLog).Era, Messages: run})
		}
	})
}
