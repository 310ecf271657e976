package history

import (
	"maps"
	"slices"
	"time"
)

// checkPresence checks that the message is in the log if it must be, and not if it must not.
func (c *checker) checkPresence(s *story) {
	if len(s.placed) > 0 && !slices.ContainsFunc(s.sends, sighting.possible) {
		c.report(Phantom, s.about(), "it is at %v", *s.placed[0].Place)
	}
	promised := slices.ContainsFunc(s.sends, sighting.effective) && !s.sentBy(Schedule)
	if id := s.transaction(); id != "" {
		promised = c.transactions[id].committed && !c.transactions[id].rolledBack
	}
	switch {
	case s.audited || c.deleted(s):
	case firstEnd(s.placed).Before(c.audit.Start):
		c.report(Lost, s.about(), "it was at %v, and is not in the final log", *s.placed[0].Place)
	case promised && !slices.ContainsFunc(s.cancels, sighting.possible):
		c.report(Lost, s.about(), "it was acknowledged, and is not in the final log")
	}
}

func (c *checker) checkTimer(s *story) {
	if len(s.placed) > 0 && slices.ContainsFunc(s.cancels, sighting.effective) {
		c.report(CancelledRead, s.about(), "it is at %v", *s.placed[0].Place)
	}
	for _, m := range s.placed {
		at := m.op.End
		if !m.StoredAt.IsZero() {
			at = earlier(at, m.StoredAt)
		}
		if due := s.due().Truncate(time.Millisecond); at.Before(due) {
			c.report(Early, s.about(), "it was in the log %v before it was due", due.Sub(at))
			return
		}
	}
}

// checkPendingTimer checks that a cancel finds a timer that is acknowledged, not yet due and not cancelled before.
func (c *checker) checkPendingTimer(s *story) {
	for _, cancel := range s.cancels {
		pending := firstEnd(s.sends).Before(cancel.op.Start) && cancel.op.End.Before(s.due().Add(-clockSlack))
		if cancel.Stale && pending && firstStart(s.cancels).After(cancel.op.End) {
			c.report(TimerMissed, s.about(), "%s was told that there is no such timer", cancel.op.Client)
		}
	}
}

// checkPlaces checks that labels, ids and places go one to one in all replies, and that the log has no gaps.
func (c *checker) checkPlaces() {
	owners := map[Place]string{}
	for _, s := range c.stories {
		places, ids := map[Place]bool{}, map[string]bool{}
		for _, m := range slices.Concat(s.sends, s.placed) {
			if m.ID != "" {
				ids[m.ID] = true
			}
		}
		for _, m := range s.placed {
			if owner, taken := owners[*m.Place]; taken && owner != s.label && !places[*m.Place] {
				c.report(Collision, []string{owner, s.label}, "both were at %v", *m.Place)
			}
			owners[*m.Place], places[*m.Place] = s.label, true
		}
		if len(places) > 1 || len(ids) > 1 {
			c.report(Duplicated, s.about(), "it has %d places and %d ids", len(places), len(ids))
		}
	}
	for _, queue := range slices.Sorted(maps.Keys(c.queues)) {
		next := c.floor(queue)
		for _, m := range c.queues[queue] {
			if m.Place.Offset > next {
				c.report(Gap, []string{m.Label}, "the final log has nothing at %v", Place{queue, next})
			}
			next = max(next, m.Place.Offset+1)
		}
	}
}

// checkOrder checks that the log agrees with real time, with the order within a request, and with due times.
func (c *checker) checkOrder() {
	lastOfKey, lastTimerOfKey := map[string]*Message{}, map[string]*story{}
	for _, queue := range slices.Sorted(maps.Keys(c.queues)) {
		var youngest *story // of the messages so far, the one that was sent or fell due last
		for _, m := range c.queues[queue] {
			s := c.byLabel[m.Label]
			if !slices.ContainsFunc(s.sends, sighting.possible) {
				continue // a phantom
			}
			if youngest != nil && firstEnd(s.placed).Before(youngest.notBefore()) {
				c.report(Reordered, []string{youngest.label, s.label}, "the second was in the log before the first could be")
			}
			if youngest == nil || s.notBefore().After(youngest.notBefore()) {
				youngest = s
			}
			if m.Key == "" {
				continue
			}
			if last := lastOfKey[m.Key]; last != nil {
				c.checkNeighbours(last, m)
			}
			lastOfKey[m.Key] = m
			if s.transaction() == "" && !s.due().IsZero() {
				// A timer that was stored after its time may find later ones gone already. One from SQL is stored
				// only when it leaves the outbox, which no client sees.
				punctual := firstEnd(s.sends).Before(s.due()) && !s.sentBy(PublishSQL)
				if last := lastTimerOfKey[m.Key]; last != nil && s.due().Before(last.due()) && punctual {
					c.report(Reordered, []string{last.label, s.label}, "the second timer was due before the first")
				}
				lastTimerOfKey[m.Key] = s
			}
		}
	}
}

// notBefore is the earliest time at which the message can have entered the log.
func (s *story) notBefore() time.Time {
	return later(firstStart(s.sends), s.due().Truncate(time.Millisecond))
}

// checkNeighbours checks consecutive messages of one key.
func (c *checker) checkNeighbours(a, b *Message) {
	about := []string{a.Label, b.Label}
	if a.Place.Queue != b.Place.Queue {
		c.report(Reordered, about, "the key %s is in two queues", a.Key)
	}
	first, second := c.byLabel[a.Label].sends[0], c.byLabel[b.Label].sends[0]
	position := func(label string) int {
		return slices.IndexFunc(first.op.Messages, func(m Message) bool { return m.Label == label })
	}
	if first.op == second.op && first.Due.Equal(second.Due) && position(a.Label) > position(b.Label) {
		c.report(Reordered, about, "their request had them the other way round")
	}
}
