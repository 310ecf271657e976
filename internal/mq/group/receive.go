package group

import (
	"cmp"
	"slices"
	"time"

	"github.com/halfpast/halfpast/internal/mq"
)

// Request asks for messages.
type Request struct {
	Consumer string
	Max      int // for a stream, the most that may be unsettled
	MaxBytes int
	Lease    time.Duration // 0 for the group's
	Stream   int64
}

// Delivery is a message that is leased to a consumer.
type Delivery struct {
	*mq.Message
	Token    int64
	Attempt  int
	Epoch    int64 // in offset modes
	Redriven bool
	Repeat   bool // it was already leased to this consumer
}

// order is a request being filled.
type order struct {
	Request
	room, bytes int
	out         []Delivery
}

// fits reports whether there is room for a message. Once one does not fit none does, or order would break.
func (o *order) fits(message *mq.Message) bool {
	if len(o.out) > 0 && o.bytes+message.Size() > o.MaxBytes {
		o.room = 0
	}
	return o.room > 0
}

func (o *order) add(d Delivery) {
	o.out, o.bytes = append(o.out, d), o.bytes+d.Size()
	o.room--
}

// Room returns how many messages a request could take.
func (m *Machine) Room(r Request) int {
	if r.Stream == 0 {
		return r.Max
	}
	if m.streams == nil {
		m.streams = map[int64]int{}
		for i := range m.Queues {
			m.Queues[i].each(func(s *Span) {
				if s.Phase == Leased {
					m.streams[s.Stream] += int(s.size())
				}
			})
		}
	}
	return r.Max - m.streams[r.Stream]
}

// Receive leases what is ready for a consumer.
func (m *Machine) Receive(r Request) []Delivery {
	o := &order{Request: r, room: m.Room(r)}
	if m.Group.Paused || m.Absent || o.room <= 0 {
		return nil
	}
	if o.Lease == 0 {
		o.Lease = m.Group.Lease
	}
	if m.Group.ByOffset() {
		m.receiveQueues(o)
	} else {
		for _, queue := range m.turns() {
			if !m.receiveAny(o, queue) && m.Group.Topic.Priority {
				break // a lower level must not overtake what the log has yet to give
			}
		}
	}
	if n := len(o.out); n > 0 {
		m.Turn = (o.out[n-1].Queue + 1) % len(m.Queues)
		if r.Stream != 0 {
			m.streams[r.Stream] += n
		}
	}
	return o.out
}

// turns returns the queues in the order in which to take from them.
func (m *Machine) turns() []int {
	n := len(m.Queues)
	queues := make([]int, n)
	for i := range queues {
		if queues[i] = (m.Turn + i) % n; m.Group.Topic.Priority {
			queues[i] = n - 1 - i
		}
	}
	return queues
}

// receiveAny takes from one queue of a shared or ordered group. It reports whether it looked at all of the queue.
func (m *Machine) receiveAny(o *order, queue int) bool {
	first := len(o.out)
	m.takeRedriven(o, queue, o.room)
	whole := m.takeReady(o, queue) && m.takeWaiting(o, queue) && m.takeFresh(o, queue)
	slices.SortStableFunc(o.out[first:], func(a, b Delivery) int { return cmp.Compare(a.Offset, b.Offset) })
	return whole
}

