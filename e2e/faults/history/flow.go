package history

import (
	"slices"
	"time"
)

// checkRate checks each span from the start of one receive to the end of another. All the deliveries of the receives
// that lie within it were made within it.
func (s *subscription) checkRate() {
	if s.Rate == 0 {
		return
	}
	byEnd := slices.DeleteFunc(slices.Clone(s.receives), func(op *Op) bool { return len(op.Messages) == 0 })
	slices.SortStableFunc(byEnd, func(a, b *Op) int { return a.End.Compare(b.End) })
	for _, first := range byEnd {
		var count int
		for _, op := range byEnd {
			if op.Start.Before(first.Start) {
				continue
			}
			count += len(op.Messages)
			span := op.End.Sub(first.Start)
			if float64(count) > s.Rate*(span+clockSlack).Seconds()+max(s.Rate, 1) {
				s.report(OverRate, []string{first.Messages[0].Label, op.Messages[0].Label}, "%d were delivered in %v", count, span)
				return
			}
		}
	}
}

// checkMaxInFlight counts, at the end of each receive, the messages that cannot have left their consumers' hands.
func (s *subscription) checkMaxInFlight() {
	if s.MaxInFlight == 0 {
		return
	}
	var holds []hold
	for _, op := range s.receives {
		holds = append(holds, s.certainHolds(op)...)
	}
	for _, op := range s.receives {
		var held []string
		for _, h := range holds {
			if !h.op.End.After(op.End) && h.until.After(op.End) && !slices.Contains(held, h.Label) {
				held = append(held, h.Label)
			}
		}
		if len(held) > s.MaxInFlight {
			s.report(OverLimit, held, "%d were in flight at %s", len(held), op.End.UTC().Format(clock))
			return
		}
	}
}

// certainHolds returns a hold for each of a receive's messages. Where consumers take whole queues, whatever befalls one
// message may end the leases of its queue's others, and a burst of a stream does not show all of those.
func (s *subscription) certainHolds(op *Op) (holds []hold) {
	if s.byOffset() && op.Stream != 0 {
		return nil
	}
	for i := range op.Messages {
		m := sighting{op, &op.Messages[i]}
		holds = append(holds, hold{m, s.heldUntil(m)})
	}
	for i := range holds {
		for _, other := range holds {
			if s.byOffset() && other.Place.Queue == holds[i].Place.Queue {
				holds[i].until = earlier(holds[i].until, other.until)
			}
		}
	}
	return holds
}

// checkPutOff checks that a message which was released with a delay stays away for that long.
func (s *subscription) checkPutOff(m *Message) {
	for _, release := range s.returns[m.Label] {
		if !release.effective() || len(s.seeksOf(m)) > 0 {
			continue
		}
		due := release.op.Start.Add(release.op.Delay - clockSlack)
		early := func(d sighting) bool { return d.op.Start.After(release.op.End) && d.op.End.Before(due) }
		if slices.ContainsFunc(s.deliveries[m.Label], early) {
			s.report(DelayIgnored, []string{m.Label}, "it was released for %v, and came sooner", release.op.Delay)
		}
	}
}

// mayPassTTLAt is the earliest time at which a group can take a message to be past its ttl.
func mayPassTTLAt(m *Message) time.Time {
	if m.ExpiresAt.IsZero() {
		return never
	}
	return m.ExpiresAt.Add(-clockSlack)
}

// checkTTL checks that no lease begins past a message's ttl.
func (s *subscription) checkTTL(m *Message) {
	for _, d := range s.deliveries[m.Label] {
		if !m.ExpiresAt.IsZero() && !d.Redriven && s.mayBeLeasedAt(d).After(m.ExpiresAt.Add(clockSlack)) {
			s.report(PastTTL, []string{m.Label}, "it expired at %s", m.ExpiresAt.UTC().Format(clock))
			return
		}
	}
}

// checkTTLExpired holds a group's ttl_expired against the messages that it cannot have finished otherwise, and returns
// those that their ttl does not account for.
func (c *checker) checkTTLExpired(subscriptions []*subscription, unfinished []Anomaly) (unexcused []Anomaly) {
	final := subscriptions[0].final
	if final == nil {
		return unfinished
	}
	past := map[string]bool{}
	var most int64
	for _, m := range c.log() {
		past[m.Label] = mayPassTTLAt(m).Before(final.End)
		for _, s := range subscriptions {
			if past[m.Label] && !slices.ContainsFunc(s.settles[m.Label], sighting.acked) {
				most++
			}
		}
	}
	most += (final.Appended - int64(len(c.log()))) * int64(len(subscriptions)) // nothing is known of those
	unexcused = slices.DeleteFunc(slices.Clone(unfinished), func(a Anomaly) bool { return past[a.About[0]] })
	least := int64(len(unfinished) - len(unexcused))
	sought := len(subscriptions[0].seeks) > 0
	if final.TTLExpired < least || final.TTLExpired > max(most, 0) && !sought {
		c.report(TTLMiscounted, nil, "%d to %d were past their ttl, and ttl_expired is %d", least, most, final.TTLExpired)
	}
	return unexcused
}
