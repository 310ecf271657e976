package group

import (
	"math"
	"time"
)

// This file is flow control: the group's max_in_flight and rate. Each only shrinks what a receive may take. Both go by
// the stored state alone, so they hold over all nodes.

const (
	// wholeBurst is a Meter's unit. It is fine enough for any real rate, and exact as a float64.
	wholeBurst = 1e15
	// clockPatience is how long a meter waits for a clock that is behind it. Until then it may be only this node's
	// clock that is behind, and following that back would let the next node count the same time again.
	clockPatience = int64(2 * time.Second)
)

// Meter is a token bucket that holds one burst, which is max(1, rate) deliveries. It counts in parts of a burst, not in
// deliveries, so that changing the rate neither refills it nor leaves a debt. Times are Unix nanoseconds, as rounding
// them would let a delivery come early.
type Meter struct {
	Spent    int64 // how much of the burst was used up at At, out of wholeBurst
	At       int64
	BehindAt int64 // when a clock was first seen far behind At; 0 if none has been since
}

// deliveryCost returns how much of a burst one delivery takes.
func deliveryCost(rate float64) int64 { return max(int64(wholeBurst/max(rate, 1)), 1) }

// refillPerNano returns how much of a burst comes back in a nanosecond.
func refillPerNano(rate float64) float64 { return wholeBurst / float64(time.Second) * min(rate, 1) }

func (b *Meter) spentAt(now int64, rate float64) int64 {
	refill := float64(max(now-b.At, 0)) * refillPerNano(rate)
	return b.Spent - int64(min(refill, float64(b.Spent)))
}

func (b *Meter) allowance(now int64, rate float64) int {
	return int(min((wholeBurst-b.spentAt(now, rate))/deliveryCost(rate), math.MaxInt32))
}

func (b *Meter) spend(deliveries int, now int64, rate float64) {
	b.Spent = b.spentAt(now, rate) + int64(deliveries)*deliveryCost(rate)
	if now >= b.At {
		b.At = now
		b.BehindAt = 0
	}
}

// followClock moves the meter back to a clock that has stayed far behind it, so that setting the clock back by an hour
// does not stop the group for an hour. It reports whether it changed anything.
func (b *Meter) followClock(now int64) (changed bool) {
	switch {
	case b.At-now <= clockPatience:
		return false
	case b.BehindAt == 0 || b.BehindAt-now > clockPatience:
		b.BehindAt = now
	case now-b.BehindAt >= clockPatience:
		b.At = now
		b.BehindAt = 0
	default:
		return false
	}
	return true
}

// nextChange returns when a meter that allows nothing now is next worth asking.
func (b *Meter) nextChange(now int64, rate float64) int64 {
	short := b.Spent + deliveryCost(rate) - wholeBurst
	refilled := b.At + int64(math.Ceil(float64(short)/refillPerNano(rate)))
	if b.At-now > clockPatience && b.BehindAt != 0 {
		return min(refilled, b.BehindAt+clockPatience)
	}
	return refilled
}

// limitByRate shrinks an order to what the rate allows now.
func (m *Machine) limitByRate(o *order) {
	if m.Group.Rate == 0 {
		return
	}
	if m.Meter.followClock(m.nanos) {
		m.Dirty = true
	}
	o.room = min(o.room, o.Counted+m.Meter.allowance(m.nanos, m.Group.Rate))
}

// countAgainstRate charges an order's deliveries to the rate. Repeats count too, as a consumer works on those as well.
func (m *Machine) countAgainstRate(o *order) {
	if m.Group.Rate == 0 || len(o.out) <= o.Counted {
		return
	}
	m.Meter.spend(len(o.out)-o.Counted, m.nanos, m.Group.Rate)
	m.Dirty = true
}

// rateAllowsAt returns the millisecond at which the rate may next allow a delivery, or 0 if it holds nothing back.
func (m *Machine) rateAllowsAt() int64 {
	rate := m.Group.Rate
	if rate == 0 || m.Group.Paused || m.Lag() == 0 || m.Meter.allowance(m.nanos, rate) > 0 {
		return 0
	}
	const milli = int64(time.Millisecond)
	return max((m.Meter.nextChange(m.nanos, rate)+milli-1)/milli, m.now+1)
}

// leaseRoom returns how many more messages max_in_flight lets the group lease.
func (m *Machine) leaseRoom() int {
	if m.Group.MaxInFlight == 0 {
		return math.MaxInt
	}
	room := int64(m.Group.MaxInFlight)
	for i := range m.Queues {
		room -= m.Queues[i].spans.messages[Leased] + m.Queues[i].redriven.messages[Leased]
	}
	return int(max(room, 0))
}

// mayRenew reports whether a span may be given more time. One whose lease has run out has given up its place under
// max_in_flight, and other deliveries may have taken that.
func (m *Machine) mayRenew(s *Span) bool {
	return s.Phase == Leased || s.size() <= int64(m.leaseRoom())
}
