package history

import (
	"maps"
	"slices"
	"time"
)

// scheduledBy returns the put of the schedule that a message says it is from, as the send of that message.
func (c *checker) scheduledBy(m *Message) []sighting {
	put := c.schedules[m.Schedule]
	if put == nil {
		return nil
	}
	return []sighting{{put, &Message{Label: m.Label}}}
}

// OwesLastRun reports whether a Schedule was certainly in place before its last occurrence.
func (op *Op) OwesLastRun() bool {
	return op.Outcome == OK && op.End.Add(clockSlack).Before(op.Occurrences[len(op.Occurrences)-1])
}

// checkSchedules checks that each run has an occurrence of its own, and that some run follows the last occurrence.
// A run may be late, and one run may stand for all the occurrences of a downtime, so no more can be asked.
func (c *checker) checkSchedules() {
	runs := map[string][]*Message{}
	for _, m := range c.log() {
		runs[m.Schedule] = append(runs[m.Schedule], m)
	}
	for _, name := range slices.Sorted(maps.Keys(c.schedules)) {
		put := c.schedules[name]
		slices.SortStableFunc(runs[name], func(a, b *Message) int { return a.StoredAt.Compare(b.StoredAt) })
		about := []string{name}
		var lastRun time.Time
		for i, run := range runs[name] {
			about = append(about, run.Label)
			lastRun = run.StoredAt
			if i >= len(put.Occurrences) || run.StoredAt.Before(put.Occurrences[i]) {
				c.report(ExtraRun, slices.Clone(about), "it had run %d times before it was due that often", i+1)
			}
		}
		if last := put.Occurrences[len(put.Occurrences)-1]; put.OwesLastRun() && lastRun.Before(last) {
			c.report(MissedRun, about, "it was due at %s", last.UTC().Format(clock))
		}
	}
}
