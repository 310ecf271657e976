package repo

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/group"
)

// Reader reads what a group's step needs: on the pool or, for a step that holds a lock, on that step's connection,
// so that it cannot wait for a connection while others wait for it.
type Reader struct {
	repo *database
	ctx  context.Context
	tx   *tx
}

// Reader returns a reader on the pool.
func (r Log) Reader(ctx context.Context) Reader { return Reader{repo: r.database, ctx: ctx} }

// Locked reports whether the reader belongs to a step that holds a lock.
func (r Reader) Locked() bool { return r.tx != nil }

func (r Reader) do(queue func(*tx)) error {
	if r.tx != nil {
		queue(r.tx)
		return r.tx.flush()
	}
	return r.repo.read(r.ctx, func(t *tx) error {
		queue(t)
		return nil
	})
}

const logColumns = `topic_id, queue, first_offset, stored_at, written_in, messages, pg_postmaster_start_time()`

// scanBatch reads a row of logColumns.
func scanBatch(row pgx.Row) (mq.Batch, error) {
	var (
		b                        mq.Batch
		queue                    int
		first                    int64
		storedAt, writtenIn, era time.Time
	)
	if err := row.Scan(&b.TopicID, &queue, &first, &storedAt, &writtenIn, (*packed)(&b.Messages), &era); err != nil {
		return b, err
	}
	if len(b.Messages) == 0 {
		return b, errCorrupt
	}
	b.Era = era.UnixMicro()
	for i, m := range b.Messages {
		m.Queue = queue
		m.Offset = first + int64(i)
		m.StoredAt = storedAt
		m.WrittenIn = writtenIn.UnixMicro()
	}
	return b, nil
}

// rowOfLow is the first offset of the row that holds the offset low of the queue q, or NULL if it is gone. It takes the
// topic from $1 and maxRowMessages from $5.
const rowOfLow = `(
	SELECT first_offset FROM halfpast.log
	WHERE topic_id = $1 AND queue = q AND first_offset <= low AND first_offset > low - $5::int
	ORDER BY first_offset DESC LIMIT 1)`

// Log returns the rows that hold each range, in order, for as long as a range's rows fit maxBytes. A range has none
// if its first offset is gone. The sizes are summed before any body is touched, so rows that do not fit cost little.
func (r Reader) Log(topicID int64, ranges []mq.Range, maxBytes int) (batches []mq.Batch, err error) {
	err = r.do(func(t *tx) { t.log(topicID, ranges, maxBytes, &batches) })
	return batches, err
}

// log queues the statement of Reader.Log.
func (t *tx) log(topicID int64, ranges []mq.Range, maxBytes int, batches *[]mq.Batch) {
	queues, froms, tos := rangeColumns(ranges)
	t.queue(`
		SELECT `+logColumns+` FROM unnest($2::int[], $3::bigint[], $4::bigint[]) wanted (q, low, high), LATERAL (
		    SELECT *, sum(bytes) OVER (ORDER BY first_offset ROWS UNBOUNDED PRECEDING) AS bytes_so_far
		    FROM halfpast.log
		    WHERE topic_id = $1 AND queue = q AND first_offset < high AND first_offset >= `+rowOfLow+`
		    ORDER BY first_offset) l
		WHERE bytes_so_far <= $6 AND first_offset + count > low`,
		topicID, queues, froms, tos, maxRowMessages, maxBytes).each(func(row pgx.Row) error {
		batch, err := scanBatch(row)
		*batches = append(*batches, batch)
		return err
	})
}

// Rows lists the first so many rows of each range, in order, without reading their messages. A range has none if its
// first offset is gone.
func (r Reader) Rows(topicID int64, ranges []mq.Range, counts []int32) (rows []mq.Row, era int64, err error) {
	err = r.do(func(t *tx) { t.logRows(topicID, ranges, counts, &rows, &era) })
	return rows, era, err
}

// logRows queues the statement of Reader.Rows.
func (t *tx) logRows(topicID int64, ranges []mq.Range, counts []int32, rows *[]mq.Row, era *int64) {
	queues, froms, tos := rangeColumns(ranges)
	var found mq.Row
	var storedAt, started time.Time
	columns := []any{&found.Queue, &found.From, &found.To, &storedAt, &found.Bytes, &started}
	t.queue(`
		SELECT l.*, pg_postmaster_start_time()
		FROM unnest($2::int[], $3::bigint[], $4::bigint[], $6::int[]) wanted (q, low, high, most), LATERAL (
		    SELECT queue, first_offset, first_offset + count, stored_at, bytes FROM halfpast.log
		    WHERE topic_id = $1 AND queue = q AND first_offset < high AND first_offset + count > low
		      AND first_offset >= `+rowOfLow+`
		    ORDER BY first_offset LIMIT most) l`,
		topicID, queues, froms, tos, maxRowMessages, counts).each(func(row pgx.Row) error {
		err := row.Scan(columns...)
		found.StoredAt = storedAt.UnixMicro()
		*rows = append(*rows, found)
		*era = started.UnixMicro()
		return err
	})
}

