// Package group is the server's own state machine for consumer groups, in all four modes. It does no I/O.
//
// A queue's state is a cursor and what is unfinished behind it:
//
//	offset   0 1 2 3 4 5 6 7 8 9
//	         . . L L . B . w   ...     . finished   L leased   B in backoff   w waiting behind its key
//	                           ^ Next
//
// Unfinished messages are kept as spans of offsets, so the state stays small and a success writes nothing of its
// own. A failed message that holds nothing up is parked: it leaves the state for a row until it is due.
package group

import (
	"slices"
	"sort"
)

// Bounds on one queue's state. At either, the queue delivers nothing new until something is settled.
const (
	MaxWaitingKeys = 4096
	MaxSpans       = 16384
)

// Phase is where an unfinished message stands. The values are stored.
type Phase uint8

// The phases.
const (
	Ready   Phase = iota // to be delivered again
	Leased               // with a consumer
	Lapsed               // ready, and owes the attempt whose lease ran out; a late settle still counts
	Backoff              // holds up its key or queue until Until
	Blocked              // out of attempts; holds up its key or queue until an operator acts
)

// Span is consecutive messages that stand alike. Times are Unix milliseconds.
type Span struct {
	From, To int64
	Token    int64  // of the receipt for From, counting up from there; 0 if no receipt is valid
	Key      uint64 // hash of the order key in an ordered group; such a span has one message
	Letter   int64  // number of the dead letter that is being redriven; such a span has one message
	SpanState
}

// SpanState is what the messages of a span have in common.
type SpanState struct {
	Phase    Phase
	Failures int
	Until    int64 // end of the lease or the backoff
	Lease    int64 // by how much a settle renews it
	Stream   int64 // the stream that it was sent on, if any
	Consumer string
	Error    string
}

func (s *Span) size() int64 { return s.To - s.From }

func (s *Span) deliverable() bool { return s.Phase == Ready || s.Phase == Lapsed }

// slice returns the part of the span from one offset up to another.
func (s Span) slice(from, to int64) Span {
	if s.Token != 0 {
		s.Token += from - s.From
	}
	s.From, s.To = from, to
	return s
}

// void takes the span out of its consumer's hands: its receipts are stale and it is ready.
func (s *Span) void() {
	if s.Phase == Lapsed {
		s.Failures++
	}
	s.Token, s.SpanState = 0, SpanState{Failures: s.Failures}
}

// Wait is the messages of one order key that are behind Next and not yet delivered.
type Wait struct {
	From  int64 // none of them is before this offset
	Count int64
}

// Queue is a group's state in one queue.
type Queue struct {
	Next     int64  // the first offset not yet looked at
	Spans    []Span // sorted and disjoint, below Next
	Redriven []Span
	Waiting  map[uint64]Wait
	Parked   int64 // messages of the log that wait for a retry in rows of their own

	// In offset modes. Leased spans come before all others, and are Holder's.
	Holder          string // the last to hold the queue; it still does while anything is leased
	Epoch           int64
	Delivered       int64 // a commit may go this far
	OneAtATimeUntil int64 // below this offset, one message at a time

	// A failover may have lost deliveries and given their offsets to other messages, so a new era of the database
	// renews the epoch. The one before still commits what is known to have been delivered under it.
	Era, PriorEpoch, PriorDelivered int64

	busy map[uint64]struct{} // the keys of Spans
}

// Member is an active consumer.
type Member struct {
	Until  int64
	Stream int64 // its newest stream, in offset modes
}

// State is the state of a group or, in a broadcast group, of one consumer.
type State struct {
	Queues    []Queue
	Members   map[string]Member
	Clock     int64 // the last token or epoch given out
	Turn      int   // the queue that the next receive starts at
	RetryDue  int64 // no parked message is due before this; 0 if none is parked
	Dead      int64
	Redriving int64 // redriven dead letters not yet finished, parked or not
	Expired   int64
	Finished  int64
	SeenUntil int64 // a broadcast consumer was last active no later than this
	Absent    bool  // a broadcast consumer that is new or forgotten; it has no place in the queues
}

// NewState returns a state that starts at the given offsets.
func NewState(offsets []int64) *State {
	s := &State{Queues: make([]Queue, len(offsets))}
	for i, offset := range offsets {
		s.Queues[i].Next = offset
	}
	return s
}

// find returns the index of the span that holds an offset, or where such a span would go.
func (q *Queue) find(offset int64) (int, bool) {
	i := sort.Search(len(q.Spans), func(i int) bool { return q.Spans[i].To > offset })
	return i, i < len(q.Spans) && q.Spans[i].From <= offset
}

