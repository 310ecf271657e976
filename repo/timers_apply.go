package repo

import (
	"slices"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"github.com/halfpast/halfpast/internal/mq"
)

type timerKey struct {
	topic int64
	name  string
}

// pendingTimer holds a name: it is a row of the table, or a draft of this transaction.
type pendingTimer struct {
	id    uuid.UUID
	seq   int64
	draft *mq.Draft // nil for a row
}

// timerChanges works out what a run of writes does to timers, so that the table is changed once for them all.
type timerChanges struct {
	pending map[timerKey]pendingTimer // only the names that the writes could meet
	removed []timerKey                // rows
	added   []*mq.Draft
	dropped map[*mq.Draft]bool // added, and then cancelled or replaced by a later write
}

// applyTimers cancels, replaces and adds timers.
func (r *database) applyTimers(t *tx, writes []*mq.Write) error {
	topics, names := timersNamed(writes)
	if len(topics) == 0 {
		return nil
	}
	t.requireTopics(topics)
	pending, err := t.lockTimers(names)
	if err != nil {
		return err
	}
	changes := timerChanges{pending: pending, dropped: map[*mq.Draft]bool{}}
	for _, w := range writes {
		changes.apply(w)
	}
	t.deleteTimers(changes.removed)
	r.insertTimers(t, slices.DeleteFunc(changes.added, func(d *mq.Draft) bool { return changes.dropped[d] }))
	return nil
}

// timersNamed returns the topics in which the writes set or cancel timers, and the names that may be taken already.
func timersNamed(writes []*mq.Write) (topics []mq.TopicRef, names []timerKey) {
	for _, w := range writes {
		for _, c := range w.Cancels {
			topics = append(topics, c.Topic)
			names = append(names, timerKey{c.Topic.ID, c.Timer})
		}
		for i := range w.Drafts {
			d := &w.Drafts[i]
			if !d.Delayed() {
				continue
			}
			topics = append(topics, d.Topic)
			if nameMayBeTaken(w, d) {
				names = append(names, timerKey{d.Topic.ID, d.TimerName()})
			}
		}
	}
	return topics, names
}

// nameMayBeTaken reports whether another timer could have a draft's name. A timer with no name of its own goes by its
// id, and the id of a deferred one has been known to its publisher, who may have given it to another as a name.
func nameMayBeTaken(w *mq.Write, d *mq.Draft) bool { return d.Timer != "" || w.Deferred }

// lockTimers locks the timers of the names' topics, and returns those that are pending under the names.
func (t *tx) lockTimers(names []timerKey) (map[timerKey]pendingTimer, error) {
	if len(names) == 0 {
		return nil, nil
	}
	topics, texts := splitTimerKeys(names)
	pending := map[timerKey]pendingTimer{}
	t.lock(timerLockClass, mapSlice(topics, idLock)...)
	t.queue(`SELECT k.topic_id, k.name, t.id, t.seq FROM unnest($1::bigint[], $2::text[]) k (topic_id, name),
		LATERAL (SELECT id, seq FROM halfpast.timers WHERE topic_id = k.topic_id AND name = k.name OFFSET 0) t`, topics, texts).
		each(func(row pgx.Row) error {
			var key timerKey
			var timer pendingTimer
			err := row.Scan(&key.topic, &key.name, (*[16]byte)(&timer.id), &timer.seq)
			pending[key] = timer
			return err
		})
	return pending, t.flush()
}

// apply takes in one write, and fills in its result.
func (c *timerChanges) apply(w *mq.Write) {
	for i, cancel := range w.Cancels {
		cancelled := c.remove(timerKey{cancel.Topic.ID, cancel.Timer})
		w.Result.Timers[i] = mq.TimerOutcome{Topic: cancel.Topic.Name, Timer: cancel.Timer, Cancelled: cancelled}
	}
	for i := range w.Drafts {
		if w.Drafts[i].Delayed() {
			c.set(w, &w.Drafts[i], &w.Result.Messages[i])
		}
	}
}

