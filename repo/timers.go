package repo

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
)

// Timers are the delayed messages that are not yet due.
type Timers struct{ *database }

// One firing takes at most this much, so that cancels and live publishes get their turn.
const (
	maxFireTimers = 1000
	maxFireBytes  = 2 << 20
)

type timerKey struct {
	topic int64
	name  string
}

// pendingTimer is a named timer: one in the table, or a draft of this transaction.
type pendingTimer struct {
	id    uuid.UUID
	seq   int64
	draft *mq.Draft
}

// applyTimers cancels, replaces and adds timers.
func (r *database) applyTimers(t *tx, writes []*mq.Write) error {
	pending, err := t.lockTimers(writes)
	if err != nil {
		return err
	}
	var added []*mq.Draft
	var removed []timerKey
	dropped := map[*mq.Draft]bool{}
	remove := func(key timerKey) {
		if draft := pending[key].draft; draft != nil {
			dropped[draft] = true
		} else {
			removed = append(removed, key)
		}
		delete(pending, key)
	}
	for _, w := range writes {
		for i, c := range w.Cancels {
			key := timerKey{c.Topic.ID, c.Timer}
			w.Result.Timers[i] = api.TimerOutcome{Topic: c.Topic.Name, Timer: c.Timer, Cancelled: pending[key] != nil}
			if pending[key] != nil {
				remove(key)
			}
		}
		for i := range w.Drafts {
			d, result := &w.Drafts[i], &w.Result.Messages[i]
			if d.Due.IsZero() {
				continue
			}
			result.DeliverAt, result.Timer = &d.Due, new(d.TimerName())
			key := timerKey{d.Topic.ID, d.Timer}
			if old := pending[key]; old != nil && w.Deferred && old.seq > d.Seq {
				result.SupersededBy = new(old.id.String())
				continue
			} else if old != nil {
				result.Replaced = new(old.id.String())
				remove(key)
			}
			if added = append(added, d); d.Timer != "" {
				pending[key] = &pendingTimer{d.ID, d.Seq, d}
			}
		}
	}
	if len(removed) > 0 {
		topics, names := splitTimerKeys(removed)
		t.queue(`DELETE FROM halfpast.timers WHERE ctid = ANY(ARRAY(
			SELECT (SELECT ctid FROM halfpast.timers WHERE topic_id = k.topic_id AND name = k.name)
			FROM unnest($1::bigint[], $2::text[]) k (topic_id, name)))`, topics, names)
	}
	r.insertTimers(t, slices.DeleteFunc(added, func(d *mq.Draft) bool { return dropped[d] }))
	return nil
}

// lockTimers checks the topics of the writes' timers, and returns the pending timers that the writes name.
func (t *tx) lockTimers(writes []*mq.Write) (map[timerKey]*pendingTimer, error) {
	var topics []mq.TopicRef
	var named []timerKey
	for _, w := range writes {
		for _, c := range w.Cancels {
			topics, named = append(topics, c.Topic), append(named, timerKey{c.Topic.ID, c.Timer})
		}
		for i := range w.Drafts {
			if d := &w.Drafts[i]; !d.Due.IsZero() {
				if topics = append(topics, d.Topic); d.Timer != "" {
					named = append(named, timerKey{d.Topic.ID, d.Timer})
				}
			}
		}
	}
	if len(topics) > 0 {
		t.requireTopics(topics)
	}
	if len(named) == 0 {
		return nil, nil
	}
	pending := map[timerKey]*pendingTimer{}
	ids, names := splitTimerKeys(named)
	t.lock(lockClass, lockTimers)
	t.queue(`SELECT k.topic_id, k.name, t.id, t.seq FROM unnest($1::bigint[], $2::text[]) k (topic_id, name),
		LATERAL (SELECT id, seq FROM halfpast.timers WHERE topic_id = k.topic_id AND name = k.name OFFSET 0) t`, ids, names).
		each(func(row pgx.Row) error {
			var key timerKey
			timer := new(pendingTimer)
			err := row.Scan(&key.topic, &key.name, (*[16]byte)(&timer.id), &timer.seq)
			pending[key] = timer
			return err
		})
	return pending, t.flush()
}

