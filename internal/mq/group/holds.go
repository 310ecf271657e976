package group

import (
	"slices"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
)

// This file is the offset modes, cluster and broadcast. There a consumer holds a queue for as long as it has anything
// of it leased, and those messages, the hold, have one lease between them: that of the first.

// receiveQueues fills an order: first with what the consumer already has, then with more within its share.
func (m *Machine) receiveQueues(o *order) {
	var held []int
	for queue := range m.Queues {
		if q := &m.Queues[queue]; q.Holder == o.Consumer && q.Held() {
			held = append(held, queue)
			if !m.repeat(o, queue) {
				return
			}
		}
	}
	o.room = min(o.room, m.leaseRoom()) // only now, as a repeat is in flight already
	share := m.share(o.Consumer)
	holds := len(held)
	for _, queue := range m.turns() {
		q := &m.Queues[queue]
		rank := slices.Index(held, queue)
		switch {
		case rank >= share: // over its share: the hold must be left to end
		case rank >= 0:
			m.feed(o, queue)
		case holds < share && !q.Held():
			m.feed(o, queue)
			if q.Held() {
				holds++
			}
		}
	}
}

// repeat delivers again what is leased in a queue, unless it was sent on this very stream. It reports whether it got
// through all of it.
func (m *Machine) repeat(o *order, queue int) bool {
	q := &m.Queues[queue]
	var again []Span
	q.each(pagesWith(1<<Leased), func(s *Span) {
		if s.Phase == Leased && (o.Stream == 0 || s.Stream != o.Stream) {
			again = append(again, *s)
		}
	})
	for _, s := range again {
		for offset := s.From; offset < s.To; offset++ {
			one := s.slice(offset, offset+1)
			message := m.messageOf(queue, &one)
			if message == nil || !o.fits(message) {
				return false
			}
			m.noteRepeat(o, q, &one)
			d := m.delivery(queue, &one, message)
			d.Repeat = true
			o.add(d)
		}
	}
	return true
}

// noteRepeat stores that a message is delivered again, and on which stream.
func (m *Machine) noteRepeat(o *order, q *Queue, s *Span) {
	if o.Stream == 0 && (s.Repeated || o.Counted > 0) { // it is noted already, or this step gave it to this very poll
		return
	}
	*s, _ = q.take(s.From, s.Token)
	s.Repeated = true
	if o.Stream != 0 {
		s.Place = m.joinLine(o, s)
		s.Stream = o.Stream
	}
	q.put(*s)
	m.Dirty = true
}

// feed leases a queue's next messages to its holder. A redriven message is always alone in its hold.
func (m *Machine) feed(o *order, queue int) {
	q := &m.Queues[queue]
	oneAtATime := q.Committed() < q.OneAtATimeUntil
	switch {
	case o.room == 0:
	case q.Held() && (oneAtATime || q.redriven.count > 0):
	case q.redriven.count > 0:
		m.takeRedriven(o, queue, 1)
	case oneAtATime:
		others := o.room - 1
		o.room = 1
		if m.takeReady(o, queue) {
			m.takeFresh(o, queue)
		}
		o.room += others
	case m.takeReady(o, queue):
		m.takeFresh(o, queue)
	}
}

// hold adds a message to a consumer's hold.
func (m *Machine) hold(queue int, consumer string, s *Span) {
	q := &m.Queues[queue]
	if q.Holder != consumer {
		q.Holder = consumer
		q.Delivered = 0
		q.renewEpoch(m.next())
	} else if q.Era != m.Bounds.Era {
		q.PriorEpoch = q.Epoch
		q.PriorDelivered = q.Delivered
		q.Epoch = m.next()
	}
	q.Era = m.Bounds.Era
	if s.Letter == 0 {
		q.Delivered = max(q.Delivered, s.To)
	}
}

// renewEpoch makes every commit that is on its way stale.
func (q *Queue) renewEpoch(epoch int64) {
	q.Epoch = epoch
	q.PriorEpoch = 0
	q.PriorDelivered = 0
}

// reach returns how far a commit with an epoch, or with none, may go.
func (q *Queue) reach(epoch *int64) int64 {
	switch {
	case epoch == nil || *epoch == q.Epoch:
		return q.Delivered
	case *epoch == q.PriorEpoch:
		return q.PriorDelivered
	}
	return 0
}