// cut takes one message out of the span at index i.
func (q *Queue) cut(i int, offset int64) Span {
	s := q.Spans[i]
	switch {
	case s.size() == 1 && i == 0:
		q.Spans = q.Spans[1:]
	case s.size() == 1:
		q.Spans = slices.Delete(q.Spans, i, i+1)
	case offset == s.From:
		q.Spans[i] = s.slice(offset+1, s.To)
	case offset == s.To-1:
		q.Spans[i].To = offset
	default:
		q.Spans[i].To = offset
		q.Spans = slices.Insert(q.Spans, i+1, s.slice(offset+1, s.To))
	}
	if s.Key != 0 {
		delete(q.busy, s.Key)
	}
	return s.slice(offset, offset+1)
}

// cutBelow takes out every message of Spans below an offset.
func (q *Queue) cutBelow(offset int64) (cut []Span) {
	i, inside := q.find(offset)
	cut, q.Spans = q.Spans[:i:i], q.Spans[i:]
	if inside && q.Spans[0].From < offset {
		s := q.Spans[0]
		cut, q.Spans[0] = append(cut, s.slice(s.From, offset)), s.slice(offset, s.To)
	}
	for _, s := range cut {
		delete(q.busy, s.Key)
	}
	return cut
}

// put adds a span, joining it to the one before if they stand alike.
func (q *Queue) put(s Span) {
	if s.Letter != 0 {
		q.Redriven = append(q.Redriven, s)
		return
	}
	if s.Key != 0 {
		if q.busy == nil {
			q.busy = map[uint64]struct{}{}
		}
		q.busy[s.Key] = struct{}{}
	}
	i := len(q.Spans)
	if i > 0 && q.Spans[i-1].To > s.From {
		i, _ = q.find(s.From)
	}
	if i > 0 {
		p := &q.Spans[i-1]
		tokens := p.Token == 0 && s.Token == 0 || p.Token != 0 && p.Token+p.size() == s.Token
		if p.To == s.From && tokens && p.Key == 0 && s.Key == 0 && p.SpanState == s.SpanState {
			p.To = s.To
			return
		}
	}
	q.Spans = slices.Insert(q.Spans, i, s)
}

// each calls fn on every span, redriven ones too. fn may change a span but not its offsets.
func (q *Queue) each(fn func(*Span)) {
	for i := range q.Spans {
		fn(&q.Spans[i])
	}
	for i := range q.Redriven {
		fn(&q.Redriven[i])
	}
}

// Held reports whether Holder holds the queue, in an offset mode.
func (q *Queue) Held() bool {
	return len(q.Spans) > 0 && q.Spans[0].Phase == Leased || q.redrivenOut()
}

func (q *Queue) redrivenOut() bool {
	return slices.ContainsFunc(q.Redriven, func(s Span) bool { return s.Phase == Leased })
}

// renewEpoch makes every commit that is on its way stale.
func (q *Queue) renewEpoch(epoch int64) { q.Epoch, q.PriorEpoch, q.PriorDelivered = epoch, 0, 0 }

// reach returns how far a commit with an epoch, or with none, may go.
func (q *Queue) reach(epoch *int64) int64 {
	switch {
	case epoch == nil || *epoch == q.Epoch:
		return q.Delivered
	case *epoch == q.PriorEpoch:
		return q.PriorDelivered
	}
	return 0
}

// Full reports whether the queue's state is at one of its bounds.
func (q *Queue) Full() bool { return len(q.Waiting) >= MaxWaitingKeys || len(q.Spans) >= MaxSpans }

// Committed returns the first unsettled offset, leaving parked messages aside.
func (q *Queue) Committed() int64 {
	offset := q.Next
	if len(q.Spans) > 0 {
		offset = q.Spans[0].From
	}
	for _, w := range q.Waiting {
		offset = min(offset, w.From)
	}
	return offset
}

// Lag counts the queue's unfinished messages, leaving redriven ones aside.
func (q *Queue) Lag(head int64) int64 {
	lag := max(head-q.Next, 0) + q.Parked
	for i := range q.Spans {
		lag += q.Spans[i].size()
	}
	for _, w := range q.Waiting {
		lag += w.Count
	}
	return lag
}

// At returns the span that holds an offset.
func (q *Queue) At(offset int64) (Span, bool) {
	if i, ok := q.find(offset); ok {
		return q.Spans[i], true
	}
	return Span{}, false
}
