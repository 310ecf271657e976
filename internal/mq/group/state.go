// Package group is the server's own state machine for consumer groups, in all four modes. It does no I/O, and the
// same calls always give the same results.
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

	phaseCount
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
	Place    Place // whether its consumer has got to it
	Excuses  uint8 // leases that ran out while it was Behind, and that it has not been spared for
	Spared   uint8 // how often an expired lease has left it its last attempt
	HasError bool  // each message has its last error in a row; see Effects.Errors
	Outlived bool  // its last failure, which is newer than any such row, was a lease that ran out
	Repeated bool  // it was delivered again under the same lease, in an offset mode; see GiveBack
	Failures int
	Until    int64 // end of the lease or the backoff; see also rankOf
	Lease    int64 // by how much a settle renews it
	Stream   int64 // the stream that it was sent on, if any
	Batch    int64 // the poll that took it along with others, in a shared or ordered group
	Consumer string
}

func (s *Span) size() int64 { return s.To - s.From }

func (s *Span) deliverable() bool { return deliverablePhases.has(s.Phase) }

// slice returns the part of the span from one offset up to another.
func (s Span) slice(from, to int64) Span {
	if s.Token != 0 {
		s.Token += from - s.From
	}
	s.From = from
	s.To = to
	return s
}

// continuedBy reports whether another span can be joined to the end of this one.
func (s *Span) continuedBy(next *Span) bool {
	if s.To != next.From || s.Key != 0 || next.Key != 0 || s.SpanState != next.SpanState {
		return false
	}
	if s.Token == 0 {
		return next.Token == 0
	}
	return s.Token+s.size() == next.Token
}

// void takes the span out of its consumer's hands: its receipts are stale and it is ready.
func (s *Span) void() {
	if s.Phase == Lapsed {
		s.Failures++
		s.Outlived = true
	}
	s.Token = 0
	s.SpanState = SpanState{Failures: s.Failures, Excuses: s.Excuses, Spared: s.Spared, HasError: s.HasError, Outlived: s.Outlived}
}

// LeaseRanOut reports whether the span's last error is LeaseExpired, whatever its rows say.
func (s *Span) LeaseRanOut() bool { return s.Phase == Lapsed || s.Outlived }

// Wait is the messages of one order key that are behind Next and not yet delivered.
type Wait struct {
	From  int64 // none of them is before this offset
	Count int64
	Cut   bool // retention has passed From, so some that Count counts may be gone
}

// Member is an active consumer.
type Member struct {
	Until  int64
	Stream int64 // its newest stream, in offset modes
}

// State is the state of a group or, in a broadcast group, of one consumer.
type State struct {
	Queues  []Queue
	Members map[string]Member
	Stalls  map[int64]Stall // by stream

	Clock     int64 // the last token or epoch given out
	ClockEra  int64 // the database's era when that was given out; 0 if it is not known
	Turn      int   // the queue that the next receive starts at
	RetryDue  int64 // no parked message is due before this; 0 if none is parked
	Dead      int64
	Redriving int64 // redriven dead letters not yet finished, parked or not
	Expired   int64
	Finished  int64
	SeenUntil int64 // a broadcast consumer was last active no later than this
	Absent    bool  // a broadcast consumer that is new or forgotten; it has no place in the queues
	Meter     Meter // what has lately been delivered, while the group has a rate

	Endpoint   Endpoint // of a push group
	TTLExpired int64    // those of Finished that were past their ttl

	newerFields  string        // what a later release has added to the stored head, kept to be stored again
	journal      *journal      // nil unless the state is stored with a journal
	inlineErrors []inlineError // read from format 1; the next step moves them to rows
}

// NewState returns a state that starts at the given offsets.
func NewState(offsets []int64) *State {
	s := &State{Queues: make([]Queue, len(offsets))}
	for i, offset := range offsets {
		s.Queues[i].Next = offset
	}
	return s
}

// Counts is how many of a state's unfinished messages stand each way.
type Counts struct {
	InFlight, Retrying, Blocked int64
	Consumers                   map[string]int64 // messages in flight, by consumer
}

// Counts counts the state's unfinished messages.
func (s *State) Counts() Counts {
	var c Counts
	for i := range s.Queues {
		c.Retrying += s.Queues[i].Parked
		s.Queues[i].each(everyPage, func(span *Span) {
			switch {
			case span.Phase == Leased:
				c.InFlight += span.size()
				set(&c.Consumers, span.Consumer, c.Consumers[span.Consumer]+span.size())
			case span.Phase == Blocked:
				c.Blocked += span.size()
			case span.Phase == Lapsed || span.Phase == Backoff || span.Failures > 0:
				c.Retrying += span.size()
			}
		})
	}
	return c
}

// set stores a value in a map that may be nil. A zero value is the same as none, so it deletes the key.
func set[K, V comparable](in *map[K]V, key K, value V) {
	var zero V
	if value == zero {
		delete(*in, key)
		return
	}
	if *in == nil {
		*in = map[K]V{}
	}
	(*in)[key] = value
}
