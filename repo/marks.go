package repo

import (
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/halfpast/halfpast/internal/mq"
)

// Marks describes each queue of a topic at a cursor's offset, as of the era that it returns.
func (r Reader) Marks(topicID int64, offsets []int64) (marks []mq.Mark, era int64, err error) {
	err = r.do(func(t *tx) {
		t.queue(`
			SELECT b.floor, b.head, coalesce(l.stored_at, f.stored_at), coalesce(l.written_in, f.written_in, 'epoch'),
			       pg_postmaster_start_time()
			FROM halfpast.bounds b
			CROSS JOIN LATERAL (SELECT * FROM halfpast.floors WHERE topic_id = $1 AND queue = b.queue OFFSET 0) f
			LEFT JOIN LATERAL (
			    SELECT stored_at, written_in FROM halfpast.log
			    WHERE topic_id = $1 AND queue = b.queue AND first_offset >= b.floor AND first_offset < ($2::bigint[])[b.queue + 1]
			    ORDER BY first_offset DESC LIMIT 1) l ON true
			WHERE b.topic_id = $1 ORDER BY b.queue`, topicID, offsets).each(func(row pgx.Row) error {
			var mark mq.Mark
			var writtenIn, started time.Time
			err := row.Scan(&mark.Floor, &mark.Head, &mark.StoredAt, &writtenIn, &started)
			mark.WrittenIn = writtenIn.UnixMicro()
			marks = append(marks, mark)
			era = started.UnixMicro()
			return err
		})
	})
	if err == nil && len(marks) == 0 {
		err = ErrTopicGone
	}
	return marks, era, err
}

// OffsetAt returns a queue's first offset that was stored at or after a time, or its head.
func (r Reader) OffsetAt(topicID int64, queue int, at time.Time) (offset int64, err error) {
	err = r.do(func(t *tx) {
		t.queue(`SELECT halfpast.offset_at(topic_id, queue, $3) FROM halfpast.floors WHERE topic_id = $1 AND queue = $2`,
			topicID, queue, at).scan(&offset)
	})
	return offset, err
}

// FirstOfEra goes back from an offset over the rows that were written in an era, and returns where they begin.
func (r Reader) FirstOfEra(topicID int64, queue int, before, era int64) (offset int64, err error) {
	err = r.do(func(t *tx) {
		t.queue(`
			SELECT coalesce((
			    SELECT first_offset + count FROM halfpast.log
			    WHERE topic_id = $1 AND queue = $2 AND first_offset >= f.floor AND first_offset < $3 AND written_in <> $4
			    ORDER BY first_offset DESC LIMIT 1), f.floor)
			FROM halfpast.floors f WHERE topic_id = $1 AND queue = $2`, topicID, queue, before, time.UnixMicro(era)).scan(&offset)
	})
	return offset, err
}
