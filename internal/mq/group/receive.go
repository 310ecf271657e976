package group

import (
	"cmp"
	"maps"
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
	Stream   int64         // above 0 for a stream
	Batch    int64         // to add to a poll's deliveries, their Batch
	Push     bool          // it is a pusher's, and not a consumer's
	Counted  int           // deliveries that this step has already given the poll, and that will be repeated to it
}

// Delivery is a message that is leased to a consumer.
type Delivery struct {
	*mq.Message
	Token    int64
	Attempt  int
	Epoch    int64 // in offset modes
	Batch    int64 // the same for all of one poll, in the other modes
	Redriven bool
	Repeat   bool // it was already leased to this consumer
}

// order is a request being filled.
type order struct {
	Request
	room, bytes int
	out         []Delivery

	queued  bool // the stream has deliveries from before that are not settled
	stalled bool
	probing bool // the stalled stream may be sent one of its messages again

	passesOver func(*Span) bool // nil unless only some of what was delivered before will do
}

// fits reports whether there is room for a message. Once one does not fit none does, or order would break.
func (o *order) fits(message *mq.Message) bool {
	if len(o.out) > 0 && o.bytes+message.Size() > o.MaxBytes {
		o.room = 0
	}
	return o.room > 0
}

func (o *order) add(d Delivery) {
	o.out = append(o.out, d)
	o.bytes += d.Size()
	o.room--
}

// Receive leases what is ready for a consumer.
func (m *Machine) Receive(r Request) []Delivery {
	o := &order{Request: r, room: m.Room(r), stalled: m.Stalled(r.Stream)}
	if m.Group.Paused || m.Absent || o.room <= 0 {
		return nil
	}
	o.Lease = cmp.Or(o.Lease, m.Group.Lease)
	if r.Push {
		o.Lease = m.Group.Push.Lease()
	}
	o.queued = o.stalled || o.room < r.Max
	m.limitByRate(o)
	if o.room == 0 {
		return nil
	}
	probe := o.stalled && m.now >= m.Stalls[r.Stream].ProbeAt
	if probe {
		m.beginProbe(o)
	}
	switch {
	case m.Group.ByOffset():
		m.receiveQueues(o)
	case m.choosesOne():
		m.receiveOne(o)
	default:
		m.receiveMessages(o)
	}
	if len(o.out) == 0 {
		return nil
	}
	m.countAgainstRate(o)
	m.Turn = (o.out[len(o.out)-1].Queue + 1) % len(m.Queues)
	if probe {
		m.putOffProbe(r.Stream, laterProbeLeases)
	}
	return o.out
}

// turns returns the queues in the order in which to take from them.
func (m *Machine) turns() []int {
	n := len(m.Queues)
	queues := make([]int, n)
	for i := range queues {
		if m.Group.Topic.Priority {
			queues[i] = n - 1 - i
		} else {
			queues[i] = (m.Turn + i) % n
		}
	}
	return queues
}

// receiveMessages fills an order in a shared or ordered group.
func (m *Machine) receiveMessages(o *order) {
	o.room = min(o.room, m.leaseRoom())
	if o.room == 0 {
		return
	}
	for _, queue := range m.turns() {
		if !m.receiveAny(o, queue) && m.Group.Topic.Priority {
			return // a lower level must not overtake what the log has yet to give
		}
	}
}

// receiveAny takes from one queue of a shared or ordered group. It reports whether it looked at all of the queue.
func (m *Machine) receiveAny(o *order, queue int) bool {
	first := len(o.out)
	m.takeRedriven(o, queue, o.room)
	whole := m.takeReady(o, queue) && m.takeWaiting(o, queue) && m.takeFresh(o, queue)
	slices.SortStableFunc(o.out[first:], func(a, b Delivery) int { return cmp.Compare(a.Offset, b.Offset) })
	return whole
}

func (m *Machine) takeRedriven(o *order, queue, most int) {
	q := &m.Queues[queue]
	var wanted []spanID
	var letters []int64
	for _, s := range q.redriven.from(q.redriven.next(position{}, deliverablePhases)) {
		if len(wanted) >= most {
			break
		}
		if s.deliverable() && !o.refuses(s) {
			wanted = append(wanted, s.id())
			letters = append(letters, s.Letter)
		}
	}
	if len(wanted) == 0 {
		return
	}
	messages := m.Log.Letters(letters)
	for _, id := range wanted {
		message := messages[id.letter]
		at, _ := q.find(id)
		if message == nil || !o.fits(message) || o.refuses(q.redriven.at(at)) {
			return
		}
		m.lease(o, queue, q.remove(&q.redriven, at), message)
	}
}

// takeReady leases messages that were delivered before. It reports whether later messages may follow.
func (m *Machine) takeReady(o *order, queue int) bool {
	q := &m.Queues[queue]
	inOrder := m.Group.ByOffset()
	wanted := deliverablePhases
	if inOrder {
		wanted = unleasedPhases
	}
	for offset := int64(0); o.room > 0; {
		at := q.spans.next(q.spans.reaching(offset), wanted)
		s := q.spans.at(at)
		if s == nil {
			return true
		}
		if !s.deliverable() || o.refuses(s) {
			if inOrder {
				return false
			}
			offset = s.To
			continue
		}
		offset = s.From
		message := m.messageOf(queue, s)
		switch {
		case message == nil:
			return false
		case message.PastTTL(m.now):
			m.finishPastTTL(queue, q.cut(&q.spans, at, offset))
		case o.fits(message):
			m.lease(o, queue, q.cut(&q.spans, at, offset), message)
		default:
			return false
		}
	}
	return false
}

