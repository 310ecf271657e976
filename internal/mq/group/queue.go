package group

import "iter"

// Queue is a group's state in one queue.
type Queue struct {
	Cursor
	Waiting map[uint64]Wait // by key; only setWait changes it

	spans    spanList // messages of the log; they are disjoint, and below Next
	redriven spanList // dead letters

	// The rest follows from the above. Every change to a span goes through add, remove or replace, which keep it true.
	busy     map[uint64]bool // the keys that have a span
	free     map[uint64]bool // the waiting keys that have none
	waiting  int64           // messages in Waiting
	inFlight map[int64]int64 // leased messages, by stream
	floor    int64           // no Wait starts below this
	undo     undo
}

// Cursor is the part of a queue's state whose size is fixed.
type Cursor struct {
	Next   int64 // the first offset not yet looked at
	Parked int64 // messages of the log that wait for a retry in rows of their own

	// In offset modes. Leased spans come before all others, and are Holder's.
	Holder          string // the last to hold the queue; it still does while anything is leased
	Epoch           int64
	Delivered       int64 // a commit may go this far
	OneAtATimeUntil int64 // below this offset, one message at a time

	// A failover may have lost deliveries and given their offsets to other messages, so a new era of the database
	// renews the epoch. The one before still commits what is known to have been delivered under it.
	Era, PriorEpoch, PriorDelivered int64
}

func (q *Queue) listOf(id spanID) *spanList {
	if id.letter != 0 {
		return &q.redriven
	}
	return &q.spans
}

// add inserts a span at a position of its list.
func (q *Queue) add(at position, s Span) {
	q.undo.noteSpan(s.id(), &Span{})
	q.countInFlight(&s, 1)
	q.listOf(s.id()).insert(at, s)
	if s.Key != 0 {
		set(&q.busy, s.Key, true)
		delete(q.free, s.Key)
	}
}

func (q *Queue) remove(list *spanList, at position) Span {
	s := *list.at(at)
	q.undo.noteSpan(s.id(), &s)
	q.countInFlight(&s, -1)
	list.delete(at)
	if s.Key != 0 {
		delete(q.busy, s.Key)
		set(&q.free, s.Key, q.Waiting[s.Key].Count > 0)
	}
	return s
}

// replace overwrites a span with one that has the same key and the same place in the order.
func (q *Queue) replace(at position, s Span) {
	list := q.listOf(s.id())
	old := list.at(at)
	q.undo.noteSpan(old.id(), old)
	q.undo.noteSpan(s.id(), &Span{})
	q.countInFlight(old, -1)
	q.countInFlight(&s, 1)
	list.replace(at, s)
}

func (q *Queue) countInFlight(s *Span, sign int64) {
	if s.Stream != 0 && s.Phase == Leased {
		set(&q.inFlight, s.Stream, q.inFlight[s.Stream]+sign*s.size())
	}
}

// setWait says which messages wait behind a key. The zero Wait is none.
func (q *Queue) setWait(key uint64, w Wait) {
	old := q.Waiting[key]
	q.undo.noteWait(key, old)
	q.waiting += w.Count - old.Count
	set(&q.Waiting, key, w)
	set(&q.free, key, w.Count > 0 && !q.busy[key])
}

// find returns the position of a span in its list.
func (q *Queue) find(id spanID) (position, bool) {
	list := q.listOf(id)
	at := list.locate(id)
	s := list.at(at)
	return at, s != nil && s.id() == id
}

// put adds a span, joining it to the one before if they stand alike.
func (q *Queue) put(s Span) {
	at := q.listOf(s.id()).locate(s.id())
	if s.Letter != 0 || at == (position{}) {
		q.add(at, s)
		return
	}
	before := q.spans.before(at)
	if !q.spans.at(before).continuedBy(&s) {
		q.add(at, s)
		return
	}
	joined := *q.spans.at(before)
	joined.To = s.To
	q.replace(before, joined)
}

// cut takes one message out of the span at a position.
func (q *Queue) cut(list *spanList, at position, offset int64) Span {
	s := *list.at(at)
	switch {
	case s.size() == 1:
		q.remove(list, at)
	case offset == s.From:
		q.replace(at, s.slice(offset+1, s.To))
	default:
		q.replace(at, s.slice(s.From, offset))
		if offset+1 < s.To {
			q.put(s.slice(offset+1, s.To))
		}
	}
	return s.slice(offset, offset+1)
}

