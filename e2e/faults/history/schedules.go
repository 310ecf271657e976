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
		byHand := c.callsOn(name, Run)
		occasions := slices.Clone(put.Occurrences)
		for _, run := range byHand {
			occasions = append(occasions, run.op.Start.Truncate(time.Millisecond))
		}
		slices.SortFunc(occasions, time.Time.Compare)
		about := []string{name}
		var lastRun time.Time
		for i, run := range runs[name] {
			about = append(about, run.Label)
			lastRun = run.StoredAt
			if i >= len(occasions) || run.StoredAt.Before(occasions[i]) {
				c.report(ExtraRun, slices.Clone(about), "it had run %d times before it was due that often", i+1)
			}
		}
		last := put.Occurrences[len(put.Occurrences)-1]
		if put.OwesLastRun() && lastRun.Before(last) && len(c.callsOn(name, Pause)) == 0 {
			c.report(MissedRun, about, "it was due at %s", last.UTC().Format(clock))
		}
		if len(runs[name]) < count(byHand, sighting.effective) {
			c.report(Lost, about, "a run by hand was acknowledged, and is not in the log")
		}
		c.checkPause(name, runs[name], about)
	}
}

// callsOn returns the calls of one kind that may have had an effect on a schedule.
func (c *checker) callsOn(name string, kind Kind) (calls []sighting) {
	for _, op := range c.ops {
		if op.Kind == kind && op.Outcome != Failed && op.Messages[0].Label == name {
			calls = append(calls, sighting{op, &op.Messages[0]})
		}
	}
	return calls
}

// checkPause checks that from its pause on, a schedule runs only by hand and for the occurrences after its resume. It
// takes a schedule to be paused and resumed at most once, in that order.
func (c *checker) checkPause(name string, runs []*Message, about []string) {
	paused := firstEnd(c.callsOn(name, Pause))
	resumed := firstStart(c.callsOn(name, Resume))
	allowed := len(c.callsOn(name, Run))
	for _, at := range c.schedules[name].Occurrences {
		if at.After(resumed.Add(-clockSlack)) {
			allowed++
		}
	}
	since := slices.DeleteFunc(slices.Clone(runs), func(m *Message) bool { return !m.StoredAt.After(paused) })
	if len(since) > allowed {
		c.report(RanPaused, about, "it ran %d times after its pause, and %d were called for", len(since), allowed)
	}
}