func rangeColumns(ranges []mq.Range) (queues []int32, froms, tos []int64) {
	for _, r := range ranges {
		queues = append(queues, int32(r.Queue))
		froms = append(froms, r.From)
		tos = append(tos, r.To)
	}
	return queues, froms, tos
}

// Place is where a message is in a topic.
type Place struct {
	Queue  int
	Offset int64
}

// Messages returns the messages that are still at the given places.
func (r Reader) Messages(topicID int64, places []Place) (map[Place]*mq.Message, error) {
	found := map[Place]*mq.Message{}
	wanted := map[Place]bool{}
	var queues []int32
	var offsets []int64
	for _, p := range places {
		wanted[p] = true
		queues = append(queues, int32(p.Queue))
		offsets = append(offsets, p.Offset)
	}
	err := r.do(func(t *tx) {
		t.queue(`
			SELECT `+logColumns+` FROM halfpast.log WHERE ctid = ANY(ARRAY(
			    SELECT (SELECT ctid FROM halfpast.log
			            WHERE topic_id = $1 AND queue = p.queue AND first_offset <= p.n AND first_offset > p.n - $4::int
			            ORDER BY first_offset DESC LIMIT 1)
			    FROM unnest($2::int[], $3::bigint[]) p (queue, n)))`, topicID, queues, offsets, maxRowMessages).
			each(func(row pgx.Row) error {
				b, err := scanBatch(row)
				for _, m := range b.Messages {
					if p := (Place{m.Queue, m.Offset}); wanted[p] {
						found[p] = m
					}
				}
				return err
			})
	})
	return found, err
}

// Offsets returns where a start falls in each queue of a topic.
func (r Reader) Offsets(topicID int64, start mq.Start) (offsets []int64, err error) {
	at, _ := start.Time()
	err = r.do(func(t *tx) {
		collect(t.queue(`
			SELECT CASE $2::text WHEN 'earliest' THEN floor WHEN 'latest' THEN head ELSE halfpast.offset_at(topic_id, queue, $3) END
			FROM halfpast.bounds WHERE topic_id = $1 ORDER BY queue`, topicID, string(start), mq.CeilMilli(at)),
			&offsets, func(offset *int64) []any { return []any{offset} })
	})
	if err == nil && len(offsets) == 0 {
		err = ErrTopicGone
	}
	return offsets, err
}

// Retries returns a state's earliest parked messages.
func (r Reader) Retries(s *Snapshot, limit int) (retries []group.Retry, err error) {
	err = r.do(func(t *tx) {
		collect(t.queue(`SELECT queue, "offset", letter, failures, due_ms FROM halfpast.retries
			WHERE group_id = $1 AND consumer = $2 AND due_ms >= $3 ORDER BY due_ms, "offset" LIMIT $4`,
			s.Group.ID, s.Consumer, s.State.RetryDue, limit),
			&retries, func(r *group.Retry) []any { return []any{&r.Queue, &r.Offset, &r.Letter, &r.Failures, &r.Due} })
	})
	return retries, err
}

// Letters returns the messages of a state's dead letters, by number, in the order asked and up to about maxBytes.
func (r Reader) Letters(s *Snapshot, numbers []int64, maxBytes int) (map[int64]*mq.Message, error) {
	var letters []mq.DeadLetter
	err := r.do(func(t *tx) {
		collect(t.queue(`
			SELECT `+letterColumns+` FROM (
			    SELECT d.*, sum(length(body)) OVER (ORDER BY u.n ROWS UNBOUNDED PRECEDING) - length(body) AS before
			    FROM unnest($3::bigint[]) WITH ORDINALITY u (number, n), LATERAL (
			        SELECT * FROM halfpast.dead_letters WHERE group_id = $1 AND number = u.number AND consumer = $2 OFFSET 0) d) d
			WHERE before < $4`, s.Group.ID, s.Consumer, numbers, maxBytes), &letters, letterFields)
	})
	messages := make(map[int64]*mq.Message, len(letters))
	for _, letter := range letters {
		messages[letter.Number] = letter.Message
	}
	return messages, err
}