// cutBelow takes out every message of the log below an offset.
func (q *Queue) cutBelow(offset int64) (cut []Span) {
	for q.spans.count > 0 && q.spans.first().From < offset {
		s := *q.spans.first()
		if s.To > offset {
			q.replace(position{}, s.slice(offset, s.To))
			return append(cut, s.slice(s.From, offset))
		}
		cut = append(cut, q.remove(&q.spans, position{}))
	}
	return cut
}

// take removes the message that a receipt names, unless the receipt is stale.
func (q *Queue) take(offset, token int64) (Span, bool) {
	for _, list := range [...]*spanList{&q.spans, &q.redriven} {
		for at, s := range list.from(list.reaching(offset)) {
			if s.From > offset {
				break
			}
			if s.Token != 0 && s.Token+offset-s.From == token {
				return q.cut(list, at, offset), true
			}
		}
	}
	return Span{}, false
}

// each calls fn on every span of the pages that pass a test, redriven ones too. fn must change nothing.
func (q *Queue) each(test pageTest, fn func(*Span)) {
	q.walk(test, func(_ position, s *Span) { fn(s) })
}

// update is each for an fn that may change a span's token and state.
func (q *Queue) update(test pageTest, fn func(*Span)) {
	var changed *Span // one copy serves every span, as fn makes it escape to the heap
	q.walk(test, func(at position, s *Span) {
		if changed == nil {
			changed = new(Span)
		}
		*changed = *s
		fn(changed)
		if *changed != *s {
			q.replace(at, *changed)
		}
	})
}

func (q *Queue) walk(test pageTest, fn func(position, *Span)) {
	for _, list := range [...]*spanList{&q.spans, &q.redriven} {
		for n, p := range list.pages {
			if !test(p) {
				continue
			}
			for i := range p.spans {
				fn(position{n, i}, &p.spans[i])
			}
		}
	}
}

// Spans yields the spans of the log that hold an offset or a later one, in order.
func (q *Queue) Spans(from int64) iter.Seq[Span] { return spansFrom(&q.spans, from) }

// Redriven yields the dead letters that are being redriven and are not parked, by offset, from an offset on.
func (q *Queue) Redriven(from int64) iter.Seq[Span] { return spansFrom(&q.redriven, from) }

func spansFrom(list *spanList, offset int64) iter.Seq[Span] {
	return func(yield func(Span) bool) {
		for _, s := range list.from(list.reaching(offset)) {
			if !yield(*s) {
				return
			}
		}
	}
}

// At returns the span of the log that holds an offset.
func (q *Queue) At(offset int64) (Span, bool) { return spanAt(&q.spans, offset) }

// RedrivenAt returns a dead letter of the message at an offset that is being redriven and is not parked.
func (q *Queue) RedrivenAt(offset int64) (Span, bool) { return spanAt(&q.redriven, offset) }

func spanAt(list *spanList, offset int64) (Span, bool) {
	s := list.at(list.reaching(offset))
	if s == nil || s.From > offset {
		return Span{}, false
	}
	return *s, true
}

// Held reports whether Holder holds the queue, in an offset mode.
func (q *Queue) Held() bool {
	return q.spans.count > 0 && q.spans.first().Phase == Leased || q.redriven.messages[Leased] > 0
}

// Full reports whether the queue's state is at one of its bounds.
func (q *Queue) Full() bool { return len(q.Waiting) >= MaxWaitingKeys || q.spans.count >= MaxSpans }

// Committed returns the first unsettled offset, leaving parked messages aside.
func (q *Queue) Committed() int64 {
	offset := q.Next
	if q.spans.count > 0 {
		offset = q.spans.first().From
	}
	for _, w := range q.Waiting {
		offset = min(offset, w.From)
	}
	return offset
}

// Lag counts the queue's unfinished messages, leaving redriven ones aside.
func (q *Queue) Lag(head int64) int64 {
	return max(head-q.Next, 0) + q.Parked + q.spans.total() + q.waiting
}
