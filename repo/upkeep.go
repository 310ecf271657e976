package repo

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/group"
)

// Upkeep is the work that keeps the tables small and searchable.
type Upkeep struct{ *database }

// Each step of upkeep deletes at most this much, and reports whether there is more.
const (
	retentionStep = 20_000 // messages of a queue
	sweepStep     = 5000   // rows
	logSweepStep  = 200    // rows of the log, which are large
)

// hasExpiredRows is true of a topic t whose oldest message in some queue is past retention.
const hasExpiredRows = `EXISTS (
	SELECT FROM halfpast.floors f WHERE f.topic_id = t.id AND (
	    SELECT stored_at FROM halfpast.log WHERE topic_id = f.topic_id AND queue = f.queue AND first_offset = f.floor
	) < now() - t.retention_ms * interval '1 ms' OFFSET 0)`

func topicLock(id int64) int32 { return int32(id) }

// Retain deletes messages that are past retention, from the tail of each queue.
func (r Upkeep) Retain(ctx context.Context) (more bool, err error) {
	var topics []mq.Topic
	began := r.Now() // before the settings are read, so that old ones never take a message that came after a change
	err = r.read(ctx, func(t *tx) error {
		collect(t.queue(`SELECT `+topicColumns+` FROM halfpast.topics t WHERE `+hasExpiredRows), &topics, topicFields)
		return nil
	})
	for i := 0; i < len(topics) && err == nil; i++ {
		err = r.retainTopic(ctx, topics[i], began.Add(-topics[i].KeepFor-time.Millisecond), &more)
	}
	return more, err
}

func (r *database) retainTopic(ctx context.Context, topic mq.Topic, before time.Time, more *bool) (err error) {
	var statuses []*GroupStatus
	if topic.KeepUnconsumed {
		// In one snapshot, or a message on its way from its retry row back to its state could be seen in neither.
		if statuses, err = r.statuses(ctx, `t.id = $1`, topic.ID); err != nil {
			return err
		}
	}
	err = r.write(ctx, func(t *tx) error {
		t.lockCatalogShared()
		if locked, err := t.tryLock(topicLockClass, topicLock(topic.ID)); !locked {
			return err
		}
		return r.retain(t, topic, before, statuses, more)
	})
	if errors.Is(err, ErrTopicGone) {
		return nil
	}
	for _, s := range statuses {
		err = cmp.Or(err, (States{r}).StoreDeadLetters(ctx, s))
	}
	return err
}

// retain deletes what was stored before a time and is finished by the given groups.
func (r *database) retain(t *tx, topic mq.Topic, before time.Time, statuses []*GroupStatus, more *bool) error {
	limits, err := Reader{tx: t}.Offsets(topic.ID, mq.Start(before.Format(time.RFC3339Nano)))
	if err != nil {
		return err
	}
	for _, s := range statuses {
		for queue, offset := range s.Committed() {
			limits[queue] = min(limits[queue], offset)
		}
		for _, state := range s.States {
			for _, b := range state.DeadLetters { // not stored yet, and the dead letter will need its message
				limits[b.Queue] = min(limits[b.Queue], b.Offset)
			}
		}
	}
	for queue, limit := range limits {
		// The floor moves in the statement that deletes, so that an append never sees an empty queue with an old floor.
		t.queue(`
			WITH gone AS (
			    DELETE FROM halfpast.log
			    WHERE topic_id = $1 AND queue = $2 AND first_offset + count <= $3::bigint
			      AND first_offset >= (SELECT floor FROM halfpast.floors WHERE topic_id = $1 AND queue = $2)
			      AND first_offset < (SELECT least(floor + $4::int, $3) FROM halfpast.floors WHERE topic_id = $1 AND queue = $2)
			    RETURNING first_offset + count AS floor, stored_at, written_in)
			UPDATE halfpast.floors f SET floor = g.floor, stored_at = g.stored_at,
			    written_in = (SELECT written_in FROM gone WHERE gone.floor = g.floor)
			FROM (SELECT max(floor) AS floor, max(stored_at) AS stored_at FROM gone) g
			WHERE topic_id = $1 AND queue = $2 AND g.floor IS NOT NULL
			RETURNING f.floor`, topic.ID, queue, limit, retentionStep).each(func(row pgx.Row) error {
			var floor int64
			err := row.Scan(&floor)
			*more = *more || floor+maxRowMessages < limit
			return err
		})
	}
	t.dropRuns(topic.ID)
	return nil
}

