package history

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/halfpast/halfpast/internal/api"
)

// leaseSlack is by how much a lease may seem short. A node follows the database's clock
// over its link, so it runs ahead of the others by as much as that link is slow.
const leaseSlack = 250 * time.Millisecond

// subscription is a group, or one consumer of a broadcast group: each gets every message.
// Its maps are by label, and its lists in order of Start.
type subscription struct {
	*checker
	Group
	receives    []*Op
	deliveries  map[string][]sighting
	settles     map[string][]sighting
	returns     map[string][]sighting
	firstUnsure map[string]time.Time // by consumer: the first receive whose reply was lost
}

func (c *checker) checkGroup(g Group) {
	consumers := []string{""}
	if g.Mode == api.GroupModeBroadcast {
		consumers = g.Consumers
	}
	before := len(c.found)
	for _, consumer := range consumers {
		s := c.subscribe(g, consumer)
		s.checkSettling()
		s.checkDeliveryOrder()
		if g.Mode != api.GroupModeBroadcast {
			s.checkHolders()
		}
	}
	for i := before; i < len(c.found); i++ {
		c.found[i].Group = g.Name
	}
}

func (c *checker) subscribe(g Group, consumer string) *subscription {
	s := &subscription{
		checker: c, Group: g, firstUnsure: map[string]time.Time{},
		deliveries: map[string][]sighting{}, settles: map[string][]sighting{}, returns: map[string][]sighting{},
	}
	lists := map[Kind]map[string][]sighting{Receive: s.deliveries, Ack: s.settles, Advance: s.settles, Return: s.returns}
	for _, op := range c.ops {
		if op.Group != g.Name || consumer != "" && op.Client != consumer {
			continue
		}
		if op.Kind == Receive && op.Outcome == OK {
			s.receives = append(s.receives, op)
		}
		if _, noted := s.firstUnsure[op.Client]; !noted && op.Kind == Receive && op.Outcome == Unknown {
			s.firstUnsure[op.Client] = op.Start
		}
		for i, m := range op.Messages {
			lists[op.Kind][m.Label] = append(lists[op.Kind][m.Label], sighting{op, &op.Messages[i]})
		}
	}
	return s
}

// checkSettling checks that each message was settled, once, and never came again afterwards.
func (s *subscription) checkSettling() {
	for _, m := range s.audit.Messages {
		about, deliveries, settles := []string{m.Label}, s.deliveries[m.Label], s.settles[m.Label]
		acks := 0 // a commit of offsets may be repeated, and an ack may not
		for _, settle := range settles {
			if settle.op.Kind == Ack && settle.effective() {
				acks++
			}
		}
		switch {
		case len(deliveries) == 0:
			s.report(Unsettled, about, "it was never delivered")
		case !slices.ContainsFunc(settles, sighting.possible):
			s.report(Unsettled, about, "it was delivered, and nobody settled it")
		case acks > 1:
			s.report(Duplicated, about, "%d acks settled it", acks)
		case deliveries[len(deliveries)-1].op.Start.After(firstEnd(settles)):
			s.report(Duplicated, about, "it was delivered after it was settled")
		}
	}
}

// lane names the messages that a message must keep its order with, if any.
func (s *subscription) lane(m *Message) string {
	switch {
	case s.Mode == api.GroupModeCluster || s.Mode == api.GroupModeBroadcast:
		return fmt.Sprint("queue ", m.Place.Queue)
	case s.Mode == api.GroupModeOrdered && m.Key != "":
		return "key " + m.Key
	default:
		return ""
	}
}

// checkDeliveryOrder checks that each delivery's predecessor may have been settled, or came just before it.
func (s *subscription) checkDeliveryOrder() {
	predecessors, last := map[string]string{}, map[string]string{}
	for _, queue := range slices.Sorted(maps.Keys(s.queues)) {
		for _, m := range s.queues[queue] {
			if lane := s.lane(m); lane != "" {
				predecessors[m.Label], last[lane] = last[lane], m.Label
			}
		}
	}
	for _, op := range s.receives {
		inReply := map[string]bool{}
		for _, m := range op.Messages {
			if before := predecessors[m.Label]; before != "" && !inReply[before] && firstStart(s.settles[before]).After(op.End) {
				s.report(Reordered, []string{before, m.Label}, "%s got the second while the first was unsettled", op.Client)
			}
			inReply[m.Label] = true
		}
	}
}

// hold is a claim on a queue, key or message. It began during its receive, and cannot have ended before until.
type hold struct {
	sighting
	until time.Time
}

// checkHolders looks for two holds of which neither can have come first.
func (s *subscription) checkHolders() {
	holds := s.holds()
	for _, thing := range slices.Sorted(maps.Keys(holds)) {
		list := holds[thing]
		slices.SortStableFunc(list, func(a, b hold) int { return a.op.End.Compare(b.op.End) })
		for i, a := range list {
			for _, b := range list[i+1:] {
				if !b.op.End.Before(a.until) {
					break
				}
				repeat := s.Mode == api.GroupModeCluster && a.op.Client == b.op.Client
				if !repeat && a.op.End.Before(b.until) {
					s.report(TwoHolders, []string{a.Label, b.Label}, "%s and %s both held %s", a.op.Client, b.op.Client, thing)
				}
			}
		}
		if s.Mode == api.GroupModeCluster {
			s.checkEpochs(thing, list)
		}
	}
}

// checkEpochs checks that a change of holder renews the epoch, which is what fences off the old one.
func (s *subscription) checkEpochs(queue string, holds []hold) {
	first := map[int64]hold{}
	for _, h := range holds {
		if other, used := first[h.Epoch]; !used {
			first[h.Epoch] = h
		} else if h.Epoch != 0 && other.op.Client != h.op.Client {
			s.report(TwoHolders, []string{other.Label, h.Label}, "%s and %s held %s in one epoch", other.op.Client, h.op.Client, queue)
		}
	}
}

func (s *subscription) holds() map[string][]hold {
	holds := map[string][]hold{}
	for _, op := range s.receives {
		for i := range op.Messages {
			m := sighting{op, &op.Messages[i]}
			thing := s.lane(m.Message)
			if thing == "" {
				thing = "message " + m.Label
			}
			list, until := holds[thing], s.heldUntil(m)
			if n := len(list); s.Mode == api.GroupModeCluster && n > 0 && list[n-1].op == op {
				list[n-1].until = earlier(list[n-1].until, until) // whatever befalls one message may end the queue's hold
			} else {
				holds[thing] = append(list, hold{m, until})
			}
		}
	}
	return holds
}

// heldUntil is the earliest time at which a delivery can have left its consumer's hands.
func (s *subscription) heldUntil(d sighting) time.Time {
	leased := d.op.Start
	if s.Mode == api.GroupModeCluster {
		// This may be a repeat, which runs on the lease of an earlier receive, perhaps one whose reply was lost.
		if unsure, ok := s.firstUnsure[d.op.Client]; ok {
			leased = earlier(leased, unsure)
		}
		for _, other := range s.deliveries[d.Label] {
			if other.op.Client == d.op.Client {
				leased = earlier(leased, other.op.Start)
			}
		}
	}
	until := later(leased, d.StoredAt).Add(s.Lease - leaseSlack)
	for _, end := range slices.Concat(s.settles[d.Label], s.returns[d.Label]) {
		if over := end.op.Outcome == OK && end.op.End.Before(d.op.Start); end.possible() && !over {
			until = earlier(until, end.op.Start)
		}
	}
	return later(until, d.op.Start)
}
