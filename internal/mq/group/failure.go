package group

import "time"

// LeaseExpired is the error of a message whose last lease ran out.
const LeaseExpired = "lease expired"

// maxSpared bounds how often a message keeps its last attempt because it was behind others. Without a bound, one that
// crashes its consumer could hide behind others for ever.
const maxSpared = 8

// expire ends the leases and backoffs that are due. Only a dead letter or a block makes the state dirty: the rest
// follows from the stored state and the clock, so any node comes to the same result.
func (m *Machine) expire(queue int) {
	q := &m.Queues[queue]
	payer := int64(-1)
	if m.Group.ByOffset() {
		payer = m.expireHold(queue)
	}
	var exhausted []Span
	q.update(pagesDueBy(m.now), func(s *Span) {
		ownLease := !m.Group.ByOffset() || s.Letter != 0 || s.From == payer
		switch {
		case s.Until > m.now:
		case s.Phase == Backoff:
			s.Phase = Ready
		case s.Phase == Leased && ownLease:
			if m.lapse(s) {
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

// lapse ends a span's lease, and reports whether that took its last attempt. Leases that ran out before its consumer
// had got to it are charged like any other, but they never kill it: for each, it keeps its last attempt once more.
func (m *Machine) lapse(s *Span) (exhausted bool) {
	m.noteLapse(s)
	s.Phase = Lapsed
	if s.Place == Behind {
		s.Excuses = min(s.Excuses+1, maxSpared)
	}
	exhausted = m.exhausted(s.Failures + 1)
	if !exhausted || s.Excuses == 0 || s.Spared == maxSpared {
		return exhausted
	}
	s.Phase = Ready
	s.Excuses--
	s.Spared++
	return false
}

func (m *Machine) exhausted(failures int) bool {
	return m.Group.MaxAttempts > 0 && failures >= m.Group.MaxAttempts
}

// holdsUp reports whether a failed message keeps later ones waiting.
func (m *Machine) holdsUp(s *Span) bool { return s.Letter == 0 && (m.Group.ByOffset() || s.Key != 0) }

// Failure is what a consumer says with a nack.
type Failure struct {
	Error string
	Delay *time.Duration // nil for the group's backoff
	Dead  bool
}

// fail charges an attempt to a message that is out of the state, and puts it where it waits for the next.
func (m *Machine) fail(queue int, s Span, f Failure) {
	m.recall(queue, s)
	m.dropError(queue, &s)
	s.Token = 0
	s.SpanState = SpanState{Failures: s.Failures + 1}
	delay := m.Group.Backoff[min(s.Failures, len(m.Group.Backoff))-1]
	if f.Delay != nil {
		delay = *f.Delay
	}
	switch {
	case f.Dead:
		m.deadLetter(queue, s, f.Error)
	case m.exhausted(s.Failures):
		m.exhaust(queue, s, f.Error)
	default:
		m.putOff(queue, s, delay, f.Error)
	}
}

// putOff puts a message that is out of the state where it waits until a delay has passed.
func (m *Machine) putOff(queue int, s Span, delay time.Duration, cause string) {
	q := &m.Queues[queue]
	due := m.now + delay.Milliseconds() + 1
	if m.holdsUp(&s) {
		m.keepError(queue, &s, cause)
	}
	switch {
	case delay == 0:
		q.put(s)
	case m.holdsUp(&s):
		s.Phase = Backoff
		s.Until = due
		q.put(s)
	default:
		m.Park = append(m.Park, Retry{Queue: queue, Offset: s.From, Letter: s.Letter, Failures: s.Failures, Due: due, Error: cause})
		m.retryAt(due)
		if s.Letter == 0 {
			q.Parked++
		}
	}
}

// exhaust deals with a message that is out of attempts and out of the state.
func (m *Machine) exhaust(queue int, s Span, cause string) {
	if !m.Group.Block || !m.holdsUp(&s) {
		m.deadLetter(queue, s, cause)
		return
	}
	m.recall(queue, s)
	m.dropError(queue, &s)
	s.Token = 0
	s.SpanState = SpanState{Phase: Blocked, Failures: s.Failures}
	m.keepError(queue, &s, cause)
	m.Queues[queue].put(s)
	m.Dirty = true
}

func (m *Machine) deadLetter(queue int, s Span, cause string) {
	m.dropError(queue, &s)
	letter := DeadLetter{Queue: queue, Offset: s.From, Letter: s.Letter, Again: s.Letter != 0, Attempts: s.Failures, Error: cause}
	if letter.Again {
		m.Redriving--
	} else {
		letter.Letter = m.next()
	}
	m.DeadLetters = append(m.DeadLetters, letter)
	m.Dead++
	m.Finished++
	m.Dirty = true
}

// keepError stores the error of messages that hold something up. It stays while they are in flight again, or one that
// fails over and over with no delay would hardly ever be seen with it.
func (m *Machine) keepError(queue int, s *Span, cause string) {
	if cause != "" {
		s.HasError = true
		s.Outlived = false
		m.writeErrors(queue, s.From, s.To, cause)
	}
}

// dropError deletes what keepError stored. Whatever takes a span out of the state for good, or fails it again, must call it.
func (m *Machine) dropError(queue int, s *Span) {
	if s.HasError {
		s.HasError = false
		m.writeErrors(queue, s.From, s.To, "")
	}
}

func (m *Machine) writeErrors(queue int, from, to int64, cause string) {
	if m.Errors == nil {
		m.Errors = map[Position]string{}
	}
	for offset := from; offset < to; offset++ {
		m.Errors[Position{queue, offset}] = cause
	}
	m.Dirty = true
}

func (m *Machine) moveInlineErrors() {
	for _, e := range m.inlineErrors {
		m.writeErrors(e.queue, e.from, e.to, e.text)
	}
	m.inlineErrors = nil
}

// RetriesWanted returns how many parked messages to load so that demand can be met.
func (m *Machine) RetriesWanted(demand int) int {
	if m.RetryDue == 0 || m.RetryDue > m.now || m.Group.Paused || m.Absent {
		return 0
	}
	if m.choosesOne() && m.pushRoom() == 0 {
		return 0 // they stay where an operator can list them
	}
	if m.choosesOne() {
		demand = maxProbeChoice
	}
	for i := range m.Queues {
		m.Queues[i].each(pagesWith(deliverablePhases), func(s *Span) {
			if s.deliverable() && !m.holdsUp(s) {
				demand -= int(s.size())
			}
		})
	}
	return max(demand, 0)
}

// Resume takes back the parked messages that are due. It is given the earliest ones in order: wanted of them, and one
// more if there is one. It must come before anything in the step that parks a message.
func (m *Machine) Resume(earliest []Retry, wanted int) {
	m.RetryDue = 0
	m.Dirty = true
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