// Sweep deletes idempotency keys and decisions that have been kept long enough.
func (r Upkeep) Sweep(ctx context.Context) (more bool, err error) {
	var keys, decisions int64
	err = r.write(ctx, func(t *tx) error {
		t.queue(`DELETE FROM halfpast.idempotency_keys WHERE ctid = ANY(ARRAY(
			SELECT ctid FROM halfpast.idempotency_keys WHERE created_at < now() - $1::interval
			ORDER BY created_at LIMIT $2 FOR UPDATE SKIP LOCKED))`, mq.IdempotencyMemory, sweepStep).count(&keys)
		t.queue(`DELETE FROM halfpast.transactions WHERE ctid = ANY(ARRAY(
			SELECT t.ctid FROM halfpast.producers p, unnest('{committed,rolled_back}'::text[]) s (state), LATERAL (
			    SELECT ctid FROM halfpast.transactions
			    WHERE producer_id = p.id AND state = s.state AND prepared_at < now() - $1::interval AND decided_at < now() - $1::interval
			    ORDER BY prepared_at LIMIT $2 FOR UPDATE SKIP LOCKED) t
			LIMIT $2))`, mq.DecisionMemory, sweepStep).count(&decisions)
		return nil
	})
	return keys == sweepStep || decisions == sweepStep, err
}

// ForgetConsumers forgets the broadcast consumers that have been idle for too long.
func (r Upkeep) ForgetConsumers(ctx context.Context) (more bool, err error) {
	const step = 100
	var idle []stateKey
	err = r.read(ctx, func(t *tx) error {
		collect(t.queue(`
			SELECT g.id, s.consumer FROM halfpast.groups g, LATERAL (
			    SELECT consumer FROM halfpast.group_states WHERE group_id = g.id AND seen_until_ms < $1 - g.consumer_expiry_ms
			    ORDER BY seen_until_ms LIMIT $2) s
			WHERE g.consumer_expiry_ms IS NOT NULL LIMIT $2`, r.Now().UnixMilli(), step),
			&idle, func(k *stateKey) []any { return []any{&k.group, &k.consumer} })
		return nil
	})
	for i := 0; i < len(idle) && err == nil; i++ {
		var groups []*mq.Group
		if groups, err = (Groups{r.database}).ByID(ctx, []int64{idle[i].group}); len(groups) > 0 && err == nil {
			err = r.forget(ctx, groups[0], idle[i].consumer)
		}
	}
	return len(idle) == step, err
}

func (r *database) forget(ctx context.Context, g *mq.Group, consumer string) error {
	return r.change(ctx, g, consumer, func(t *tx, m *group.Machine) error {
		left, forgotten := m.Forget()
		if !forgotten {
			return nil
		}
		t.queue(`UPDATE halfpast.groups SET expired = expired + $2 WHERE id = $1`, g.ID, left)
		if m.Dead == 0 && m.Redriving == 0 { // else the state stays, to count them
			t.queue(`DELETE FROM halfpast.group_states WHERE group_id = $1 AND consumer = $2`, g.ID, consumer)
			m.Dirty = false
		}
		return nil
	})
}

// garbageTables lists, for each kind of deleted thing, the tables that may still hold its rows.
var garbageTables = map[string][]struct {
	name string
	step int64
}{
	"topic":    {{"timers", sweepStep}, {"log", logSweepStep}, {"lookup_slots", sweepStep}, {"lookup_runs", sweepStep}},
	"group":    {{"retries", sweepStep}, {"dead_letters", sweepStep}, {"group_states", sweepStep}},
	"producer": {{"transactions", sweepStep}},
}

// FreeGarbage deletes rows of a deleted topic, group or producer.
func (r Upkeep) FreeGarbage(ctx context.Context) (more bool, err error) {
	err = r.write(ctx, func(t *tx) error {
		var id int64
		var kind string
		t.queue(`SELECT id, kind FROM halfpast.garbage LIMIT 1 FOR UPDATE SKIP LOCKED`).scan(&id, &kind)
		if err := t.flush(); err != nil || id == 0 {
			return err
		}
		more = true
		for _, table := range garbageTables[kind] {
			var n int64
			// Locked rows are skipped, as they are timers that a firing is about to drop.
			t.queue(`DELETE FROM halfpast.`+table.name+` WHERE ctid = ANY(ARRAY(
				SELECT ctid FROM halfpast.`+table.name+` WHERE `+kind+`_id = $1 LIMIT $2 FOR UPDATE SKIP LOCKED))`, id, table.step).count(&n)
			if err := t.flush(); err != nil || n == table.step {
				return err
			}
		}
		t.queue(`DELETE FROM halfpast.garbage WHERE id = $1`, id)
		return nil
	})
	return more, err
}