// holdTimers is enter and the timers lock, in one statement.
func (t *tx) holdTimers() {
	t.queue(`SELECT pg_advisory_xact_lock_shared($1::int, $2::int), pg_advisory_xact_lock($1, $3::int)`, lockClass, lockCatalog, lockTimers)
	t.entered = true
}

func splitTimerKeys(keys []timerKey) (topics []int64, names []string) {
	for _, key := range keys {
		topics, names = append(topics, key.topic), append(names, key.name)
	}
	return topics, names
}

// timerSlot cuts a hash down to what the index of timers holds.
func timerSlot(hash int32) int32 { return hash >> 11 }

func (r *database) insertTimers(t *tx, drafts []*mq.Draft) {
	if len(drafts) == 0 {
		return
	}
	var (
		topics, seqs            []int64
		dues                    []time.Time
		queues, slots, from, to []int32
		ids                     []pgtype.UUID
		names                   []string
		metas, bodies           [][]byte
	)
	for _, d := range drafts {
		topics, seqs, dues = append(topics, d.Topic.ID), append(seqs, d.Seq), append(dues, d.Due)
		queues, names = append(queues, int32(d.Queue)), append(names, d.TimerName())
		ids = append(ids, pgtype.UUID{Bytes: d.ID, Valid: true})
		metas, bodies = append(metas, d.Message.Meta), append(bodies, d.Message.Body)
		from = append(from, int32(len(slots)+1))
		if slots = d.Message.AppendKeyHashes(slots); d.Timer != "" { // an unnamed timer is found by its name
			slots = append(slots, mq.IDHash(d.ID))
		}
		to = append(to, int32(len(slots)))
	}
	for i, hash := range slots {
		slots[i] = timerSlot(hash)
	}
	t.queue(`
		INSERT INTO halfpast.timers (topic_id, due_at, seq, queue, id, name, meta, body, bytes, slots)
		SELECT topic_id, due_at, seq, queue, id, name, meta, body, length(meta) + length(body),
		       CASE WHEN low <= high THEN ($11::int[])[low:high] END
		FROM unnest($1::bigint[], $2::timestamptz[], $3::bigint[], $4::int[], $5::uuid[], $6::text[], $7::bytea[],
		            $8::bytea[], $9::int[], $10::int[]) u (topic_id, due_at, seq, queue, id, name, meta, body, low, high)`,
		topics, dues, seqs, queues, ids, names, metas, bodies, from, to, slots)
	earliest := slices.MinFunc(dues, time.Time.Compare)
	t.after = append(t.after, func() { r.events.TimerSet.emit(Due{At: earliest}) })
}

// TimerMark is a place in the order in which timers fire.
type TimerMark struct {
	Due time.Time
	Seq int64
}

// Firing is the outcome of one call to Fire.
type Firing struct {
	Lateness []time.Duration // of each timer that entered the log
	Next     TimerMark       // the next timer, or zero; in the past if there were too many for one call
}