// receiveQueues fills an order in an offset mode: first what the consumer already has, then more within its share.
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
	share, holds := m.share(o.Consumer), len(held)
	for _, queue := range m.turns() {
		q := &m.Queues[queue]
		switch rank := slices.Index(held, queue); {
		case rank >= share: // over its share: the hold must be left to end
		case rank >= 0:
			m.feed(o, queue)
		case holds < share && !q.Held():
			if m.feed(o, queue); q.Held() {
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
	q.each(func(s *Span) {
		if s.Phase == Leased && (o.Stream == 0 || s.Stream != o.Stream) {
			again = append(again, *s)
		}
	})
	for _, s := range again {
		for offset := s.From; offset < s.To; offset++ {
			one := s.slice(offset, offset+1)
			message := m.messageOf(queue, one)
			if message == nil || !o.fits(message) {
				return false
			}
			if o.Stream != 0 {
				one, _ = q.take(offset, one.Token)
				one.Stream, m.Dirty = o.Stream, true
				q.put(one)
			}
			d := m.delivery(queue, one, message)
			d.Repeat = true
			o.add(d)
		}
	}
	return true
}

// feed leases a queue's next messages to its holder.
func (m *Machine) feed(o *order, queue int) {
	q := &m.Queues[queue]
	solo := q.Committed() < q.OneAtATimeUntil
	switch {
	case o.room == 0:
	case q.Held() && (solo || len(q.Redriven) > 0):
	case len(q.Redriven) > 0:
		m.takeRedriven(o, queue, 1)
	case solo:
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

func (m *Machine) takeRedriven(o *order, queue, most int) {
	q := &m.Queues[queue]
	var letters []int64
	for _, s := range q.Redriven {
		if s.deliverable() && len(letters) < most {
			letters = append(letters, s.Letter)
		}
	}
	if len(letters) == 0 {
		return
	}
	messages := m.Log.Letters(letters)
	for _, letter := range letters {
		if messages[letter] == nil || !o.fits(messages[letter]) {
			return
		}
		i := slices.IndexFunc(q.Redriven, func(s Span) bool { return s.Letter == letter })
		s := q.Redriven[i]
		q.Redriven = slices.Delete(q.Redriven, i, i+1)
		m.lease(o, queue, s, messages[letter])
	}
}

// takeReady leases messages that were delivered before. It reports whether later messages may follow.
func (m *Machine) takeReady(o *order, queue int) bool {
	q := &m.Queues[queue]
	for i := 0; i < len(q.Spans) && o.room > 0; {
		s := &q.Spans[i]
		if !s.deliverable() {
			if s.Phase != Leased && m.Group.ByOffset() {
				return false
			}
			i++
			continue
		}
		offset := s.From
		message := m.messageOf(queue, *s)
		if message == nil || !o.fits(message) {
			return false
		}
		m.lease(o, queue, q.cut(i, offset), message)
		i, _ = q.find(offset)
	}
	return o.room > 0
}

// takeWaiting leases the next message of each waiting key that is free. It reports whether later messages may follow.
func (m *Machine) takeWaiting(o *order, queue int) bool {
	q := &m.Queues[queue]
	var free []uint64
	for key := range q.Waiting {
		if _, busy := q.busy[key]; !busy {
			free = append(free, key)
		}
	}
	slices.SortFunc(free, func(a, b uint64) int { return cmp.Compare(q.Waiting[a].From, q.Waiting[b].From) })
	for _, key := range free {
		for leased := false; !leased; {
			message, ok := m.nextOfKey(queue, key)
			if !ok || message != nil && !o.fits(message) {
				return false
			}
			if message == nil {
				break
			}
			if w := q.Waiting[key]; w.Count == 1 {
				delete(q.Waiting, key)
			} else {
				q.Waiting[key] = Wait{From: message.Offset + 1, Count: w.Count - 1}
			}
			if leased = message.Matches(m.Group.Filter); leased {
				m.lease(o, queue, Span{From: message.Offset, To: message.Offset + 1, Key: key}, message)
				m.nextOfKey(queue, key) // so that the committed offset is exact
			} else {
				m.Finished++
				m.Dirty = true
			}
		}
	}
	return o.room > 0
}

// nextOfKey finds a key's first waiting message, or nil if it has none. It is not ok if the log cut the search short.
func (m *Machine) nextOfKey(queue int, key uint64) (message *mq.Message, ok bool) {
	q := &m.Queues[queue]
	w, waiting := q.Waiting[key]
	if !waiting {
		return nil, true
	}
	for w.From < q.Next {
		run := m.Log.Read(queue, w.From)
		if len(run) == 0 {
			return nil, false
		}
		run = run[:min(int64(len(run)), q.Next-w.From)]
		i := slices.IndexFunc(run, func(m *mq.Message) bool { return m.OrderHash() == key })
		if i == 0 {
			return run[0], true
		}
		if i < 0 {
			i = len(run)
		}
		w.From += int64(i)
		q.Waiting[key], m.Dirty = w, true
	}
	m.Expired += w.Count // only retention makes the search come up short
	m.Dirty = true
	delete(q.Waiting, key)
	return nil, true
}

// takeFresh moves the cursor on, leasing what the filter accepts and no key holds up. It reports false if the log
// cut it short.
func (m *Machine) takeFresh(o *order, queue int) bool {
	q := &m.Queues[queue]
	for o.room > 0 && q.Next < m.Bounds.Heads[queue] {
		run := m.Log.Read(queue, q.Next)
		if len(run) == 0 {
			return false
		}
		for _, message := range run {
			if o.room == 0 || !m.pass(o, queue, message) {
				return true
			}
			q.Next++
			m.Dirty = true
		}
	}
	return true
}

// pass deals with the message at the cursor, and reports whether the cursor may move past it.
func (m *Machine) pass(o *order, queue int, message *mq.Message) bool {
	q := &m.Queues[queue]
	var key uint64
	if m.Group.Mode == mq.ModeOrdered {
		key = message.OrderHash()
	}
	_, busy := q.busy[key]
	switch w, waiting := q.Waiting[key]; {
	case waiting: // filtered when its turn comes, so that Count holds if the filter changes
		q.Waiting[key] = Wait{From: w.From, Count: w.Count + 1}
	case !message.Matches(m.Group.Filter):
		m.Finished++
	case busy:
		if q.Full() {
			return false
		}
		if q.Waiting == nil {
			q.Waiting = map[uint64]Wait{}
		}
		q.Waiting[key] = Wait{From: message.Offset, Count: 1}
	case len(q.Spans) < MaxSpans && o.fits(message):
		m.lease(o, queue, Span{From: message.Offset, To: message.Offset + 1, Key: key}, message)
	default:
		return false
	}
	return true
}

func (m *Machine) messageOf(queue int, s Span) *mq.Message {
	if s.Letter != 0 {
		return m.Log.Letters([]int64{s.Letter})[s.Letter]
	}
	if run := m.Log.Read(queue, s.From); len(run) > 0 {
		return run[0]
	}
	return nil
}

// lease hands out one message, which is not in the state.
func (m *Machine) lease(o *order, queue int, s Span, message *mq.Message) {
	q := &m.Queues[queue]
	if m.Group.ByOffset() {
		if q.Holder != o.Consumer {
			q.Holder, q.Delivered = o.Consumer, 0
			q.renewEpoch(m.next())
		} else if q.Era != m.Bounds.Era {
			q.Epoch, q.PriorEpoch, q.PriorDelivered = m.next(), q.Epoch, q.Delivered
		}
		q.Era = m.Bounds.Era
		if s.Letter == 0 {
			q.Delivered = max(q.Delivered, s.To)
		}
	}
	s.void()
	lease := o.Lease.Milliseconds()
	s.Token = m.next()
	s.SpanState = SpanState{Phase: Leased, Failures: s.Failures, Until: m.now + lease + 1, Lease: lease, Stream: o.Stream, Consumer: o.Consumer}
	q.put(s)
	o.add(m.delivery(queue, s, message))
}

func (m *Machine) delivery(queue int, s Span, message *mq.Message) Delivery {
	d := Delivery{Message: message, Token: s.Token, Attempt: s.Failures + 1, Redriven: s.Letter != 0}
	if m.Group.ByOffset() {
		if d.Epoch = m.Queues[queue].Epoch; d.Redriven {
			d.Epoch = s.Token
		}
	}
	return d
}
