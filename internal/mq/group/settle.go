package group

import (
	"time"

	"github.com/halfpast/halfpast/internal/mq"
)

// withEach takes out the message of each receipt and gives it to fn. It returns the stale receipts.
func (m *Machine) withEach(receipts []mq.Receipt, fn func(queue int, s Span)) (stale []mq.Receipt) {
	for _, r := range receipts {
		s, ok := m.take(r)
		if !ok {
			stale = append(stale, r)
			continue
		}
		m.Dirty = true
		fn(r.Queue, s)
	}
	return stale
}

func (m *Machine) take(r mq.Receipt) (Span, bool) {
	if r.GroupID != m.Group.ID || r.Queue >= len(m.Queues) {
		return Span{}, false
	}
	return m.Queues[r.Queue].take(r.Offset, r.Token)
}

// withAll is withEach for a change that makes later receipts stale: all are taken out first, so that none is made
// stale by another of the same call.
func (m *Machine) withAll(receipts []mq.Receipt, fn func(queue int, s Span)) (stale []mq.Receipt) {
	type taken struct {
		queue int
		span  Span
	}
	all := make([]taken, 0, len(receipts))
	stale = m.withEach(receipts, func(queue int, s Span) { all = append(all, taken{queue, s}) })
	for _, t := range all {
		fn(t.queue, t.span)
	}
	return stale
}

// finish counts settled messages, which are out of the state.
func (m *Machine) finish(queue int, s *Span) {
	m.dropError(queue, s)
	if s.Letter != 0 {
		m.RedrivesSettled = append(m.RedrivesSettled, s.Letter)
		m.Redriving--
	}
	m.Finished += s.size()
	m.Dirty = true
}

// Ack settles messages.
func (m *Machine) Ack(receipts []mq.Receipt) (stale []mq.Receipt) {
	var p progress
	stale = m.withEach(receipts, func(queue int, s Span) {
		p.note(queue, &s)
		m.finish(queue, &s)
	})
	m.noteStale(&p, stale)
	m.renew(p)
	return stale
}

// Nack charges messages an attempt.
func (m *Machine) Nack(receipts []mq.Receipt, f Failure) (stale []mq.Receipt) {
	var p progress
	stale = m.withAll(receipts, func(queue int, s Span) {
		p.note(queue, &s)
		m.fail(queue, s, f)
	})
	m.noteStale(&p, stale)
	m.renew(p)
	return stale
}

// Release hands messages back at no cost.
func (m *Machine) Release(receipts []mq.Receipt) (stale []mq.Receipt) {
	return m.ReleaseAfter(receipts, 0)
}

// GiveBack releases deliveries that never reached their consumer, and returns the receipts of those that it left. It
// leaves what has been repeated since: the consumer may have got it that way, from another node, and be at work on it.
func (m *Machine) GiveBack(receipts []mq.Receipt) (left []mq.Receipt) {
	var unseen []mq.Receipt
	for _, r := range receipts {
		s, ok := m.take(r)
		if ok {
			m.Queues[r.Queue].put(s)
		}
		if ok && !s.Repeated {
			unseen = append(unseen, r)
		} else {
			left = append(left, r)
		}
	}
	m.Release(unseen)
	return left
}

// ReleaseAfter hands messages back at no cost. They come again after a delay, which they wait out as they would a backoff.
func (m *Machine) ReleaseAfter(receipts []mq.Receipt, delay time.Duration) (stale []mq.Receipt) {
	return m.withAll(receipts, func(queue int, s Span) {
		m.recall(queue, s)
		s.void()
		m.putOff(queue, s, delay, "")
	})
}

// Extend renews leases from now. A lease of 0 is the group's, but never shortens one. A lease that ran out is restored
// if nobody has taken over, either the message or its place under max_in_flight.
func (m *Machine) Extend(receipts []mq.Receipt, lease time.Duration) (stale []mq.Receipt) {
	until := func(s *Span) int64 {
		if lease == 0 {
			return max(s.Until, m.now+m.Group.Lease.Milliseconds()+1)
		}
		return m.now + lease.Milliseconds() + 1
	}
	var holds uint64
	stale = m.withEach(receipts, func(queue int, s Span) {
		q := &m.Queues[queue]
		holder := q.Holder == s.Consumer
		switch {
		case !m.mayRenew(&s):
		case !m.Group.ByOffset() || s.Letter != 0 && (s.Phase == Leased || holder && !q.Held()):
			s.Phase = Leased
			s.Until = until(&s)
			if lease != 0 {
				s.Batch = 0 // its consumer has said when its lease ends, so settling the rest of its batch must not move that
			}
		case s.Letter == 0 && holder:
			holds |= 1 << queue
		}
		q.put(s)
	})
	for queue := range m.Queues {
		if holds&(1<<queue) != 0 {
			m.extendHold(queue, until)
		}
	}
	if m.Group.MaxInFlight > 0 {
		return m.notLeased(receipts)
	}
	return stale
}

// notLeased returns the receipts that are stale, or whose leases have run out.
func (m *Machine) notLeased(receipts []mq.Receipt) (lost []mq.Receipt) {
	for _, r := range receipts {
		s, ok := m.take(r)
		if ok {
			m.Queues[r.Queue].put(s)
		}
		if !ok || s.Phase != Leased {
			lost = append(lost, r)
		}
	}
	return lost
}
