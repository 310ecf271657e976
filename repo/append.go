package repo

import (
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
)

// A row of the log is cut at either of these. A reader relies on the first to find the row of an offset.
const (
	maxRowMessages = 128
	maxRowBytes    = 256 << 10
)

// turns spreads keyless messages over a topic's queues, one flush to each in turn.
type turns struct {
	mu   sync.Mutex
	next map[int64]int
}

func (t *turns) take(topic mq.TopicRef) int {
	const most = 100_000 // deleted topics are not worth tracking; start again instead
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.next == nil || len(t.next) > most {
		t.next = map[int64]int{}
	}
	queue := t.next[topic.ID]
	t.next[topic.ID] = (queue + 1) % topic.Queues
	return queue
}

type queueKey struct {
	topic int64
	queue int
}

// apply queues all that the writes do, in order. It is the one way into the log. The results are whole after the
// next flush.
func (r *database) apply(t *tx, writes []*mq.Write) error {
	for _, w := range writes {
		w.Result = api.BatchResult{Messages: make([]api.Published, len(w.Drafts)), Timers: make([]api.TimerOutcome, len(w.Cancels))}
	}
	if err := r.applyTimers(t, writes); err != nil {
		return err
	}
	var order []queueKey
	queues, keyless := map[queueKey][]*mq.Message{}, map[int64]int{}
	for _, w := range writes {
		for i := range w.Drafts {
			d := &w.Drafts[i]
			w.Result.Messages[i].ID = d.ID.String()
			if !d.Due.IsZero() {
				continue
			}
			key := queueKey{d.Topic.ID, d.Queue}
			if d.Queue == mq.AnyQueue {
				var chosen bool
				if key.queue, chosen = keyless[key.topic]; !chosen {
					key.queue = r.turns.take(d.Topic)
					keyless[key.topic] = key.queue
				}
			}
			if queues[key] == nil {
				order = append(order, key)
			}
			d.Message.Queue, queues[key] = key.queue, append(queues[key], d.Message)
			w.Result.Messages[i].Queue, w.Result.Messages[i].Offset = &d.Message.Queue, &d.Message.Offset
		}
	}
	if len(order) > 0 {
		rows := logRows{hashCuts: []int32{0}, byteCuts: []int32{0}}
		for _, key := range order {
			rows.add(key, queues[key])
		}
		rows.send(t)
		t.after = append(t.after, func() { r.events.Appended.emit(rows.batches) })
	}
	return nil
}

// logRows is the arguments of halfpast.append.
type logRows struct {
	batches                                                  []mq.Batch
	topics                                                   []int64
	locks, queues, skips, counts, hashCuts, byteCuts, hashes []int32
	messages                                                 packed
}

// add cuts one queue's messages into rows.
func (a *logRows) add(key queueKey, messages []*mq.Message) {
	a.locks = append(a.locks, int32(1+(key.topic+int64(key.queue))%queueStripes))
	a.messages = append(a.messages, messages...)
	for skip := 0; skip < len(messages); {
		count, bytes := 0, 0
		for _, m := range messages[skip:] {
			if count == maxRowMessages || count > 0 && bytes+packedSize(m) > maxRowBytes {
				break
			}
			count, bytes = count+1, bytes+packedSize(m)
			a.hashes = m.AppendKeyHashes(append(a.hashes, mq.IDHash(m.ID)))
		}
		a.topics, a.queues = append(a.topics, key.topic), append(a.queues, int32(key.queue))
		a.skips, a.counts = append(a.skips, int32(skip)), append(a.counts, int32(count))
		a.hashCuts, a.byteCuts = append(a.hashCuts, int32(len(a.hashes))), append(a.byteCuts, a.byteCuts[len(a.byteCuts)-1]+int32(bytes))
		a.batches = append(a.batches, mq.Batch{TopicID: key.topic, Messages: messages[skip : skip+count : skip+count]})
		skip += count
	}
}

func (a *logRows) send(t *tx) {
	locks := slices.Compact(slices.Sorted(slices.Values(append(a.locks, lockCatalog))))
	rest := a.batches
	t.queue(`SELECT * FROM halfpast.append($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)`,
		lockClass, locks, a.topics, a.queues, a.skips, a.counts, a.hashCuts, a.byteCuts, a.hashes, a.messages,
	).each(func(row pgx.Row) error {
		var first int64
		var storedAt, era time.Time
		if err := row.Scan(&first, &storedAt, &era); err != nil {
			return err
		}
		rest[0].Era = era.UnixMicro()
		for i, m := range rest[0].Messages {
			m.Offset, m.StoredAt = first+int64(i), storedAt
		}
		rest = rest[1:]
		return nil
	})
}
