package group

import "iter"

// RetryNow ends every backoff, block, stall and wait for an endpoint. The caller makes the parked messages due now.
func (m *Machine) RetryNow() {
	for queue := range m.Queues {
		m.Queues[queue].update(pagesWith(holdUpPhases), func(s *Span) {
			if holdUpPhases.has(s.Phase) {
				s.void()
				m.Dirty = true
			}
		})
	}
	m.endStalls()
	m.restoreFullSpeed()
	if m.RetryDue != 0 {
		m.retryAt(m.now)
	}
}

func (m *Machine) endStalls() {
	if len(m.Stalls) > 0 {
		m.Stalls = nil
		m.Dirty = true
	}
}

// isHoldUp reports whether a span is one that an operator may skip: it has failed or been put off, and later messages
// of its key or queue wait for it. One that comes again at once counts too, even in flight, as it would otherwise be
// seen only between its deliveries.
func (m *Machine) isHoldUp(s *Span) bool {
	return holdUpPhases.has(s.Phase) || m.holdsUp(s) && (s.Phase == Lapsed || s.Failures > 0)
}

// HoldUps yields each span that holds up a key or a queue with its queue, by queue and offset.
func (m *Machine) HoldUps() iter.Seq2[int, Span] {
	return func(yield func(int, Span) bool) {
		for queue := range m.Queues {
			for s := range m.Queues[queue].Spans(0) {
				if m.isHoldUp(&s) && !yield(queue, s) {
					return
				}
			}
		}
	}
}

// Skip dead-letters a message if it holds up its key or queue, and reports whether it did. A delivery of it becomes
// stale. The state has no error but that of an expired lease, so the caller fills in any other.
func (m *Machine) Skip(queue int, offset int64) bool {
	q := &m.Queues[queue]
	at := q.spans.reaching(offset)
	found := q.spans.at(at)
	if found == nil || found.From > offset || !m.isHoldUp(found) {
		return false
	}
	s := q.cut(&q.spans, at, offset)
	cause := ""
	if s.LeaseRanOut() {
		cause = LeaseExpired
	}
	if s.Phase == Lapsed {
		s.Failures++
	}
	if s.Token != 0 {
		m.recall(queue, s)
	}
	m.deadLetter(queue, s, cause)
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