// Commit settles queues up to offsets, and returns the queues whose entries were stale.
func (m *Machine) Commit(consumer string, offsets []api.Offset) (stale []int) {
	var p progress
	for _, o := range offsets {
		settled, ok := m.commit(consumer, o)
		if !ok {
			stale = append(stale, o.Queue)
		}
		for _, s := range settled {
			m.noteCommitted(&p, o.Queue, s)
			m.finish(o.Queue, &s)
		}
	}
	m.renew(p)
	return stale
}

// commit takes out what one entry settles. It is not ok if the entry is stale.
func (m *Machine) commit(consumer string, o api.Offset) (settled []Span, ok bool) {
	q := &m.Queues[o.Queue]
	for at, s := range q.redriven.from(q.redriven.reaching(o.NextOffset - 1)) {
		if s.To != o.NextOffset {
			break
		}
		if s.Token != 0 && s.Token == mq.Deref(o.Epoch) && s.Consumer == consumer {
			return []Span{q.remove(&q.redriven, at)}, true
		}
	}
	switch {
	case !m.Absent && o.NextOffset <= q.Committed():
		return nil, true
	case q.Holder != consumer || o.NextOffset > q.reach(o.Epoch):
		return nil, false
	}
	return q.cutBelow(o.NextOffset), true
}

// recall makes the messages from s on count as not delivered, so that no commit can pass s.
func (m *Machine) recall(queue int, s Span) {
	if !m.Group.ByOffset() || s.Letter != 0 {
		return
	}
	q := &m.Queues[queue]
	for at, later := range q.spans.from(q.spans.reaching(s.From)) {
		if later.Token != 0 {
			voided := *later
			voided.void()
			q.replace(at, voided)
		}
	}
	q.Delivered = min(q.Delivered, s.From)
	q.renewEpoch(m.next())
}

// expireHold ends a hold whose lease has run out. It leaves the first message leased, in a span of its own, to pay
// for that, and returns its offset; or -1 if the hold goes on. The others are ready at no cost, and come one at a
// time, so that only a message that crashes its consumer runs out of attempts.
func (m *Machine) expireHold(queue int) (payer int64) {
	q := &m.Queues[queue]
	head := q.spans.first()
	if head == nil || head.Phase != Leased || head.Until > m.now {
		return -1
	}
	first := q.cut(&q.spans, position{}, head.From)
	q.OneAtATimeUntil = max(q.OneAtATimeUntil, first.To)
	q.update(pagesWith(1<<Leased), func(s *Span) {
		if s.Phase == Leased && s.Letter == 0 {
			m.noteLapse(s)
			s.Phase = Ready
			q.OneAtATimeUntil = max(q.OneAtATimeUntil, s.To)
		}
	})
	q.add(position{}, first)
	return first.From
}

// stillHolders reports whether a span that is not leased was last delivered to the queue's holder, who may still
// settle it.
func (q *Queue) stillHolders(s *Span) bool {
	return s.Token != 0 && s.Consumer == q.Holder && s.To <= q.Delivered
}

// extendHold renews a hold, or restores one that has run out. until gives each span's new end.
func (m *Machine) extendHold(queue int, until func(*Span) int64) {
	q := &m.Queues[queue]
	held := q.Held()
	for at, s := range q.spans.from(position{}) {
		if s.Phase != Leased && (held || !q.stillHolders(s) || !m.mayRenew(s)) {
			return
		}
		extended := *s
		extended.Phase = Leased
		extended.Until = until(s)
		q.replace(at, extended)
	}
}

// restoreHold leases again what a stalled stream was sent after the message that it has now settled.
func (m *Machine) restoreHold(queue int, p lineProgress) {
	q := &m.Queues[queue]
	if q.redriven.messages[Leased] > 0 {
		return
	}
	for at, s := range q.spans.from(position{}) {
		if s.Phase == Leased {
			continue
		}
		if s.Stream != p.line || s.Token < p.first || !q.stillHolders(s) || !m.mayRenew(s) {
			return
		}
		restored := *s
		m.renewLease(&restored)
		q.replace(at, restored)
	}
}
