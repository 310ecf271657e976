package history

import (
	"fmt"
	"maps"
	"slices"
	"time"
)

// maxNamed is how many messages an anomaly about a count names.
const maxNamed = 10

// floor is the offset below which retention may have taken a queue's messages from the audit.
func (c *checker) floor(queue int) int64 {
	if c.Retention == 0 {
		return 0
	}
	return c.audit.Floors[queue]
}

// deleted reports whether retention explains why the audit lacks a message.
func (c *checker) deleted(s *story) bool {
	return len(s.placed) > 0 && s.placed[0].Place.Offset < c.floor(s.placed[0].Place.Queue)
}

// recallDeleted fills in the log below its floors from what other replies showed.
func (c *checker) recallDeleted() {
	for _, s := range c.stories {
		if s.audited || !c.deleted(s) {
			continue
		}
		m := &Message{Label: s.label, Key: s.placed[0].Key, Place: s.placed[0].Place}
		for _, seen := range s.placed {
			m.StoredAt = later(m.StoredAt, seen.StoredAt)
		}
		c.queues[m.Place.Queue] = append(c.queues[m.Place.Queue], m)
	}
}

// unseen stands in for the messages that were stored and deleted without any reply showing them.
func (c *checker) unseen() (messages []*Message) {
	known := map[Place]bool{}
	for _, m := range c.log() {
		known[*m.Place] = true
	}
	for _, queue := range slices.Sorted(maps.Keys(c.audit.Floors)) {
		for offset := range c.floor(queue) {
			if place := (Place{queue, offset}); !known[place] {
				messages = append(messages, &Message{Label: fmt.Sprint("unseen at ", place), Place: &place})
			}
		}
	}
	return messages
}

// oldAt is the earliest time at which a message can be past its retention.
func (c *checker) oldAt(m *Message) time.Time {
	if c.Retention == 0 {
		return never
	}
	stored := m.StoredAt
	if sent := c.byLabel[m.Label].notBefore(); stored.IsZero() && sent != never {
		stored = sent
	}
	return stored.Add(c.Retention - clockSlack)
}

// mayExpireAt is the earliest time at which retention can take a message from a group that has not finished it.
func (c *checker) mayExpireAt(m *Message) time.Time {
	if c.KeepUnconsumed {
		return never
	}
	return c.oldAt(m)
}

// firstSeenDeleted is when a reply first showed a floor above the message.
func (c *checker) firstSeenDeleted(m *Message) time.Time {
	at := never
	for _, op := range c.ops {
		if op.Floors != nil && op.Floors[m.Place.Queue] > m.Place.Offset {
			at = earlier(at, op.End)
		}
	}
	return at
}

// deletedInTheEnd reports whether retention took a message at all. It may do so after the audit, while groups and
// readers are still catching up.
func (c *checker) deletedInTheEnd(m *Message) bool { return c.firstSeenDeleted(m) != never }

// checkDeletions checks that every message is kept for the topic's retention.
func (c *checker) checkDeletions() {
	for _, m := range c.log() {
		if c.firstSeenDeleted(m).Before(c.oldAt(m)) {
			c.report(DeletedEarly, []string{m.Label}, "it was gone before its retention was over")
		}
	}
}

// checkKeptUntilFinished checks what keep_unconsumed promises.
func (s *subscription) checkKeptUntilFinished() {
	if !s.KeepUnconsumed {
		return
	}
	for _, m := range s.log() {
		if s.firstSeenDeleted(m).Before(s.mayFinishAt(m.Label)) {
			s.report(DeletedEarly, []string{m.Label}, "it was gone before the group had finished it")
		}
	}
}

// checkExpired holds a group's count of expired messages against those that it cannot have finished, and returns the
// ones that the count cannot account for.
func (c *checker) checkExpired(subscriptions []*subscription, unfinished []Anomaly) (unexcused []Anomaly) {
	final := subscriptions[0].final
	if final == nil {
		return unfinished
	}
	// A seek may go back to messages that retention is about to take, whatever the topic keeps.
	sought := len(subscriptions[0].seeks) > 0
	if c.Retention == 0 || c.KeepUnconsumed && !sought {
		if final.ExpiredCount > 0 {
			c.report(Overcounted, nil, "%d expired, on a topic that keeps what the group has not finished", final.ExpiredCount)
		}
		return unfinished
	}

	var lost []string
	for _, a := range unfinished {
		if s := c.byLabel[a.About[0]]; s == nil || c.deletedInTheEnd(s.placed[0].Message) {
			lost = append(lost, a.About[0])
		} else {
			unexcused = append(unexcused, a)
		}
	}
	if int64(len(lost)) > final.ExpiredCount {
		c.report(Uncounted, lost[:min(len(lost), maxNamed)], "at least %d were lost, and expired is %d", len(lost), final.ExpiredCount)
	}
	var unacked int64
	for _, s := range subscriptions {
		unacked += final.Appended - s.ackedBefore(final.Start)
	}
	if !sought && final.ExpiredCount > unacked {
		c.report(Overcounted, nil, "at most %d were lost, and expired is %d", unacked, final.ExpiredCount)
	}
	return unexcused
}

// ackedBefore counts the messages that were certainly settled by a time.
func (s *subscription) ackedBefore(at time.Time) (n int64) {
	for _, settles := range s.settles {
		if slices.ContainsFunc(settles, func(ack sighting) bool { return ack.acked() && ack.op.End.Before(at) }) {
			n++
		}
	}
	return n
}
