package group

import (
	"math"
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

// Position is where a message is in its topic.
type Position struct {
	Queue  int
	Offset int64
}

// Effects are the rows to write in the same transaction as the state, in this order.
type Effects struct {
	Unpark          []Retry
	Park            []Retry
	DeadLetters     []DeadLetter
	RedrivesSettled []int64 // dead letters whose redrive was settled

	// Errors are the changes to the errors of messages that hold up a key or a queue. An empty one deletes its row.
	// They are kept out of the state, as they are large and only operators read them.
	Errors map[Position]string
	// Pause pauses the group, as its endpoint has answered 410.
	Pause bool
}

// None reports whether there is nothing to write.
func (e *Effects) None() bool {
	return len(e.Unpark)+len(e.Park)+len(e.DeadLetters)+len(e.RedrivesSettled)+len(e.Errors) == 0 && !e.Pause
}

// Machine is one step of a state, at one instant. If Dirty, nothing that it returned holds until the state and the
// effects are stored.
type Machine struct {
	*State
	Effects
	Group  *mq.Group
	Bounds mq.Bounds
	Log    Log // needed only to receive and to measure a seek
	Dirty  bool

	now       int64   // in Unix milliseconds
	nanos     int64   // the same instant, in nanoseconds
	newStalls []int64 // the streams that have stalled since the last step
}

// Begin starts a step: it applies what time and retention have done since the last one.
func Begin(s *State, g *mq.Group, bounds mq.Bounds, now time.Time) *Machine {
	m := &Machine{State: s, Group: g, Bounds: bounds, now: now.UnixMilli(), nanos: now.UnixNano()}
	m.moveInlineErrors()
	m.followGeneration()
	if s.Absent {
		return m
	}
	for queue := range s.Queues {
		m.dropBelowFloor(queue)
		m.expire(queue)
	}
	m.reviewStalls()
	m.dropIdleMembers()
	return m
}

// Now returns the instant of the step, in Unix milliseconds.
func (m *Machine) Now() int64 { return m.now }

// eraLeap is the least by which tokens leap in a new era. They count microseconds.
const eraLeap = 4_000_000

// next returns a number that this state has never used, even in a history that a failover has lost.
func (m *Machine) next() int64 {
	m.Clock = max(m.Clock+1, m.now*1000)
	if m.ClockEra != 0 && m.ClockEra != m.Bounds.Era {
		// The new primary's clock may be behind, and counting on would then give out the very numbers that the lost
		// history did. An era's last digits are as good as random.
		m.Clock += eraLeap + m.Bounds.Era%eraLeap
	}
	m.ClockEra = m.Bounds.Era
	m.Dirty = true
	return m.Clock
}

// dropBelowFloor counts the unfinished messages that retention has taken. Parked ones are counted when they are due.
func (m *Machine) dropBelowFloor(queue int) {
	q := &m.Queues[queue]
	floor := m.Bounds.Floors[queue]
	lost := max(floor-q.Next, 0)
	q.Next = max(q.Next, floor)
	for _, s := range q.cutBelow(floor) {
		m.dropError(queue, &s)
		lost += s.size()
	}
	if floor > q.floor || floor == q.Next {
		q.floor = floor
		for key, w := range q.Waiting {
			switch {
			case floor == q.Next:
				lost += w.Count
				q.setWait(key, Wait{})
			case w.From < floor: // how many of these are gone shows when the search for them ends
				q.setWait(key, Wait{From: floor, Count: w.Count, Cut: true})
			}
		}
	}
	if lost > 0 {
		m.Expired += lost
		m.Dirty = true
	}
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
		consider(m.Queues[i].spans.nextDue(m.now))
		consider(m.Queues[i].redriven.nextDue(m.now))
	}
	if waiting {
		consider(m.RetryDue)
		consider(m.SeenUntil)
		consider(m.rateAllowsAt())
		consider(m.pushesWaitUntil())
		for _, stall := range m.Stalls {
			consider(stall.ProbeAt)
		}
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
	if m.Absent {
		return lag
	}
	for i := range m.Queues {
		lag += m.Queues[i].Lag(m.Bounds.Heads[i])
	}
	return lag
}

// AllOut reports whether every unfinished message is leased or parked, so that no settle could make one ready. That
// never holds in an offset mode, where a receive repeats what is unsettled.
func (m *Machine) AllOut() bool {
	for i := range m.Queues {
		q := &m.Queues[i]
		if q.Next < m.Bounds.Heads[i] || len(q.Waiting)+q.redriven.count > 0 || q.spans.messagesIn(unleasedPhases) > 0 {
			return false
		}
	}
	return !m.Group.ByOffset()
}
