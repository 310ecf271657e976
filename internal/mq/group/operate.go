package group

// Seek moves a queue to an offset and forgets all that was unfinished in it, redriven messages apart. The caller
// deletes the queue's parked messages.
func (m *Machine) Seek(queue int, offset int64) {
	q := &m.Queues[queue]
	*q = Queue{Next: offset, Redriven: q.Redriven, Holder: q.Holder, Epoch: m.next()}
	m.streams = nil
}

// RetryNow ends every backoff and block. The caller makes the parked messages due now.
func (m *Machine) RetryNow() {
	for i := range m.Queues {
		m.Queues[i].each(func(s *Span) {
			if s.Phase == Backoff || s.Phase == Blocked {
				s.void()
				m.Dirty = true
			}
		})
	}
	if m.RetryDue != 0 {
		m.retryAt(m.now)
	}
}

// Skip dead-letters a message if it holds up its key or queue, and reports whether it did.
func (m *Machine) Skip(queue int, offset int64) bool {
	q := &m.Queues[queue]
	i, ok := q.find(offset)
	if !ok || q.Spans[i].Phase != Blocked && q.Spans[i].Phase != Backoff {
		return false
	}
	s := q.cut(i, offset)
	m.deadLetter(queue, s, s.Error)
	return true
}

// Redrive notes that the caller has parked n dead letters, due now.
func (m *Machine) Redrive(n int64) {
	m.Dead -= n
	m.Redriving += n
	m.retryAt(m.now)
}

// Purge notes that the caller has deleted n dead letters.
func (m *Machine) Purge(n int64) {
	m.Dead -= n
	m.Dirty = true
}

// Now returns the instant of the step, in Unix milliseconds.
func (m *Machine) Now() int64 { return m.now }

// Counts is how many of a state's unfinished messages stand each way.
type Counts struct {
	InFlight, Retrying, Blocked int64
	Consumers                   map[string]int64 // messages in flight, by consumer
}

// Counts counts the state's unfinished messages.
func (s *State) Counts() Counts {
	c := Counts{Consumers: map[string]int64{}}
	for i := range s.Queues {
		c.Retrying += s.Queues[i].Parked
		s.Queues[i].each(func(span *Span) {
			switch {
			case span.Phase == Leased:
				c.InFlight += span.size()
				c.Consumers[span.Consumer] += span.size()
			case span.Phase == Blocked:
				c.Blocked += span.size()
			case span.Phase == Lapsed || span.Failures > 0:
				c.Retrying += span.size()
			}
		})
	}
	return c
}