// set adds a draft. Of two timers under one name, the one that was published later stands.
func (c *timerChanges) set(w *mq.Write, d *mq.Draft, result *mq.Published) {
	key := timerKey{d.Topic.ID, d.TimerName()}
	result.DeliverAt = d.Due
	result.Timer = key.name
	if nameMayBeTaken(w, d) {
		old, taken := c.pending[key]
		if taken && w.Deferred && old.seq > d.Seq {
			result.SupersededBy = old.id
			return
		}
		result.Replaced = old.id
		c.remove(key)
		c.pending[key] = pendingTimer{id: d.ID, seq: d.Seq, draft: d}
	}
	c.added = append(c.added, d)
}

// remove reports whether a timer was pending under the name.
func (c *timerChanges) remove(key timerKey) bool {
	timer, ok := c.pending[key]
	switch {
	case !ok:
		return false
	case timer.draft != nil:
		c.dropped[timer.draft] = true
	default:
		c.removed = append(c.removed, key)
	}
	delete(c.pending, key)
	return true
}

func splitTimerKeys(keys []timerKey) (topics []int64, names []string) {
	topics = mapSlice(keys, func(key timerKey) int64 { return key.topic })
	names = mapSlice(keys, func(key timerKey) string { return key.name })
	return topics, names
}

func (t *tx) deleteTimers(keys []timerKey) {
	if len(keys) == 0 {
		return
	}
	topics, names := splitTimerKeys(keys)
	t.deleteHeld(new(int64), "timers", `ctid = ANY(ARRAY(
		SELECT (SELECT ctid FROM halfpast.timers WHERE topic_id = k.topic_id AND name = k.name)
		FROM unnest($1::bigint[], $2::text[]) k (topic_id, name)))`, topics, names)
}

// timerSlot cuts a hash down to what the index of timers holds.
func timerSlot(hash int32) int32 { return hash >> 11 }

// timerSlots returns what a lookup finds a timer by. One with no name of its own is found by id through its name.
func timerSlots(d *mq.Draft) []int32 {
	hashes := d.Message.AppendKeyHashes(nil)
	if d.Timer != "" {
		hashes = append(hashes, mq.IDHash(d.ID))
	}
	return mapSlice(hashes, timerSlot)
}

func (r *database) insertTimers(t *tx, drafts []*mq.Draft) {
	if len(drafts) == 0 {
		return
	}
	slots := newRagged[int32]()
	earliest := earliestDue{}
	bytes := 0
	for _, d := range drafts {
		slots.add(timerSlots(d))
		earliest.note(d.Topic.ID, d.Due)
		bytes += len(d.Message.Body)
	}
	t.noteHeld(bytes)
	t.queue(`
		INSERT INTO halfpast.timers (topic_id, due_at, seq, queue, id, name, meta, body, bytes, slots)
		SELECT topic_id, due_at, seq, queue, id, name, meta, body, length(meta) + length(body),
		       CASE WHEN low <= high THEN ($11::int[])[low:high] END
		FROM unnest($1::bigint[], $2::timestamptz[], $3::bigint[], $4::int[], $5::uuid[], $6::text[], $7::bytea[],
		            $8::bytea[], $9::int[], $10::int[]) u (topic_id, due_at, seq, queue, id, name, meta, body, low, high)`,
		mapSlice(drafts, func(d *mq.Draft) int64 { return d.Topic.ID }),
		mapSlice(drafts, func(d *mq.Draft) time.Time { return d.Due }),
		mapSlice(drafts, func(d *mq.Draft) int64 { return d.Seq }),
		mapSlice(drafts, func(d *mq.Draft) int32 { return int32(d.Queue) }),
		mapSlice(drafts, func(d *mq.Draft) [16]byte { return d.ID }),
		mapSlice(drafts, (*mq.Draft).TimerName),
		mapSlice(drafts, func(d *mq.Draft) []byte { return d.Message.Meta }),
		mapSlice(drafts, func(d *mq.Draft) []byte { return d.Message.Body }),
		slots.from, slots.to, slots.values)
	t.after = append(t.after, func() { earliest.emit(&r.events.TimerSet) })
}
