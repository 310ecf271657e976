package group

import "github.com/halfpast/halfpast/internal/mq"

// Stall is a stream that has let leases run out. Its consumer is most likely stuck on one message, with the others
// unread. Copies would queue up behind those, and would run out in their turn while the consumer worked on stale
// deliveries, so that it never caught up. So the messages go on taking up the stream's max_in_flight, and are ready
// only for other consumers. The stall ends when the consumer settles the last of them, even with a stale receipt, or
// anything that was sent later.
//
// The consumer may instead have dropped the messages, and be waiting for them to come again. So a stream that stays
// silent is probed now and then, with one of them and one other message.
type Stall struct {
	Unsettled   int64 // deliveries whose leases ran out
	First, Last int64 // the lowest and the highest of their tokens
	ProbeAt     int64
	Lease       int64
}

const (
	firstProbeLeases = 4 // how long a stalled stream must be silent before it is probed, in leases
	laterProbeLeases = 8 // and between probes
	probeMessages    = 2
)

// Stalled reports whether a stream may be refused messages that another consumer would be given.
func (m *Machine) Stalled(stream int64) bool {
	_, stalled := m.Stalls[stream]
	return stalled
}

// noteLapse counts a span whose lease has run out against its stream, unless the consumer has moved on past it.
func (m *Machine) noteLapse(s *Span) {
	if s.Stream == 0 || s.Place == Passed {
		return
	}
	stall, stalled := m.Stalls[s.Stream]
	if !stalled {
		stall = Stall{First: s.Token, ProbeAt: s.Until + firstProbeLeases*s.Lease, Lease: s.Lease}
		m.newStalls = append(m.newStalls, s.Stream)
	}
	stall.Unsettled += s.size()
	stall.First = min(stall.First, s.Token)
	stall.Last = max(stall.Last, s.Token+s.size()-1)
	set(&m.Stalls, s.Stream, stall)
}

// reviewStalls runs once all the leases that are due have ended.
func (m *Machine) reviewStalls() {
	for _, stream := range m.newStalls {
		// A message that was alone on its stream has none behind it to harm, so it may come again at once.
		if stall := m.Stalls[stream]; stall.Unsettled == 1 && m.inFlight(stream) == 0 {
			stall.ProbeAt -= firstProbeLeases * stall.Lease
			m.Stalls[stream] = stall
		}
	}
	for stream, stall := range m.Stalls {
		// A stream that has not come for its probe has closed, or has had nothing to be sent for long.
		if m.now > stall.ProbeAt+laterProbeLeases*stall.Lease {
			delete(m.Stalls, stream)
		}
	}
}

// noteStale takes stale receipts as signs that the consumers of stalled streams are working through what they were
// sent. Only a stall's last token is sure to be that stream's, so the others do no more than put off a probe.
func (m *Machine) noteStale(p *progress, stale []mq.Receipt) {
	for _, r := range stale {
		for stream, stall := range m.Stalls {
			if r.GroupID != m.Group.ID || r.Token < stall.First || r.Token > stall.Last {
				continue
			}
			m.putOffProbe(stream, firstProbeLeases)
			if r.Token == stall.Last {
				p.noteTokens(stream, r.Token, r.Token)
			}
		}
	}
}

// noteCommitted is progress.note for a commit. That names no delivery, so if the message was sent again as a probe,
// the consumer may have got only as far as its first copy.
func (m *Machine) noteCommitted(p *progress, queue int, s Span) {
	if stall, stalled := m.Stalls[s.Stream]; stalled && s.Place == Reached {
		s.Token = stall.First
	}
	p.note(queue, &s)
}

// uncount stops counting deliveries against a stalled stream's max_in_flight.
func (m *Machine) uncount(stream, deliveries int64) {
	stall := m.Stalls[stream]
	stall.Unsettled = max(stall.Unsettled-deliveries, 0)
	m.Stalls[stream] = stall
}

func (m *Machine) putOffProbe(stream, leases int64) {
	stall := m.Stalls[stream]
	stall.ProbeAt = m.now + leases*stall.Lease
	m.Stalls[stream] = stall
	m.Dirty = true
}

func (m *Machine) inFlight(stream int64) (n int) {
	for i := range m.Queues {
		n += int(m.Queues[i].inFlight[stream])
	}
	return n
}

// Room returns how many messages a request could take.
func (m *Machine) Room(r Request) int {
	switch {
	case !m.Serves(&r):
		return 0
	case r.Push:
		return min(r.Max, m.pushRoom())
	case r.Stream == 0:
		return r.Max
	}
	free := r.Max - m.inFlight(r.Stream)
	stall, stalled := m.Stalls[r.Stream]
	if !stalled {
		return free
	}
	room := max(free-int(stall.Unsettled), 0)
	if m.now >= stall.ProbeAt {
		room += probeMessages
	}
	return min(room, free)
}

// beginProbe lets an order take again the message that its stalled stream's consumer is thought to be stuck on.
func (m *Machine) beginProbe(o *order) {
	o.probing = true
	var reached, behind lineFront
	for queue := range m.Queues {
		m.Queues[queue].each(pagesOfLine(o.Stream), func(s *Span) {
			switch {
			case s.Stream != o.Stream:
			case s.Place == Reached:
				reached.consider(queue, s)
			case s.Place == Behind:
				behind.consider(queue, s)
			}
		})
	}
	if reached.token == 0 { // that one is gone, so the next takes its place
		m.markReached(behind)
		reached = behind
	}
	if reached.token != 0 {
		m.Turn = reached.queue
	}
}

// repeatsStalled reports whether giving a span to an order would send a stalled stream what it may still have.
func (o *order) repeatsStalled(s *Span) bool {
	return o.stalled && s.Stream == o.Stream && s.Place != Passed
}

// refuses reports whether a deliverable span must be left for another consumer.
func (o *order) refuses(s *Span) bool {
	if o.passesOver != nil {
		return o.passesOver(s)
	}
	if o.repeatsStalled(s) {
		return !o.probing || s.Place == Behind
	}
	// Nor does a stalled stream take over what another has let run out, or two would pass that back and forth.
	return o.stalled && !o.probing && s.Token != 0 && s.Stream != o.Stream
}
