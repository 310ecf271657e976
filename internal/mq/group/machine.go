package group

import (
	"math"
	"slices"
	"time"

	"github.com/halfpast/halfpast/internal/mq"
)

// Log is where a machine gets its messages.
type Log interface {
	// Read returns consecutive messages from an offset below the head. It may return none, to end the step early.
	Read(queue int, from int64) []*mq.Message
	// Letters returns the messages of dead letters, by number. It may return none, likewise.
	Letters(numbers []int64) map[int64]*mq.Message
}

// Retry is a parked message.
type Retry struct {
	Queue    int
	Offset   int64
	Letter   int64
	Failures int
	Due      int64
	Error    string
}

// DeadLetter is a message that becomes a dead letter.
type DeadLetter struct {
	Queue    int
	Offset   int64
	Letter   int64
	Again    bool // it was redriven, so its row exists
	Attempts int
	Error    string
}

// Effects are the rows to write in the same transaction as the state, in this order.
type Effects struct {
	Unpark          []Retry
	Park            []Retry
	DeadLetters     []DeadLetter
	RedrivesSettled []int64 // dead letters whose redrive was settled
}

// None reports whether there is nothing to write.
func (e *Effects) None() bool {
	return len(e.Unpark)+len(e.Park)+len(e.DeadLetters)+len(e.RedrivesSettled) == 0
}

// Machine is one step of a state, at one instant. If Dirty, nothing that it returned holds until the state and the
// effects are stored.
type Machine struct {
	*State
	Effects
	Group  *mq.Group
	Bounds mq.Bounds
	Log    Log // needed only to receive
	Dirty  bool

	now     int64
	streams map[int64]int // messages in flight on each stream; nil until counted
}

// LeaseExpired is the error of a message whose last lease ran out.
const LeaseExpired = "lease expired"

// Begin starts a step: it applies what time and retention have done since the last one.
func Begin(s *State, g *mq.Group, bounds mq.Bounds, now time.Time) *Machine {
	m := &Machine{State: s, Group: g, Bounds: bounds, now: now.UnixMilli()}
	if s.Absent {
		return m
	}
	for i := range s.Queues {
		m.dropBelowFloor(i)
		m.expire(i)
	}
	for name, member := range s.Members {
		if member.Until <= m.now && g.Mode != mq.ModeBroadcast {
			delete(s.Members, name) // not worth a write of its own
		}
	}
	return m
}

// next returns a number that this state has never used, even in a history that a failover has lost.
func (m *Machine) next() int64 {
	m.Clock = max(m.Clock+1, m.now*1000)
	m.Dirty = true
	return m.Clock
}

func (m *Machine) dropBelowFloor(queue int) {
	q, floor := &m.Queues[queue], m.Bounds.Floors[queue]
	lost := max(floor-q.Next, 0)
	q.Next = max(q.Next, floor)
	if len(q.Spans) > 0 && q.Spans[0].From < floor {
		for _, s := range q.cutBelow(floor) {
			lost += s.size()
		}
	}
	for key, w := range q.Waiting {
		switch {
		case floor == q.Next:
			lost += w.Count
			delete(q.Waiting, key)
		case w.From < floor: // how many of these are gone shows when the search for them ends
			q.Waiting[key] = Wait{From: floor, Count: w.Count}
		}
	}
	if lost > 0 {
		m.Expired += lost
		m.Dirty = true
	}
}

// expire ends the leases and backoffs that are due. Only a burial or a block makes the state dirty: the rest follows
// from the stored state and the clock, so any node comes to the same result.
func (m *Machine) expire(queue int) {
	q := &m.Queues[queue]
	if m.Group.ByOffset() && len(q.Spans) > 0 && q.Spans[0].Phase == Leased && q.Spans[0].Until <= m.now {
		first := q.cut(0, q.Spans[0].From)
		q.OneAtATimeUntil = max(q.OneAtATimeUntil, first.To)
		for i := range q.Spans {
			if s := &q.Spans[i]; s.Phase == Leased {
				s.Phase, q.OneAtATimeUntil = Ready, max(q.OneAtATimeUntil, s.To)
			}
		}
		q.Spans = slices.Insert(q.Spans, 0, first)
	}
	var exhausted []Span
	q.each(func(s *Span) {
		switch {
		case s.Until > m.now:
		case s.Phase == Backoff:
			s.Phase = Ready
		case s.Phase == Leased && (!m.Group.ByOffset() || s.Letter != 0 || s == &q.Spans[0]):
			if s.Phase = Lapsed; m.exhausted(s.Failures + 1) {
				exhausted = append(exhausted, *s)
			}
		}
	})
	for _, s := range exhausted {
		for offset := s.From; offset < s.To; offset++ {
			one, _ := q.take(offset, s.Token+offset-s.From)
			one.Failures++
			m.exhaust(queue, one, LeaseExpired)
		}
	}
}

