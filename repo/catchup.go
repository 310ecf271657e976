package repo

import (
	"errors"
	"slices"
	"time"

	"github.com/halfpast/halfpast/internal/mq"
)

const (
	// liveMessages is how far behind a reader may be and still count as live. The standby is unlikely to have what such
	// a reader wants, so it never waits for it.
	liveMessages = maxRowMessages
	// tolerableLag is how old a message that the standby lacks must be for that to be reported.
	tolerableLag = time.Minute
)

var (
	errPromoted = errors.New("it has been promoted")
	errLagging  = errors.New("the standby lacks messages that are over a minute old, so the primary serves them; " +
		"it lags, or is not a standby of this database")
	errDiverged = errors.New("the standby's log may not be the primary's, so the primary serves it; " +
		"it has not followed a restart, failover or restore, or is not a standby of this database")
)

// CatchUp reads the log from the standby where that is sure to give what the primary would, and else from the primary.
// It may give fewer rows of a range than the primary would, but never none where the primary has some.
type CatchUp struct {
	primary Reader
	standby *ReadStandby // nil if the node has none
	bounds  mq.Bounds
}

// CatchUp returns a reader for a caller who knows the topic's bounds. The standby may be nil.
func (r Reader) CatchUp(standby *ReadStandby, bounds mq.Bounds) CatchUp {
	return CatchUp{primary: r, standby: standby, bounds: bounds}
}

// Locked is as for a Reader.
func (c CatchUp) Locked() bool { return c.primary.Locked() }

// Log is as for a Reader.
func (c CatchUp) Log(topicID int64, ranges []mq.Range, maxBytes int) (batches []mq.Batch, err error) {
	attempt, err := c.tryStandby(topicID, ranges, func(t *tx, ranges []mq.Range) { t.log(topicID, ranges, maxBytes, &batches) })
	if err != nil {
		return nil, err
	}
	if attempt.outcome == StandbyServed {
		for i := range batches {
			batches[i].Era = c.bounds.Era // in place of the standby's own start time
		}
		return batches, nil
	}
	batches, err = c.primary.Log(topicID, ranges, maxBytes)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(batches, func(b mq.Batch) bool { return c.overdue(attempt, b.Messages[0].Queue, b.Messages[0].StoredAt) }) {
		c.report(errLagging)
	}
	return batches, nil
}

// Rows is as for a Reader.
func (c CatchUp) Rows(topicID int64, ranges []mq.Range, counts []int32) (rows []mq.Row, era int64, err error) {
	attempt, err := c.tryStandby(topicID, ranges, func(t *tx, ranges []mq.Range) { t.logRows(topicID, ranges, counts, &rows, new(int64)) })
	if err != nil {
		return nil, 0, err
	}
	if attempt.outcome == StandbyServed {
		return rows, c.bounds.Era, nil
	}
	rows, era, err = c.primary.Rows(topicID, ranges, counts)
	if slices.ContainsFunc(rows, func(row mq.Row) bool { return c.overdue(attempt, row.Queue, time.UnixMicro(row.StoredAt)) }) {
		c.report(errLagging)
	}
	return rows, era, err
}

// standbyAttempt is what came of offering a read to the standby.
type standbyAttempt struct {
	outcome StandbyOutcome // empty if the read is not one for the standby
	lacking []int          // the queues in which the standby has just proved to be behind
}

// tryStandby runs a read on the standby, if it is one for it. What the read has found counts only if the outcome is
// StandbyServed. An error is the primary's.
func (c CatchUp) tryStandby(topicID int64, ranges []mq.Range, read func(*tx, []mq.Range)) (attempt standbyAttempt, err error) {
	if c.standby == nil {
		return attempt, nil
	}
	ranges, behind := belowHeads(ranges, c.bounds.Heads)
	if behind <= liveMessages {
		return attempt, nil
	}
	attempt, err = c.askStandby(topicID, ranges, read)
	if attempt.outcome != "" {
		c.standby.opts.Count(attempt.outcome)
	}
	return attempt, err
}

// belowHeads cuts the ranges at the heads, as a synchronous standby shows a commit a moment before the primary does.
// It also returns how many messages there are from their starts on, or 0 if one of them starts past its head.
func belowHeads(ranges []mq.Range, heads []int64) (cut []mq.Range, behind int64) {
	cut = slices.Clone(ranges)
	for i, r := range cut {
		if r.Queue >= len(heads) || r.From >= heads[r.Queue] {
			return nil, 0
		}
		cut[i].To = min(r.To, heads[r.Queue])
		behind += heads[r.Queue] - r.From
	}
	return cut, behind
}

func (c CatchUp) askStandby(topicID int64, ranges []mq.Range, read func(*tx, []mq.Range)) (standbyAttempt, error) {
	if !c.standby.Up() {
		return standbyAttempt{outcome: StandbyUnavailable}, nil
	}
	place := c.primary.repo.place.Load()
	if !c.standby.follows(place) {
		return standbyAttempt{}, nil
	}
	view, err := c.standby.topics.get(c.primary, topicID, c.bounds.Era)
	if err != nil || !view.primary.holds(c.bounds.Era, ranges) {
		return standbyAttempt{}, err // The primary will show the caller that the log has moved.
	}
	if expected := view.expect(ranges); expected != StandbyServed {
		return standbyAttempt{outcome: expected}, nil
	}

	var found logEnds
	err = c.standby.snapshot(c.primary.ctx, c.primary.repo.space, place, func(t *tx) {
		t.logEnds(topicID, ranges, &found)
		read(t, ranges)
	})
	if err != nil && !isMissingTable(err) {
		c.standby.fail(err)
		return standbyAttempt{outcome: StandbyUnavailable}, nil
	}
	attempt := view.judge(found, ranges)
	if attempt.outcome == StandbyDiverged {
		c.report(errDiverged)
	}
	return attempt, nil
}

// isMissingTable reports whether the standby has yet to replay the making, or a migration, of a namespace's tables.
func isMissingTable(err error) bool {
	code := sqlState(err)
	return code == "42P01" || code == "3F000" || code == "42703"
}

// overdue reports whether a row that the primary has served is one that the standby should have had long ago.
func (c CatchUp) overdue(attempt standbyAttempt, queue int, storedAt time.Time) bool {
	return slices.Contains(attempt.lacking, queue) && c.primary.repo.Now().Sub(storedAt) > tolerableLag
}

func (c CatchUp) report(err error) { c.standby.opts.Report(err, "ns", c.primary.repo.namespace) }
