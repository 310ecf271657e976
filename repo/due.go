package repo

import (
	"context"
	"time"
)

// NextDue is the earliest work of each topic or producer within a stretch of time. One may be listed more than once.
type NextDue struct {
	Timers    []Due
	Schedules []Due
	Checks    []Due
}

// sampleRows is how many rows a look for work reads in order. If there are that many, some topic may have a flood,
// and the look goes topic by topic instead, which costs more but cannot be crowded out.
const sampleRows = 256

func dueFields(d *Due) []any { return []any{&d.ID, &d.At} }

// NextDue looks for work that is due between two times. The lower bound spares it the dead rows of work that is done.
func (r Upkeep) NextDue(ctx context.Context, from, to time.Time) (due NextDue, err error) {
	defer r.polls.take()()
	err = r.read(ctx, func(t *tx) error {
		collect(t.queue(`SELECT topic_id, due_at FROM halfpast.timers WHERE due_at BETWEEN $1 AND $2 AND bytes > 0
			ORDER BY due_at LIMIT $3`, from, to, sampleRows), &due.Timers, dueFields)
		collect(t.queue(`SELECT topic_id, next_at FROM halfpast.schedules WHERE next_at BETWEEN $1 AND $2
			ORDER BY next_at LIMIT $3`, from, to, sampleRows), &due.Schedules, dueFields)
		collect(t.queue(`
			SELECT p.id, t.next_check_at FROM halfpast.producers p, LATERAL (
			    SELECT next_check_at FROM halfpast.transactions WHERE producer_id = p.id AND next_check_at BETWEEN $1 AND $2
			    ORDER BY next_check_at LIMIT 1) t
			WHERE `+takesChecks, from, to), &due.Checks, dueFields)
		if err := t.flush(); err != nil {
			return err
		}
		if len(due.Timers) == sampleRows {
			due.Timers = nil
			collect(t.queue(dueByTopic(`timers`, `due_at`), from, to), &due.Timers, dueFields)
		}
		if len(due.Schedules) == sampleRows {
			due.Schedules = nil
			collect(t.queue(dueByTopic(`schedules`, `next_at`), from, to), &due.Schedules, dueFields)
		}
		return nil
	})
	return due, err
}

// dueByTopic is a query for each topic's earliest row between $1 and $2. It finds the topics by hopping from each
// one's latest row to the next's, as the dead rows are at the early end.
func dueByTopic(table, column string) string {
	rows := ` FROM halfpast.` + table + ` WHERE ` + column + ` IS NOT NULL `
	latest := ` ORDER BY topic_id DESC, ` + column + ` DESC LIMIT 1`
	return `
		WITH RECURSIVE hop AS (
		    (SELECT topic_id` + rows + latest + `)
		    UNION ALL
		    SELECT r.topic_id FROM hop, LATERAL (SELECT topic_id` + rows + `AND topic_id < hop.topic_id` + latest + `) r)
		SELECT r.* FROM hop, LATERAL (
		    SELECT topic_id, ` + column + rows + `
		      AND (topic_id, ` + column + `) >= (hop.topic_id, $1) AND topic_id <= hop.topic_id
		    ORDER BY topic_id, ` + column + ` LIMIT 1) r
		WHERE r.` + column + ` <= $2`
}
