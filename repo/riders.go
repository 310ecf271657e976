package repo

import (
	"time"

	"github.com/halfpast/halfpast/internal/mq"
)

// A rider is a group's step that is stored by the commit which appends its messages, so that a consumer who waits gets
// them after one commit and not two. The step is made before the append runs, at the offsets that the node expects. It
// is stored only if the messages then get those offsets, and the append stands either way.

// Appending is a small row that a transaction is about to append. Its messages have no offsets yet.
type Appending struct {
	mq.Batch
	tx *tx
}

// Ride is how a rider's transaction ended.
type Ride struct {
	// Stored says that the step is. If it is not, Err says why, and is nil if the messages did not get those offsets.
	Stored   bool
	Err      error     // ErrConflict, or an outcome that is unknown
	StoredAt time.Time // of the messages
}

// offerRide tells the node of an append that is queued, if that is of one small row.
func (r *database) offerRide(t *tx, rows *logRows) {
	if rows.oneSmallRow() {
		r.events.Appending.emit(Appending{rows.batches[0], t})
	}
}

// swapRider is swapRow, if the row of the log at an offset ($14) starts with a message ($15).
const swapRider = `
	WITH old AS (` + deleteVersion + `
	  AND $15 = (SELECT substr(messages, 1, 16) FROM halfpast.log WHERE topic_id = $12 AND queue = $13 AND first_offset = $14)
	  RETURNING group_id, consumer
	)
	INSERT INTO halfpast.group_states (group_id, consumer, version, seen_until_ms, state)
	SELECT group_id, consumer, $5, $9, $10 FROM old`

// Carry adds the next version of a snapshot, which has no effects, and takes the messages to start at an offset. It
// calls done once the transaction has ended, and after Appended. If it reports false, the state cannot ride.
func (a Appending) Carry(s *Snapshot, offset int64, done func(Ride)) bool {
	t := a.tx
	db := t.db
	job := db.newSaveJob(s)
	if s.Version == 0 || job.touchesJournal() {
		return false
	}
	first := a.Messages[0]
	var swapped int64
	t.queue(swapRider, append(t.swapArguments(job), a.TopicID, first.Queue, offset, first.ID[:])...).count(&swapped)
	t.ended = append(t.ended, func(err error) {
		switch {
		case mq.IsOutcomeUnknown(err):
			done(Ride{Err: err})
		case err != nil || first.Offset != offset:
			done(Ride{})
		case swapped == 0:
			done(Ride{Err: ErrConflict})
		default:
			db.noteSaved(job)
			done(Ride{Stored: true, StoredAt: first.StoredAt})
		}
	})
	return true
}