func (m *Machine) exhausted(failures int) bool {
	return m.Group.MaxAttempts > 0 && failures >= m.Group.MaxAttempts
}

// holdsUp reports whether a failed message keeps later ones waiting.
func (m *Machine) holdsUp(s Span) bool { return s.Letter == 0 && (m.Group.ByOffset() || s.Key != 0) }

// exhaust deals with a message that is out of attempts and out of the state.
func (m *Machine) exhaust(queue int, s Span, cause string) {
	if !m.Group.Block || !m.holdsUp(s) {
		m.deadLetter(queue, s, cause)
		return
	}
	m.recall(queue, s)
	s.Token, s.SpanState = 0, SpanState{Phase: Blocked, Failures: s.Failures, Error: cause}
	m.Queues[queue].put(s)
	m.Dirty = true
}

func (m *Machine) deadLetter(queue int, s Span, cause string) {
	b := DeadLetter{Queue: queue, Offset: s.From, Letter: s.Letter, Again: s.Letter != 0, Attempts: s.Failures, Error: cause}
	if b.Again {
		m.Redriving--
	} else {
		b.Letter = m.next()
	}
	m.DeadLetters = append(m.DeadLetters, b)
	m.Dead++
	m.Finished++
	m.Dirty = true
}

// recall makes the messages from s on count as not delivered, in an offset mode, so that no commit can pass s.
func (m *Machine) recall(queue int, s Span) {
	if !m.Group.ByOffset() || s.Letter != 0 {
		return
	}
	q := &m.Queues[queue]
	for i, _ := q.find(s.From); i < len(q.Spans); i++ {
		if later := &q.Spans[i]; later.Token != 0 {
			later.void()
		}
	}
	q.Delivered = min(q.Delivered, s.From)
	q.renewEpoch(m.next())
}

// RetriesWanted returns how many parked messages to load so that demand can be met.
func (m *Machine) RetriesWanted(demand int) int {
	if m.RetryDue == 0 || m.RetryDue > m.now || m.Group.Paused || m.Absent {
		return 0
	}
	for i := range m.Queues {
		m.Queues[i].each(func(s *Span) {
			if s.deliverable() && !m.holdsUp(*s) {
				demand -= int(s.size())
			}
		})
	}
	return max(demand, 0)
}

// Resume takes back the parked messages that are due. It is given the earliest ones in order: wanted of them, and one
// more if there is one. It must come before anything in the step that parks a message.
func (m *Machine) Resume(earliest []Retry, wanted int) {
	m.RetryDue, m.Dirty = 0, true
	for i, r := range earliest {
		if i == wanted || r.Due > m.now {
			m.RetryDue = r.Due
			return
		}
		m.Unpark = append(m.Unpark, r)
		q := &m.Queues[r.Queue]
		if r.Letter == 0 {
			q.Parked--
			if r.Offset < m.Bounds.Floors[r.Queue] {
				m.Expired++
				continue
			}
		}
		q.put(Span{From: r.Offset, To: r.Offset + 1, Letter: r.Letter, SpanState: SpanState{Failures: r.Failures}})
	}
}

func (m *Machine) retryAt(due int64) {
	if m.RetryDue == 0 || due < m.RetryDue {
		m.RetryDue = due
	}
	m.Dirty = true
}

// Wake returns the next instant at which time alone changes the state. waiting says whether any consumer waits.
func (m *Machine) Wake(waiting bool) (time.Time, bool) {
	wake := int64(math.MaxInt64)
	consider := func(t int64) {
		if t > m.now {
			wake = min(wake, t)
		}
	}
	for i := range m.Queues {
		m.Queues[i].each(func(s *Span) {
			if s.Phase == Leased || s.Phase == Backoff {
				consider(s.Until)
			}
		})
	}
	if waiting {
		consider(m.RetryDue)
		consider(m.SeenUntil)
		if m.Group.Mode == mq.ModeCluster && m.Lag() > 0 {
			for _, member := range m.Members {
				consider(member.Until) // the shares grow when it goes
			}
		}
	}
	return time.UnixMilli(wake), wake != math.MaxInt64
}

// Lag counts the unfinished messages.
func (m *Machine) Lag() int64 {
	lag := m.Redriving
	for i := range m.Queues {
		if !m.Absent {
			lag += m.Queues[i].Lag(m.Bounds.Heads[i])
		}
	}
	return lag
}

// AllOut reports whether every unfinished message is leased or parked, so that no settle could make one ready. That
// never holds in an offset mode, where a receive repeats what is unsettled.
func (m *Machine) AllOut() bool {
	for i := range m.Queues {
		q := &m.Queues[i]
		if q.Next < m.Bounds.Heads[i] || len(q.Waiting)+len(q.Redriven) > 0 ||
			slices.ContainsFunc(q.Spans, func(s Span) bool { return s.Phase != Leased }) {
			return false
		}
	}
	return !m.Group.ByOffset()
}
