package repo

import (
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/halfpast/halfpast/internal/mq"
)

// A row of the log is cut at either of these. A reader relies on the first to find the row of an offset.
const (
	maxRowMessages = 128
	maxRowBytes    = 256 << 10
)

// apply queues all that the writes do, in order. It is the one way into the log. The results are whole after the
// next flush.
func (r *database) apply(t *tx, writes []*mq.Write) error {
	for _, w := range writes {
		w.StartResult()
	}
	if err := r.applyTimers(t, writes); err != nil {
		return err
	}
	order, queues := r.assignQueues(writes)
	if len(order) == 0 {
		return nil
	}
	rows := logRows{hashCuts: []int32{0}, byteCuts: []int32{0}}
	for _, key := range order {
		rows.addQueue(key, queues[key])
	}
	rows.send(t)
	r.offerRide(t, &rows)
	t.after = append(t.after, func() { r.events.Appended.emit(rows.batches) })
	return nil
}

type queueKey struct {
	topic int64
	queue int
}

// assignQueues sorts the messages that are not delayed into their queues. Those that may go anywhere share one queue
// of their topic, so that they share a row.
func (r *database) assignQueues(writes []*mq.Write) (order []queueKey, queues map[queueKey][]*mq.Message) {
	queues = map[queueKey][]*mq.Message{}
	chosen := map[int64]int{}
	for _, w := range writes {
		for i := range w.Drafts {
			d := &w.Drafts[i]
			if d.Delayed() {
				continue
			}
			key := queueKey{d.Topic.ID, d.Queue}
			if d.Queue == mq.AnyQueue {
				if _, ok := chosen[key.topic]; !ok {
					chosen[key.topic] = r.turns.take(d.Topic)
				}
				key.queue = chosen[key.topic]
			}
			if queues[key] == nil {
				order = append(order, key)
			}
			queues[key] = append(queues[key], d.Message)
			d.Message.Queue = key.queue
			w.Result.Messages[i].Queue = &d.Message.Queue
			w.Result.Messages[i].Offset = &d.Message.Offset // set when the append returns
		}
	}
	return order, queues
}

// maxTurns bounds the topics whose turn is remembered. Past it all start again, which spares tracking deletes.
const maxTurns = 100_000

// turns spreads messages with no order key over a topic's queues, one flush to each in turn.
type turns struct {
	mu   sync.Mutex
	next map[int64]int
}

func (t *turns) take(topic mq.TopicRef) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.next == nil || len(t.next) > maxTurns {
		t.next = map[int64]int{}
	}
	queue := t.next[topic.ID]
	t.next[topic.ID] = (queue + 1) % topic.Queues
	return queue
}

// logRows is the arguments of halfpast.append_rows, which the migration describes.
type logRows struct {
	batches []mq.Batch

	locks    []int32
	topics   []int64
	queues   []int32
	skips    []int32
	counts   []int32
	hashCuts []int32
	byteCuts []int32
	hashes   []int32
	messages packed
}

// addQueue cuts one queue's messages into rows.
func (a *logRows) addQueue(key queueKey, messages []*mq.Message) {
	a.locks = append(a.locks, queueLock(key.topic, key.queue))
	a.messages = append(a.messages, messages...)
	for skip := 0; skip < len(messages); {
		count, bytes := fitRow(messages[skip:])
		a.addRow(key, skip, messages[skip:skip+count:skip+count], bytes)
		skip += count
	}
}

// fitRow returns how many of the messages go in the next row, and their size.
func fitRow(messages []*mq.Message) (count, bytes int) {
	for _, m := range messages {
		if count == maxRowMessages || count > 0 && bytes+packedSize(m) > maxRowBytes {
			break
		}
		count++
		bytes += packedSize(m)
	}
	return count, bytes
}

func (a *logRows) addRow(key queueKey, skip int, messages []*mq.Message, bytes int) {
	for _, m := range messages {
		a.hashes = append(a.hashes, mq.IDHash(m.ID))
		a.hashes = m.AppendLookupHashes(a.hashes)
	}
	a.topics = append(a.topics, key.topic)
	a.queues = append(a.queues, int32(key.queue))
	a.skips = append(a.skips, int32(skip))
	a.counts = append(a.counts, int32(len(messages)))
	a.hashCuts = append(a.hashCuts, int32(len(a.hashes)))
	a.byteCuts = append(a.byteCuts, a.byteCuts[len(a.byteCuts)-1]+int32(bytes))
	a.batches = append(a.batches, mq.Batch{TopicID: key.topic, Messages: messages})
}

// send queues the append, which gives each message its offset.
func (a *logRows) send(t *tx) {
	next := 0
	a.queue(t).each(func(row pgx.Row) error {
		var first int64
		var storedAt, era time.Time
		if err := row.Scan(&first, &storedAt, &era); err != nil {
			return err
		}
		batch := &a.batches[next]
		next++
		batch.Era = era.UnixMicro()
		for i, m := range batch.Messages {
			m.Offset = first + int64(i)
			m.StoredAt = storedAt
		}
		return nil
	})
}

// oneSmallRow reports whether that is all there is, as in most commits that are not of a batch.
func (a *logRows) oneSmallRow() bool { return len(a.batches) == 1 && a.byteCuts[1] < mq.BulkBytes }

// appendRow is halfpast.append_rows for one row whose queue is locked. It costs a third less, if its plan is kept.
const appendRow = `
	INSERT INTO halfpast.log (topic_id, queue, first_offset, stored_at, count, bytes, hashes, messages)
	SELECT $1, $2, b.head, greatest(date_trunc('milliseconds', clock_timestamp(), 'UTC'), b.last_stored_at), $3, $4, $5, $6
	FROM (SELECT) one LEFT JOIN halfpast.bounds b ON b.topic_id = $1::bigint AND b.queue = $2::int
	WHERE b.head IS NOT NULL OR halfpast.expect(false, 'HP404') IS NULL
	RETURNING first_offset, stored_at, written_in`

func (a *logRows) queue(t *tx) statement {
	class := t.space.class(queueLockClass)
	locks := distinct(a.locks)
	if t.queueLocks != nil {
		t.queueLocks.add(class, locks)
	}
	if a.oneSmallRow() && !t.place.server.pooled {
		if t.queueLocks == nil {
			t.lock(queueLockClass, locks...)
		}
		return t.queue(appendRow, a.topics[0], a.queues[0], a.counts[0], a.byteCuts[1], a.hashes, a.messages)
	}
	return t.queue(`SELECT * FROM halfpast.append_rows($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)`,
		class, locks, a.topics, a.queues, a.skips, a.counts, a.hashCuts, a.byteCuts, a.hashes, a.messages)
}
