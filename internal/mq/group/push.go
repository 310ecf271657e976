package group

import (
	"cmp"
	"math"
	"time"
)

// This file is what a push group may send, given its endpoint's health. A pusher's request is like a poll's, but its
// messages are sent side by side, so they are in no line.

// maxProbeChoice is how many of the retries that are due a probe is chosen from.
const maxProbeChoice = 1000

// Serves reports whether the group is of the kind that a request is for: push or pull.
func (m *Machine) Serves(r *Request) bool { return r.Push == (m.Group.Push != nil) }

// pushRoom returns how many pushes the endpoint's health allows now.
func (m *Machine) pushRoom() int {
	switch e := &m.Endpoint; {
	case e.Gone || m.now < m.pushesWaitUntil():
		return 0
	case e.failing() && m.leaseRoom() < m.Group.MaxInFlight:
		return 0 // something is in flight
	case e.failing() || e.Yields:
		return 1
	}
	return math.MaxInt
}

// pushesWaitUntil returns the end of the wait that the endpoint's health calls for. It is past, or 0, if there is none.
func (m *Machine) pushesWaitUntil() int64 {
	if m.Group.Push == nil {
		return 0
	}
	e := &m.Endpoint
	return max(e.ThrottledUntil, e.HeadStartUntil, e.ProbeAt)
}

// choosesOne reports whether the next push goes alone, and is chosen from all that is ready.
func (m *Machine) choosesOne() bool {
	return m.Group.Push != nil && (m.Endpoint.failing() || m.Endpoint.Yields)
}

// rank says which of the messages that are ready goes when only one may: the lowest. One never delivered has the zero rank.
type rank struct{ first, second int64 }

func (r rank) compare(other rank) int {
	return cmp.Or(cmp.Compare(r.first, other.first), cmp.Compare(r.second, other.second))
}

// rankOf makes a probe the least-tried message, and has the one whose 429 is oldest go first after another. A span that
// is ready keeps in Until when it got its 429, or when its backoff or lease ended.
func (m *Machine) rankOf(s *Span) rank {
	tries := int64(s.Failures)
	if s.Phase == Lapsed {
		tries++
	}
	if m.Endpoint.Yields {
		return rank{s.Until, tries}
	}
	return rank{tries, s.Until}
}

// receiveOne leases the message of the lowest rank, as a probe or as the first after a 429.
func (m *Machine) receiveOne(o *order) {
	var wanted rank
	o.passesOver = func(s *Span) bool { return m.rankOf(s) != wanted }
	m.receiveMessages(o)
	for len(o.out) == 0 {
		next, found := m.rankAfter(wanted)
		finished := m.Finished
		if !found {
			return
		}
		wanted = next
		m.receiveMessages(o)
		if len(o.out) == 0 && m.Finished == finished {
			return // it is yet to be read, or there is no room; if it was finished instead, the next may go
		}
	}
	e := &m.Endpoint
	if e.Yields {
		e.Yields = false
		e.HeadStartUntil = m.now + headStart
	}
	e.ProbeGap = min(2*e.ProbeGap, lastProbeGap)
}

// rankAfter returns the lowest rank above a given one among the spans that are ready.
func (m *Machine) rankAfter(last rank) (lowest rank, found bool) {
	for queue := range m.Queues {
		m.Queues[queue].each(pagesWith(deliverablePhases), func(s *Span) {
			r := m.rankOf(s)
			if s.deliverable() && r.compare(last) > 0 && (!found || r.compare(lowest) < 0) {
				lowest = r
				found = true
			}
		})
	}
	return lowest, found
}

// NextPush returns when a push group next needs a node to work on it: now if it could send something, or else when time
// alone changes it. It is not ok if only a new message or an operator can make work.
func (m *Machine) NextPush() (time.Time, bool) {
	if m.Group.Paused || m.Endpoint.Gone || m.Lag() == 0 {
		return time.Time{}, false
	}
	if m.anyReady() && m.pushRoom() > 0 && m.leaseRoom() > 0 && m.rateAllowsAt() == 0 {
		return time.UnixMilli(m.now), true
	}
	return m.Wake(true)
}

// anyReady reports whether a receive with room would find a message, or at least move a cursor.
func (m *Machine) anyReady() bool {
	for i := range m.Queues {
		q := &m.Queues[i]
		again := q.spans.messagesIn(deliverablePhases) + q.redriven.messagesIn(deliverablePhases)
		if again > 0 || len(q.free) > 0 || q.Next < m.Bounds.Heads[i] {
			return true
		}
	}
	return m.RetryDue != 0 && m.RetryDue <= m.now
}
