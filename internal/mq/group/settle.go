package group

import (
	"cmp"
	"slices"
	"time"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
)

// maxBackoffErrorBytes cuts an error that rides in the state, which every step writes.
const maxBackoffErrorBytes = 256

// take removes the message that a receipt names, unless the receipt is stale.
func (q *Queue) take(offset, token int64) (Span, bool) {
	if i, ok := q.find(offset); ok {
		if s := &q.Spans[i]; s.Token != 0 && s.Token+offset-s.From == token {
			return q.cut(i, offset), true
		}
	}
	for i, s := range q.Redriven {
		if s.From == offset && s.Token != 0 && s.Token == token {
			q.Redriven = slices.Delete(q.Redriven, i, i+1)
			return s, true
		}
	}
	return Span{}, false
}

// withEach takes out the message of each receipt and gives it to fn. It returns the stale receipts.
func (m *Machine) withEach(receipts []mq.Receipt, fn func(queue int, s Span)) (stale []mq.Receipt) {
	m.streams = nil
	for _, r := range receipts {
		if r.GroupID == m.Group.ID && r.Queue < len(m.Queues) {
			if s, ok := m.Queues[r.Queue].take(r.Offset, r.Token); ok {
				m.Dirty = true
				fn(r.Queue, s)
				continue
			}
		}
		stale = append(stale, r)
	}
	return stale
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

// progress is what one call settled; it renews the leases of what the consumer has yet to get to.
type progress struct {
	queues  uint64          // a bit for each
	streams map[int64]int64 // the earliest token settled on each
}

func (p *progress) note(queue int, s Span) {
	if s.Phase != Leased {
		return // the queue may be another's by now
	}
	p.queues |= 1 << queue
	if token, ok := p.streams[s.Stream]; s.Stream != 0 && (!ok || s.Token < token) {
		if p.streams == nil {
			p.streams = map[int64]int64{}
		}
		p.streams[s.Stream] = s.Token
	}
}

func (m *Machine) renew(p progress) {
	for queue := range m.Queues {
		whole := m.Group.ByOffset() && p.queues&(1<<queue) != 0
		if !whole && p.streams == nil {
			continue
		}
		m.Queues[queue].each(func(s *Span) {
			if token, streamed := p.streams[s.Stream]; s.Phase == Leased && (whole || streamed && s.Token > token) {
				s.Until = max(s.Until, m.now+s.Lease+1)
			}
		})
	}
}

func (m *Machine) finish(s Span) {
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
		p.note(queue, s)
		m.finish(s)
	})
	m.renew(p)
	return stale
}

// Commit settles queues up to offsets, in an offset mode, and returns the queues whose entries were stale.
func (m *Machine) Commit(consumer string, offsets []api.Offset) (stale []int) {
	var p progress
	m.streams = nil
	for _, o := range offsets {
		q := &m.Queues[o.Queue]
		var settled []Span
		redriven := slices.IndexFunc(q.Redriven, func(s Span) bool {
			return s.Token != 0 && s.Token == mq.Deref(o.Epoch) && s.Consumer == consumer && s.To == o.NextOffset
		})
		switch {
		case redriven >= 0:
			settled = []Span{q.Redriven[redriven]}
			q.Redriven = slices.Delete(q.Redriven, redriven, redriven+1)
		case !m.Absent && o.NextOffset <= q.Committed():
		case q.Holder != consumer || o.NextOffset > q.reach(o.Epoch):
			stale = append(stale, o.Queue)
		default:
			settled = q.cutBelow(o.NextOffset)
		}
		for _, s := range settled {
			p.note(o.Queue, s)
			m.finish(s)
		}
	}
	m.renew(p)
	return stale
}

// Failure is what a consumer says with a nack.
type Failure struct {
	Error string
	Delay *time.Duration // nil for the group's backoff
	Dead  bool
}

// Nack charges messages an attempt.
func (m *Machine) Nack(receipts []mq.Receipt, f Failure) (stale []mq.Receipt) {
	var p progress
	stale = m.withAll(receipts, func(queue int, s Span) {
		p.note(queue, s)
		m.recall(queue, s)
		s.Token, s.SpanState = 0, SpanState{Failures: s.Failures + 1}
		delay := m.Group.Backoff[min(s.Failures, len(m.Group.Backoff))-1]
		if f.Delay != nil {
			delay = *f.Delay
		}
		due := m.now + delay.Milliseconds() + 1
		q := &m.Queues[queue]
		switch {
		case f.Dead:
			m.deadLetter(queue, s, f.Error)
		case m.exhausted(s.Failures):
			m.exhaust(queue, s, f.Error)
		case delay == 0:
			q.put(s)
		case m.holdsUp(s):
			s.Phase, s.Until, s.Error = Backoff, due, mq.CleanText(f.Error, maxBackoffErrorBytes)
			q.put(s)
		default:
			m.Park = append(m.Park, Retry{Queue: queue, Offset: s.From, Letter: s.Letter, Failures: s.Failures, Due: due, Error: f.Error})
			m.retryAt(due)
			if s.Letter == 0 {
				q.Parked++
			}
		}
	})
	m.renew(p)
	return stale
}

// Release hands messages back at no cost.
func (m *Machine) Release(receipts []mq.Receipt) (stale []mq.Receipt) {
	return m.withAll(receipts, func(queue int, s Span) {
		m.recall(queue, s)
		s.void()
		m.Queues[queue].put(s)
	})
}

// Extend renews leases from now; a lease of 0 is the group's. One that ran out is restored if nobody has taken over.
func (m *Machine) Extend(receipts []mq.Receipt, lease time.Duration) (stale []mq.Receipt) {
	until := m.now + cmp.Or(lease, m.Group.Lease).Milliseconds() + 1
	var holds uint64
	stale = m.withEach(receipts, func(queue int, s Span) {
		q := &m.Queues[queue]
		switch {
		case !m.Group.ByOffset() || s.Letter != 0 && (s.Phase == Leased || !q.Held() && q.Holder == s.Consumer):
			s.Phase, s.Until = Leased, until
		case s.Letter == 0 && q.Holder == s.Consumer:
			holds |= 1 << queue
		}
		q.put(s)
	})
	for queue := range m.Queues {
		if holds&(1<<queue) != 0 {
			m.Queues[queue].extendHold(until)
		}
	}
	return stale
}

// extendHold sets the end of a hold, which has one lease for all of its messages.
func (q *Queue) extendHold(until int64) {
	held := q.Held()
	for i := range q.Spans {
		s := &q.Spans[i]
		if s.Phase != Leased && (held || s.Token == 0 || s.Consumer != q.Holder || s.To > q.Delivered) {
			return
		}
		s.Phase, s.Until = Leased, until
	}
}
