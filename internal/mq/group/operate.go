package group

// RetryNow ends every backoff, block, stall and wait for an endpoint. The caller makes the parked messages due now.
func (m *Machine) RetryNow() {
	for queue := range m.Queues {
		m.Queues[queue].update(pagesWith(holdUpPhases), func(s *Span) {
			if holdUpPhases.has(s.Phase) {
				m.dropError(queue, s)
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

// Skip dead-letters a message if it holds up its key or queue, and reports whether it did. The dead letter has no
// error, as the state has none: the caller fills it in.
func (m *Machine) Skip(queue int, offset int64) bool {
	q := &m.Queues[queue]
	at := q.spans.reaching(offset)
	found := q.spans.at(at)
	if found == nil || found.From > offset || !holdUpPhases.has(found.Phase) {
		return false
	}
	s := q.cut(&q.spans, at, offset)
	m.dropError(queue, &s)
	m.deadLetter(queue, s, "")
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
