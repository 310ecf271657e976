package group

import "slices"

// A line is the messages that one consumer was given to work through in turn: all that was sent on a stream or, in a
// shared or ordered group, the batch of one poll. Tokens give their order. A message may spend its whole lease behind
// a slow one, which is no fault of its own, so three things protect it:
//
//   - Settling a message renews the leases of those behind it (advance).
//   - An expired lease does not take its last attempt (lapse).
//   - A stream whose leases run out is not sent the same messages again (Stall).

// line returns the id of a span's line, or 0 if it is in none.
func (s *Span) line() int64 {
	if s.Stream != 0 {
		return s.Stream
	}
	return -s.Batch
}

// Place is where a delivery is in its line. The values are stored.
type Place uint8

// The places.
const (
	Reached Place = iota // its consumer may be at work on it
	Behind               // its consumer has yet to settle the one before it
	Passed               // its consumer has settled one that was sent after it

	placeCount
)

// renewalsPerLease bounds how often a line's leases are rewritten, however often its consumer settles: a renewal
// rounds up to this fraction of the lease, and the settles that follow find nothing to do.
const renewalsPerLease = 8

// progress is what one call settled.
type progress struct {
	holds uint64 // a bit for each queue, in offset modes
	lines []lineProgress
}

// lineProgress is the first and the last token that a call settled in a line.
type lineProgress struct {
	line, first, last int64
	late              int64 // messages that were settled after their leases had run out
}

func (p *progress) note(queue int, s *Span) {
	if s.Phase == Leased { // if not, the queue may be another's by now
		p.holds |= 1 << queue
	}
	if s.line() == 0 {
		return
	}
	line := p.noteTokens(s.line(), s.Token, s.Token+s.size()-1)
	if s.Phase != Leased {
		line.late += s.size()
	}
}

func (p *progress) noteTokens(line, first, last int64) *lineProgress {
	i := len(p.lines) - 1
	if i < 0 || p.lines[i].line != line {
		i = slices.IndexFunc(p.lines, func(l lineProgress) bool { return l.line == line })
	}
	if i < 0 {
		i = len(p.lines)
		p.lines = append(p.lines, lineProgress{line: line, first: first})
	}
	p.lines[i].first = min(p.lines[i].first, first)
	p.lines[i].last = max(p.lines[i].last, last)
	return &p.lines[i]
}

// renew gives a consumer that has settled something more time for what it has yet to get to.
func (m *Machine) renew(p progress) {
	for _, line := range p.lines {
		m.advance(line)
	}
	for queue := range m.Queues {
		if m.Group.ByOffset() && p.holds&(1<<queue) != 0 {
			m.Queues[queue].update(pagesWith(1<<Leased), func(s *Span) {
				if s.Phase == Leased {
					m.renewLease(s)
				}
			})
		}
	}
}

func (m *Machine) renewLease(s *Span) {
	s.Phase = Leased
	until := m.now + s.Lease + 1
	if s.Until >= until {
		return
	}
	s.Until = until
	if !m.Group.ByOffset() { // a hold is a few spans, which cost little to rewrite
		grain := max(s.Lease/renewalsPerLease, 1)
		s.Until = (until + grain - 1) / grain * grain
	}
}

// advance moves a line on past what was settled. The messages behind get their leases renewed; on a stream, even
// leases that have run out, as its consumer still has those messages and is coming to them.
func (m *Machine) advance(p lineProgress) {
	stalled := m.Stalled(p.line)
	leased := m.inFlight(p.line)
	var front lineFront
	for queue := range m.Queues {
		m.Queues[queue].update(pagesOfLine(p.line), func(s *Span) {
			if s.line() != p.line {
				return
			}
			restorable := s.Stream != 0 && !m.Group.ByOffset() && m.mayRenew(s)
			if s.Token > p.first && (s.Phase == Leased || restorable) {
				m.renewLease(s)
			}
			if s.Token < p.last {
				s.Place = Passed
				return
			}
			if s.Batch != 0 {
				s.Place = Behind // until now nothing showed that the poll's consumer was alive
			}
			front.consider(queue, s)
		})
		if stalled && m.Group.ByOffset() {
			m.restoreHold(queue, p)
		}
	}
	if stalled && p.last < m.Stalls[p.line].Last {
		// Deliveries that have gone stale may come before the next one here, so that is not known to be reached.
		m.uncount(p.line, p.late+int64(m.inFlight(p.line)-leased))
		m.putOffProbe(p.line, firstProbeLeases)
		return
	}
	delete(m.Stalls, p.line)
	m.markReached(front)
}

// lineFront finds the message with the lowest token.
type lineFront struct {
	queue         int
	offset, token int64
	behind        bool
}

func (f *lineFront) consider(queue int, s *Span) {
	if f.token == 0 || s.Token < f.token {
		*f = lineFront{queue: queue, offset: s.From, token: s.Token, behind: s.Place == Behind}
	}
}

func (m *Machine) markReached(front lineFront) {
	if !front.behind {
		return
	}
	q := &m.Queues[front.queue]
	s, _ := q.take(front.offset, front.token)
	s.Place = Reached
	q.put(s)
	m.Dirty = true
}

// joinLine returns the place in an order's line of a message that is about to be leased.
func (m *Machine) joinLine(o *order, s *Span) Place {
	switch {
	case o.repeatsStalled(s):
		o.probing = false
		m.uncount(o.Stream, 1) // it takes up the stream's room as a lease again
		return Reached
	case o.Stream != 0 && (o.queued || len(o.out) > 0):
		return Behind
	case s.Place == Behind && o.Batch != 0: // the slow message may well have come along with it
		return Behind
	}
	return Reached
}