// Fire moves due timers to their logs. Timers before from are not looked for, which spares it the dead rows of
// earlier firings. The timers lock makes nodes take turns, so each queue's timers go in by due time.
func (r Timers) Fire(ctx context.Context, from TimerMark) (f Firing, err error) {
	var drafts []mq.Draft
	err = r.write(ctx, func(t *tx) error {
		t.holdTimers()
		t.queue(`
			DELETE FROM halfpast.timers t WHERE ctid = ANY(ARRAY(
			    SELECT ctid FROM (
			        SELECT ctid, sum(bytes) OVER (ORDER BY due_at, seq ROWS UNBOUNDED PRECEDING) - bytes AS before
			        FROM halfpast.timers WHERE (due_at, seq) >= ($1, $2) AND due_at <= statement_timestamp() AND bytes > 0
			        ORDER BY due_at, seq LIMIT $3) due
			    WHERE before < $4))
			RETURNING topic_id, coalesce((SELECT queues FROM halfpast.topics WHERE id = t.topic_id), 0),
			          queue, due_at, seq, id, meta, body`, from.Due, from.Seq, maxFireTimers, maxFireBytes).
			each(func(row pgx.Row) error {
				var m mq.Message
				var d mq.Draft
				err := row.Scan(&d.Topic.ID, &d.Topic.Queues, &d.Queue, &d.Due, &d.Seq, (*[16]byte)(&m.ID), &m.Meta, &m.Body)
				if err == nil && d.Topic.Queues > 0 { // else its topic was deleted
					d.ID, d.Message = m.ID, m.Fired(d.Due)
					drafts = append(drafts, d)
				}
				return err
			})
		t.queue(`SELECT due_at, seq FROM halfpast.timers WHERE (due_at, seq) >= ($1, $2) AND bytes > 0 ORDER BY due_at, seq LIMIT 1`, from.Due, from.Seq).
			scan(&f.Next.Due, &f.Next.Seq)
		if err := t.flush(); err != nil {
			return err
		}
		slices.SortFunc(drafts, func(a, b mq.Draft) int { return cmp.Or(a.Due.Compare(b.Due), cmp.Compare(a.Seq, b.Seq)) })
		w := &mq.Write{Drafts: slices.Clone(drafts)}
		for i := range w.Drafts {
			w.Drafts[i].Due = time.Time{}
		}
		return r.apply(t, []*mq.Write{w})
	})
	if err != nil {
		return Firing{}, err
	}
	now := r.Now()
	for _, d := range drafts {
		f.Lateness = append(f.Lateness, now.Sub(d.Due))
	}
	return f, nil
}

const timerColumns = `name, due_at, seq, id, meta, body`

func timerFields(t *mq.Timer) []any {
	t.Message = new(mq.Message)
	return []any{&t.Name, &t.Due, &t.Seq, (*[16]byte)(&t.Message.ID), &t.Message.Meta, &t.Message.Body}
}

// List returns a topic's pending timers by due time, from after the given one, up to about maxBytes.
func (r Timers) List(ctx context.Context, topicID int64, afterDue time.Time, afterSeq int64, afterName string, limit, maxBytes int) (timers []mq.Timer, err error) {
	err = r.read(ctx, func(t *tx) error {
		collect(t.queue(`
			SELECT `+timerColumns+` FROM (
			    SELECT *, sum(bytes) OVER (ORDER BY due_at, seq, name ROWS BETWEEN UNBOUNDED PRECEDING AND 2 PRECEDING) AS before
			    FROM halfpast.timers WHERE topic_id = $1 AND due_at >= $2 AND (due_at, seq) >= ($2, $3) AND (due_at, seq, name) > ($2, $3, $4)
			    ORDER BY due_at, seq, name LIMIT $5) t
			WHERE coalesce(before, 0) < $6`, topicID, afterDue, afterSeq, afterName, limit, maxBytes), &timers, timerFields)
		return nil
	})
	return timers, err
}

// Get returns a pending timer, or nil.
func (r Timers) Get(ctx context.Context, topicID int64, name string) (*mq.Timer, error) {
	var timers []mq.Timer
	err := r.read(ctx, func(t *tx) error {
		collect(t.queue(`SELECT `+timerColumns+` FROM halfpast.timers WHERE topic_id = $1 AND name = $2`, topicID, name),
			&timers, timerFields)
		return nil
	})
	return first(timers), err
}

// Move changes when a timer is due and returns it, or nil if it is not pending.
func (r Timers) Move(ctx context.Context, topicID int64, name string, due time.Time) (*mq.Timer, error) {
	var timers []mq.Timer
	err := r.write(ctx, func(t *tx) error {
		t.holdTimers()
		collect(t.queue(`UPDATE halfpast.timers SET due_at = $3 WHERE topic_id = $1 AND name = $2 RETURNING `+timerColumns,
			topicID, name, due), &timers, timerFields)
		t.after = append(t.after, func() { r.events.TimerSet.emit(Due{At: due}) })
		return nil
	})
	return first(timers), err
}

func first[T any](items []T) *T {
	if len(items) == 0 {
		return nil
	}
	return &items[0]
}
