package group

import (
	"cmp"
	"maps"
	"slices"
)

// change is a difference between two versions of a state's body: the parts of it that can grow. A whole body is its
// difference from an empty one. Everything in it is sorted, so that it has one encoding.
type change struct {
	members []entry[string, Member]
	stalls  []entry[int64, Stall]
	queues  []queueChange
}

type queueChange struct {
	queue   int
	deleted []spanID
	spans   []Span // each replaces any span with its id
	waits   []entry[uint64, Wait]
}

// entry sets a key of a map or, if its value is zero, deletes it.
type entry[K cmp.Ordered, V comparable] struct {
	key   K
	value V
}

// difference returns the entries that turn one map into another.
func difference[K cmp.Ordered, V comparable](old, current map[K]V) (entries []entry[K, V]) {
	for key := range old {
		if _, kept := current[key]; !kept {
			entries = append(entries, entry[K, V]{key: key})
		}
	}
	for key, value := range current {
		if old[key] != value {
			entries = append(entries, entry[K, V]{key, value})
		}
	}
	slices.SortFunc(entries, func(a, b entry[K, V]) int { return cmp.Compare(a.key, b.key) })
	return entries
}

// undo is what a queue's spans and waits were when it was last stored, for those that have been touched since. A zero
// value is one that did not exist. Its maps are nil, and it notes nothing, unless the state has a journal.
type undo struct {
	spans map[spanID]Span
	waits map[uint64]Wait
}

func (u *undo) noteSpan(id spanID, was *Span) {
	if u.spans == nil {
		return
	}
	if _, noted := u.spans[id]; !noted {
		u.spans[id] = *was
	}
}

func (u *undo) noteWait(key uint64, was Wait) {
	if u.waits == nil {
		return
	}
	if _, noted := u.waits[key]; !noted {
		u.waits[key] = was
	}
}

// reset forgets what has been noted, and goes on noting. It makes new maps, as one that was once large stays slow.
func (u *undo) reset() {
	if u.spans == nil || len(u.spans)+len(u.waits) > 0 {
		*u = undo{spans: map[spanID]Span{}, waits: map[uint64]Wait{}}
	}
}

// wholeBody returns the change that makes the state's body from nothing.
func (s *State) wholeBody() change {
	c := change{members: difference(nil, s.Members), stalls: difference(nil, s.Stalls)}
	for queue := range s.Queues {
		q := &s.Queues[queue]
		whole := queueChange{queue: queue, spans: make([]Span, 0, q.spans.count+q.redriven.count), waits: difference(nil, q.Waiting)}
		q.each(everyPage, func(span *Span) { whole.spans = append(whole.spans, *span) })
		c.add(whole)
	}
	return c
}

func (c *change) add(q queueChange) {
	if len(q.deleted)+len(q.spans)+len(q.waits) > 0 {
		c.queues = append(c.queues, q)
	}
}

// unstored returns what has changed since a state with a journal was last stored or loaded.
func (s *State) unstored() change {
	c := change{members: difference(s.journal.members, s.Members), stalls: difference(s.journal.stalls, s.Stalls)}
	for queue := range s.Queues {
		c.add(s.Queues[queue].unstored(queue))
	}
	return c
}

func (q *Queue) unstored(queue int) queueChange {
	c := queueChange{queue: queue}
	for _, id := range slices.SortedFunc(maps.Keys(q.undo.spans), spanID.compare) {
		var current Span
		if at, exists := q.find(id); exists {
			current = *q.listOf(id).at(at)
		}
		switch current {
		case q.undo.spans[id]:
		case Span{}:
			c.deleted = append(c.deleted, id)
		default:
			c.spans = append(c.spans, current)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(q.undo.waits)) {
		if q.Waiting[key] != q.undo.waits[key] {
			c.waits = append(c.waits, entry[uint64, Wait]{key, q.Waiting[key]})
		}
	}
	return c
}

// rewind makes the body of a state with a journal what it was when it was last stored or loaded.
func (s *State) rewind() {
	s.Members = maps.Clone(s.journal.members)
	s.Stalls = maps.Clone(s.journal.stalls)
	for queue := range s.Queues {
		q := &s.Queues[queue]
		was := q.undo
		q.undo = undo{}
		for id := range was.spans {
			q.discard(id)
		}
		for _, id := range slices.SortedFunc(maps.Keys(was.spans), spanID.compare) {
			if span := was.spans[id]; span != (Span{}) {
				q.add(q.listOf(id).locate(id), span)
			}
		}
		for key, w := range was.waits {
			q.setWait(key, w)
		}
	}
}

// discard removes a span if it is there, and reports whether it was.
func (q *Queue) discard(id spanID) bool {
	at, exists := q.find(id)
	if exists {
		q.remove(q.listOf(id), at)
	}
	return exists
}

// apply makes a change that was read from storage, and reports whether it fits the state.
func (s *State) apply(c change) bool {
	for _, e := range c.members {
		set(&s.Members, e.key, e.value)
	}
	for _, e := range c.stalls {
		set(&s.Stalls, e.key, e.value)
	}
	for _, q := range c.queues {
		if q.queue < 0 || q.queue >= len(s.Queues) || !s.Queues[q.queue].apply(q) {
			return false
		}
	}
	return true
}

func (q *Queue) apply(c queueChange) bool {
	for _, id := range c.deleted {
		if !q.discard(id) {
			return false
		}
	}
	if q.spans.count+q.redriven.count > 0 {
		for i := range c.spans {
			q.discard(c.spans[i].id())
		}
	}
	for i := range c.spans {
		if !q.restore(&c.spans[i]) {
			return false
		}
	}
	q.floor = 0
	for _, e := range c.waits {
		if e.value != (Wait{}) && (e.value.From < 0 || e.value.Count <= 0) {
			return false
		}
		q.setWait(e.key, e.value)
	}
	return true
}

// restore adds a span that was read from storage, unless it is one that no step could have made.
func (q *Queue) restore(s *Span) bool {
	single := s.Key != 0 || s.Letter != 0
	if s.From < 0 || s.To <= s.From || single && s.size() != 1 || s.Phase >= phaseCount || s.Place >= placeCount || s.Failures < 0 {
		return false
	}
	at, exists := q.find(s.id())
	if exists {
		return false
	}
	if s.Letter == 0 {
		if other := q.spans.at(q.spans.reaching(s.From)); other != nil && other.From < s.To {
			return false
		}
	}
	q.add(at, *s)
	return true
}

// sound reports whether a state that was read from storage holds together.
func (s *State) sound() bool {
	for i := range s.Queues {
		q := &s.Queues[i]
		if q.Next < 0 || q.spans.at(q.spans.reaching(q.Next)) != nil {
			return false
		}
	}
	return s.Turn >= 0 && s.Turn < len(s.Queues) && s.Meter.Spent >= 0 && s.Meter.Spent <= wholeBurst
}
