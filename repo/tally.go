package repo

import (
	"context"
	"time"
)

// A namespace's stored bytes are measured apart from its writes, in two parts. The log only grows at its heads and
// shrinks at its floors, so tally_log.go finds what has changed from those. What is held outside the log comes and goes
// in any order, so tally_held.go has nodes add up what they commit.

// measureTimeout bounds one step of a measurement, which may count every timer.
const measureTimeout = time.Minute

// tally is the row of that table.
type tally struct {
	logBytes  int64
	heldBytes int64
	countedAt time.Time     // when heldBytes was last counted in full
	countTook time.Duration // and how long that took
}

// StoredBytes returns the result of the last measurement by any node.
func (r Usage) StoredBytes(ctx context.Context) (bytes int64, err error) {
	err = r.read(ctx, func(t *tx) error {
		t.queue(`SELECT log_bytes + greatest(held_bytes, 0) FROM halfpast.tally`).scan(&bytes)
		return nil
	})
	return bytes, err
}

// Measure takes a bounded step in measuring the stored bytes. Until it is done, they are those of the last measurement
// or of the part that has been read. quotasAt is when the namespace's quotas last changed.
func (r Usage) Measure(ctx context.Context, quotasAt time.Time) (bytes int64, done bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, measureTimeout)
	defer cancel()
	var now tally
	err = r.write(ctx, func(t *tx) error {
		was, locked, err := t.lockTally()
		now = was
		if err != nil || !locked { // another node is measuring
			return err
		}
		if err := r.measureHeld(t, &now, quotasAt); err != nil {
			return err
		}
		now.logBytes, done, err = t.measureLog()
		if now != was {
			t.queue(`UPDATE halfpast.tally SET log_bytes = $1, held_bytes = $2, held_counted_at = $3, held_count_took = $4`,
				now.logBytes, now.heldBytes, now.countedAt, now.countTook)
		}
		return err
	})
	r.enforced.held.lost.Store(err != nil)
	return now.logBytes + max(now.heldBytes, 0), done, err
}

// lockTally reads the tally, and makes this transaction the one that may change it, unless another is.
func (t *tx) lockTally() (row tally, locked bool, err error) {
	t.skipDurability()
	t.queue(`SELECT pg_try_advisory_xact_lock($1::int, $2::int)`, t.space.class(quotaLockClass), tallyLock).scan(&locked)
	t.queue(`SELECT log_bytes, held_bytes, held_counted_at, held_count_took FROM halfpast.tally`).
		scan(&row.logBytes, &row.heldBytes, &row.countedAt, &row.countTook)
	err = t.flush()
	return row, locked, err
}