// takeWaiting leases the next message of each waiting key that is free. It reports whether later messages may follow.
func (m *Machine) takeWaiting(o *order, queue int) bool {
	q := &m.Queues[queue]
	if len(q.free) == 0 {
		return o.room > 0
	}
	oldestFirst := func(a, b uint64) int {
		return cmp.Or(cmp.Compare(q.Waiting[a].From, q.Waiting[b].From), cmp.Compare(a, b))
	}
	for _, key := range slices.SortedFunc(maps.Keys(q.free), oldestFirst) {
		if !m.takeOfKey(o, queue, key) {
			return false
		}
	}
	return o.room > 0
}

// takeOfKey leases the first waiting message of a key that the group wants. It reports whether later messages may
// follow.
func (m *Machine) takeOfKey(o *order, queue int, key uint64) bool {
	q := &m.Queues[queue]
	for {
		message, ok := m.nextOfKey(queue, key)
		if message == nil {
			return ok
		}
		if !o.fits(message) {
			return false
		}
		var rest Wait
		if w := q.Waiting[key]; w.Count > 1 {
			rest = Wait{From: message.Offset + 1, Count: w.Count - 1, Cut: w.Cut}
		}
		q.setWait(key, rest)
		if !m.finishUnwanted(message) {
			m.lease(o, queue, Span{From: message.Offset, To: message.Offset + 1, Key: key}, message)
			m.nextOfKey(queue, key) // so that the committed offset is exact
			return true
		}
	}
}

// finishUnwanted finishes a message that is about to be delivered for the first time, if the filter refuses it or it is
// past its ttl. It reports whether it did.
func (m *Machine) finishUnwanted(message *mq.Message) bool {
	if message.Matches(m.Group.Filter) {
		if !message.PastTTL(m.now) {
			return false
		}
		m.TTLExpired++
	}
	m.Finished++
	m.Dirty = true
	return true
}

// finishPastTTL finishes a message that is out of the state, in place of delivering it again.
func (m *Machine) finishPastTTL(queue int, s Span) {
	m.TTLExpired++
	m.finish(queue, &s)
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
		q.setWait(key, w)
		m.Dirty = true
	}
	m.Expired += w.Count // only retention makes the search come up short
	m.Dirty = true
	q.setWait(key, Wait{})
	return nil, true
}

// takeFresh moves the cursor on, leasing what the group wants and no key holds up. It reports false if the log
// cut it short.
func (m *Machine) takeFresh(o *order, queue int) bool {
	q := &m.Queues[queue]
	for o.room > 0 && q.Next < m.Bounds.Heads[queue] {
		run := m.Log.Read(queue, q.Next)
		if len(run) == 0 {
			return false
		}
		// What is past the head was stored after the step's instant, and its lease would have begun before it did.
		run = run[:min(int64(len(run)), m.Bounds.Heads[queue]-q.Next)]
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
	w, waiting := q.Waiting[key]
	if waiting { // it is filtered when its turn comes, so that Count holds if the filter changes
		w.Count++
		q.setWait(key, w)
		return true
	}
	if m.finishUnwanted(message) {
		return true
	}
	switch {
	case q.busy[key]:
		if q.Full() {
			return false
		}
		q.setWait(key, Wait{From: message.Offset, Count: 1})
	case q.spans.count < MaxSpans && o.fits(message):
		m.lease(o, queue, Span{From: message.Offset, To: message.Offset + 1, Key: key}, message)
	default:
		return false
	}
	return true
}

// messageOf returns the first message of a span, or nil if the log cut the step short.
func (m *Machine) messageOf(queue int, s *Span) *mq.Message {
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
	if m.Group.ByOffset() {
		m.hold(queue, o.Consumer, &s)
	}
	place := m.joinLine(o, &s)
	s.void()
	s.Token = m.next()
	if o.Batch == 0 && o.Stream == 0 && o.Max > 1 && !o.Push && !m.Group.ByOffset() {
		o.Batch = s.Token
	}
	lease := o.Lease.Milliseconds()
	s.SpanState = SpanState{
		Phase: Leased, Place: place, Excuses: s.Excuses, Spared: s.Spared, Failures: s.Failures,
		HasError: s.HasError, Outlived: s.Outlived,
		Until: m.now + lease + 1, Lease: lease, Stream: o.Stream, Batch: o.Batch, Consumer: o.Consumer,
	}
	m.Queues[queue].put(s)
	o.add(m.delivery(queue, &s, message))
}

func (m *Machine) delivery(queue int, s *Span, message *mq.Message) Delivery {
	d := Delivery{Message: message, Token: s.Token, Attempt: s.Failures + 1, Batch: s.Batch, Redriven: s.Letter != 0}
	switch {
	case !m.Group.ByOffset():
	case d.Redriven: // it is committed alone, so its epoch names it
		d.Epoch = s.Token
	default:
		d.Epoch = m.Queues[queue].Epoch
	}
	return d
}
