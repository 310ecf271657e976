package dispatch

import (
	"math"
	"time"

	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/group"
)

// maxDemand bounds how many messages a step loads for, however many consumers wait.
const maxDemand = 1000

// amount is a number of messages and their size.
type amount struct{ messages, bytes int }

func sizeOf(deliveries []group.Delivery) (bytes int) {
	for i := range deliveries {
		bytes += deliveries[i].Size()
	}
	return bytes
}

// demand returns about what the waiters that have nothing yet would take.
func (c *Core) demand() (total amount) {
	for e := c.waiters.Front(); e != nil && total.messages < maxDemand; e = e.Next() {
		if r := e.Value.(*Request); len(r.Deliveries) == 0 {
			total.messages += r.Receive.Max
			total.bytes += r.Receive.MaxBytes
		}
	}
	total.messages = max(total.messages, 1)
	return total
}

// serve gives what is ready to the waiters, longest waiting first. When one needs messages that are not in memory, it
// returns the call that reads them, and later goes on with that waiter.
//
// Why a message cannot go out yet (a pause, a backoff, a key that is busy, flow control) is for group.Machine to know,
// as it must hold across nodes: its Receive gives less, and its Wake says when time will change that.
func (c *Core) serve(now time.Time) Call {
	s := c.step
	m := s.machine
	byOffset := m.Group.ByOffset()
	backlog := m.Lag() > 0
	for ; s.next != nil && (backlog || byOffset); s.next = s.next.Next() {
		r := s.next.Value.(*Request)
		if r.Receive.Stream != 0 && m.Replaced(r.Receive.Consumer, r.Receive.Stream) {
			r.Replaced = true
			s.served = append(s.served, r)
			continue
		}
		if !backlog || r.gone || m.Room(*r.Receive) <= 0 {
			continue
		}
		if call := c.fill(r, now); call != nil {
			return call
		}
		if len(r.Deliveries) == 0 && !byOffset && !m.Stalled(r.Receive.Stream) {
			break // what one waiter could not get, none can
		}
	}
	return nil
}

// fill leases to a waiter what is in memory, and returns the call that reads what else it could take, if any.
func (c *Core) fill(r *Request, now time.Time) Call {
	s := c.step
	had := len(r.Deliveries)
	if had == 0 && c.hasFavourite() {
		s.machine.Turn = c.favourite.queue
	}
	turn := s.machine.Turn
	s.log.miss = miss{}
	if s.machine.Group.ByOffset() {
		receiveAgain(s.machine, r)
	} else {
		receiveMore(s.machine, r)
	}
	if had == 0 && len(r.Deliveries) > 0 {
		s.served = append(s.served, r)
	}
	if n := len(r.Deliveries); n > had && c.hasFavourite() {
		c.favourite.follow(r.Deliveries[n-1].Queue, now)
	}
	if !s.log.miss.happened {
		return nil
	}
	room := roomOf(s.machine, r)
	switch {
	case room.messages <= 0:
		return nil
	case s.log.spent():
		s.cut = true
		return nil
	}
	s.machine.Turn = turn // so that it goes on in the queue that it had come to
	return c.readMissing(room, now)
}

// roomOf returns what more a waiter would be worth a read for.
func roomOf(m *group.Machine, r *Request) amount {
	n := len(r.Deliveries)
	if n == 0 {
		return amount{m.Room(*r.Receive), r.Receive.MaxBytes}
	}
	if r.Receive.Stream != 0 {
		return amount{} // a stream sends what it has, and comes back
	}
	// The next message is most likely as large as the last, and one that does not fit would be read for nothing.
	bytes := r.Receive.MaxBytes - sizeOf(r.Deliveries)
	if bytes < r.Deliveries[n-1].Size() {
		return amount{}
	}
	return amount{r.Receive.Max - n, bytes}
}

// receiveMore adds to a waiter's deliveries in a shared or ordered group.
func receiveMore(m *group.Machine, r *Request) {
	if len(r.Deliveries) == 0 {
		r.Deliveries = m.Receive(*r.Receive)
		return
	}
	rest := *r.Receive
	rest.Batch = r.Deliveries[0].Batch
	rest.Max -= len(r.Deliveries)
	rest.MaxBytes -= sizeOf(r.Deliveries)
	more := m.Receive(rest)
	// A receive takes its first message whatever the size, but this one is not the first of its reply.
	if len(more) == 1 && more[0].Size() > rest.MaxBytes {
		m.Release([]mq.Receipt{{GroupID: m.Group.ID, Queue: more[0].Queue, Offset: more[0].Offset, Token: more[0].Token}})
		return
	}
	r.Deliveries = append(r.Deliveries, more...)
}

// receiveAgain adds to a waiter's deliveries in an offset mode. There a receive starts by repeating all that its
// consumer holds, so the new deliveries take the place of the old.
func receiveAgain(m *group.Machine, r *Request) {
	again := *r.Receive
	again.Counted = len(r.Deliveries)
	all := m.Receive(again)
	if len(all) <= len(r.Deliveries) {
		return
	}
	// What this very step leased has not reached the consumer, so it is no repeat. Tokens count up.
	firstNew := int64(math.MaxInt64)
	for _, earlier := range r.Deliveries {
		if !earlier.Repeat {
			firstNew = min(firstNew, earlier.Token)
		}
	}
	for i := range all {
		all[i].Repeat = all[i].Repeat && all[i].Token < firstNew
	}
	r.Deliveries = all
}
