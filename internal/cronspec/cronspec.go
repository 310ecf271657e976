// Package cronspec reads a cron expression in a time zone and finds its occurrences.
//
// An expression has five fields (minute, hour, day of month, month, day of week),
// or six with seconds first. Sunday is 0 or 7. When both day fields are restricted,
// either one may match. It may instead be @yearly, @monthly, @weekly, @daily,
// @hourly, or "@every" and a duration of whole seconds, which is real time counted
// from the time given to Next.
//
// When the clocks change:
//
//   - A job at fixed hours whose time is skipped in spring runs once, at the moment
//     of the jump, however many of its times were skipped.
//   - In autumn's repeated hour it runs once, the first time round.
//   - A job whose hour field covers every hour keeps its real-time rhythm through
//     both: it makes up for nothing in spring, and runs in both passes in autumn.
//     It keeps to its minutes on the clock, so where clocks move by half an hour
//     one gap may be that much longer or shorter.
//
// The package is the server's own and is not meant for import by users.
package cronspec

import (
	"fmt"
	"time"

	"github.com/gdgvda/cron"
)

// Error says what is wrong with a schedule, in words meant for its author.
type Error struct {
	Field   string // "cron" or "timezone"
	Message string
}

func (e *Error) Error() string {
	return fmt.Sprintf("invalid %s: %s", e.Field, e.Message)
}

// Spec is a parsed schedule. It is safe for concurrent use.
type Spec struct {
	// schedule is only ever given clock readings dressed as UTC, where nothing is
	// skipped or repeated: the library would drop one hour and double the other.
	schedule cron.Schedule
	zone     *time.Location
	hourly   bool
	// written is the expression's fields, and local its zone, as their author gave them.
	written []string
	local   *time.Location
}

// Upcoming returns a run and those that follow it, up to n in all, as the clocks of the schedule's zone show them.
func (s *Spec) Upcoming(first time.Time, n int) (runs []time.Time) {
	for at := first; !at.IsZero() && len(runs) < n; at = s.Next(at) {
		runs = append(runs, at.In(s.local))
	}
	return runs
}

// Next returns the first occurrence strictly after the given time, in UTC, or
// the zero time if there is none.
func (s *Spec) Next(after time.Time) time.Time {
	p := s.periodAt(after)
	from := p.reading(after)
	if !s.hourly && !p.start.IsZero() {
		// If the clocks went back, the readings up to that moment have had their turn.
		last := p.start.Add(-time.Nanosecond)
		if reached := s.periodAt(last).reading(last); reached.After(from) {
			from = reached
		}
	}
	for reading := s.nextReading(from); !reading.IsZero(); {
		at := reading.Add(-p.offset)
		if !p.start.IsZero() && at.Before(p.start) {
			return p.start // The clocks jumped over the reading.
		}
		if p.end.IsZero() || at.Before(p.end) {
			return at
		}
		justBefore := p.end.Add(-time.Nanosecond)
		p = s.periodAt(p.end)
		if s.hourly {
			reading = s.nextReading(p.reading(justBefore))
		}
	}
	return time.Time{}
}

// nextReading asks twice because the library gives up after five years, and
// 29 February can be eight away.
func (s *Spec) nextReading(after time.Time) time.Time {
	if next := s.schedule.Next(after); !next.IsZero() {
		return next
	}
	return s.schedule.Next(after.AddDate(4, 0, 0))
}

// period is a stretch of time in which a zone keeps one offset. A zero bound is open.
type period struct {
	start, end time.Time
	offset     time.Duration
}

func (s *Spec) periodAt(t time.Time) period {
	local := t.In(s.zone)
	_, seconds := local.Zone()
	start, end := local.ZoneBounds()
	if !end.IsZero() && !end.After(t) {
		// Past a zone's listed changes, ZoneBounds ends each year after 365 days, leap or not.
		end = end.Add(24 * time.Hour)
	}
	return period{start: start.UTC(), end: end.UTC(), offset: time.Duration(seconds) * time.Second}
}

// reading returns what the clock shows at t, dressed as UTC.
func (p period) reading(t time.Time) time.Time {
	return t.UTC().Add(p.offset)
}
