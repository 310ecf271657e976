package simulation

import (
	"errors"
	"slices"
	"time"

	"github.com/halfpast/halfpast/internal/logcache"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/dispatch"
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
	a := &actor{node: n, snapshot: repo.Snapshot{Consumer: state}}
	a.core = dispatch.New(a)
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
	riders := n.board(queue, messages)
	n.roundTrip(func() {
		era = n.db.era
		_ = n.db.Publish(queue, messages)
		n.tell("publish %d to queue %d from %d", len(messages), queue, messages[0].Offset)
		riders.store(messages[0].Offset)
	}, func(lost error) {
		defer riders.end(lost)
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
		n.after(slowPoll, n.poll)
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
