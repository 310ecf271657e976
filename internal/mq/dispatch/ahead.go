package dispatch

import (
	"slices"
	"time"
)

// This file keeps a drain from waiting for the log. None of it decides what may be delivered: what it fails to foresee
// is read when it is needed.

const (
	// maxAheadQueues is how many queues are made ready before the state's lock is taken.
	maxAheadQueues = 4
	// A queue is prefetched once its streak has read prefetchAfter bytes. One prefetch is of up to maxPrefetch, and of no
	// more than the queue's part of prefetchRoom.
	prefetchAfter = 1 << 20
	maxPrefetch   = 512 << 10
	prefetchRoom  = 4 << 20
	// leastPrefetch is the fewest messages that are worth one.
	leastPrefetch = 16
	// favourFor is how long a node keeps to one queue.
	favourFor = 250 * time.Millisecond
)

// prefetches returns what is worth loading in the background for the queues that a step has delivered from.
func (c *Core) prefetches(now time.Time) (reads []ReadLog) {
	s := c.step
	for _, r := range s.served {
		if len(r.Deliveries) == 0 {
			continue
		}
		queue := r.Deliveries[len(r.Deliveries)-1].Queue
		streak := c.streak(queue)
		draining := streak.read.bytes >= prefetchAfter && within(streakGap, streak.last, now)
		if !draining || slices.ContainsFunc(reads, func(read ReadLog) bool { return read.Queue == queue }) {
			continue
		}
		bytes := min(maxPrefetch, prefetchRoom/len(c.state.Queues))
		if c.hasFavourite() {
			bytes = maxReadBytes // all of the node's deliveries come from this one queue
		}
		want := amount{min(bytes/streak.typicalBytes(), maxDemand), bytes}
		if want.messages < leastPrefetch {
			continue
		}
		low := amount{want.messages / 2, want.bytes / 2}
		if from, short := s.log.shortOf(low, queue, c.state.Queues[queue].Next, s.bounds.Heads[queue]); short {
			streak.last = now
			reads = append(reads, ReadLog{Era: c.era, Queue: queue, From: from, Count: want.messages, Bytes: want.bytes})
		}
	}
	return reads
}

// favourite is the queue that a node serves from first while other nodes are busy with the state too. If they all took
// from every queue in turn, each would read the whole log in order to deliver its part.
type favourite struct {
	queue int
	since time.Time // zero until the node has delivered from it
	next  int64     // the queue's cursor as this node left it
}

// hasFavourite reports whether the try serves from the favourite queue first.
func (c *Core) hasFavourite() bool {
	return c.step.locked && !c.group.ByOffset() && !c.group.Topic.Priority
}

// reviewFavourite moves on to the next queue if another node has taken from this one, or if its time is up.
func (c *Core) reviewFavourite(now time.Time) {
	f := c.favourite
	taken := f.next != c.state.Queues[f.queue].Next
	timeIsUp := !f.since.IsZero() && !within(favourFor, f.since, now)
	if taken || timeIsUp {
		c.favourite = favourite{queue: (f.queue + 1) % len(c.state.Queues)}
	}
}

// follow makes the queue of a delivery the favourite. Otherwise a queue with a backlog would also get the turn of each
// empty one before it, and those after it would wait for all of these turns.
func (f *favourite) follow(queue int, now time.Time) {
	f.queue = queue
	if f.since.IsZero() {
		f.since = now
	}
}

// readAhead returns a read of messages that a locked try is likely to need, so that the other nodes do not wait for
// it. It wants the waiters' demand in memory in the favourite queue. With none it wants twice that in each of the next
// few queues, as it goes by the cached state, which the others have moved on.
func (c *Core) readAhead(now time.Time) Call {
	s := c.step
	if !s.locked || c.state == nil || c.state.Absent || c.group.Paused || c.waiters.Len() == 0 {
		return nil
	}
	tail := c.node.Tail()
	if tail.Era != c.era {
		return nil
	}
	s.log.era = c.era
	want := c.demand()
	want.bytes = min(want.bytes, maxReadBytes)
	queues := len(c.state.Queues)
	first := c.state.Turn
	most := maxAheadQueues
	if c.hasFavourite() {
		first = c.favourite.queue
		most = 1
	} else {
		want.messages *= 2
	}
	for s.ahead.queues < queues && s.ahead.withBacklog < most {
		queue := (first + s.ahead.queues) % queues
		if c.group.Topic.Priority {
			queue = queues - 1 - s.ahead.queues
		}
		s.ahead.queues++
		from := max(c.state.Queues[queue].Next, tail.Floors[queue])
		if from >= tail.Heads[queue] {
			continue
		}
		s.ahead.withBacklog++
		if offset, short := s.log.shortOf(want, queue, from, tail.Heads[queue]); short {
			return c.readLog(queue, offset, want, now)
		}
	}
	return nil
}

// shortOf reports whether memory holds less than an amount of a queue between two offsets, and where it runs out.
func (v *view) shortOf(want amount, queue int, from, head int64) (offset int64, short bool) {
	for from < head && want.messages > 0 && want.bytes > 0 {
		run := v.find(queue, from)
		if run == nil {
			return from, true
		}
		from += int64(len(run))
		want.messages -= len(run)
		want.bytes -= len(run) * run[0].Size()
	}
	return 0, false
}
