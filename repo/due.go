package repo

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// NextDue is the earliest work of each kind within a stretch of time.
type NextDue struct {
	Timer    *time.Time
	Schedule *time.Time
	Checks   map[int64]time.Time // by producer
}

// NextDue looks for work that is due between two times. The lower bound spares it the dead rows of work that is done.
func (r Upkeep) NextDue(ctx context.Context, from, to time.Time) (NextDue, error) {
	a := NextDue{Checks: map[int64]time.Time{}}
	err := r.read(ctx, func(t *tx) error {
		t.queue(`SELECT (SELECT due_at FROM halfpast.timers WHERE due_at BETWEEN $1 AND $2 AND bytes > 0 ORDER BY due_at LIMIT 1),
			            (SELECT min(next_at) FROM halfpast.schedules WHERE next_at BETWEEN $1 AND $2)`, from, to).
			scan(&a.Timer, &a.Schedule)
		t.queue(`
			SELECT p.id, t.next_check_at FROM halfpast.producers p, LATERAL (
			    SELECT next_check_at FROM halfpast.transactions WHERE producer_id = p.id AND next_check_at BETWEEN $1 AND $2
			    ORDER BY next_check_at LIMIT 1) t
			WHERE p.settings ->> 'check_url' <> ''`, from, to).each(func(row pgx.Row) error {
			var producer int64
			var due time.Time
			err := row.Scan(&producer, &due)
			a.Checks[producer] = due
			return err
		})
		return nil
	})
	return a, err
}
