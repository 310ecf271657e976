package repo

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"time"

	"github.com/halfpast/halfpast/internal/mq"
)

// One step of retention deletes at most this much of a topic's log.
const (
	retentionRows  = 4096
	retentionBytes = 32 << 20 // past the first row
)

// keepFor is the retention of a topic t.
const keepFor = `t.keep_for_ms * interval '1 ms'`

// oldestStoredAt is when the oldest message of b, a row of halfpast.bounds, was stored. It is NULL for an empty queue.
const oldestStoredAt = `CASE WHEN b.head > b.floor THEN (
	SELECT stored_at FROM halfpast.log WHERE topic_id = b.topic_id AND queue = b.queue AND first_offset = b.floor) END`

// Retention is what one step of retention has left.
type Retention struct {
	More      bool       // there is more to delete now
	HeldBack  bool       // some group keeps messages that are past retention
	ExpiresAt *time.Time // when the next message will be past it, in a queue that is not held back
}

// Retain deletes a bounded number of a topic's messages that are past retention, from the tail of each queue.
func (r Upkeep) Retain(ctx context.Context, topicID int64) (left Retention, err error) {
	began := r.Now() // before the settings are read, so that old ones never take a message that came after a change
	var topics []mq.Topic
	var groups []*GroupStatus
	// In one snapshot, or a message on its way from its retry row back to its state could be seen in neither.
	err = r.snapshot(ctx, func(t *tx) error {
		topics, err = t.topics(`id = $1`, topicID)
		if err == nil && len(topics) > 0 && topics[0].KeepUnconsumed {
			groups, err = r.readStatuses(t, `t.id = $1`, topicID)
		}
		return err
	})
	if err != nil || len(topics) == 0 {
		return left, err
	}
	err = r.write(ctx, func(t *tx) error {
		left, err = t.retain(topics[0], began.Add(-topics[0].KeepFor-time.Millisecond), groups)
		return err
	})
	if errors.Is(err, ErrTopicGone) {
		return Retention{}, nil
	}
	for _, s := range groups {
		if err == nil {
			err = States(r).StoreDeadLetters(ctx, s)
		}
	}
	for _, s := range groups {
		err = cmp.Or(err, s.Err) // a group that cannot be read has held everything back
	}
	return left, err
}

// retain deletes what was stored before a time and is finished by the given groups.
func (t *tx) retain(topic mq.Topic, before time.Time, groups []*GroupStatus) (left Retention, err error) {
	versions := map[int64]int64{}
	t.lock(upkeepLockClass, upkeepLock(topic.ID))
	t.queue(`SELECT id, revision FROM halfpast.groups WHERE topic_id = $1 AND $2`, topic.ID, topic.KeepUnconsumed).into(versions)
	limits, err := Reader{tx: t}.Offsets(topic.ID, mq.Start(before.Format(time.RFC3339Nano)))
	if err != nil {
		return left, err
	}
	seen := map[int64]int64{}
	for _, s := range groups {
		seen[s.Group.ID] = s.Group.Version
		holdBack(limits, s)
	}
	if !maps.Equal(versions, seen) { // a group has been created or sought since the snapshot
		return Retention{More: true}, nil
	}
	t.queue(deleteTails, topic.ID, limits, retentionRows/topic.Queues, retentionBytes)
	t.queue(`
		SELECT coalesce(bool_or(l.first_offset + l.count <= ($2::bigint[])[f.queue + 1]), false),
		       coalesce(bool_or(l.stored_at < $3), false),
		       min(l.stored_at) FILTER (WHERE l.stored_at >= $3) + $4::interval
		FROM halfpast.floors f, LATERAL (
		    SELECT * FROM halfpast.log WHERE topic_id = f.topic_id AND queue = f.queue AND first_offset = f.floor OFFSET 0) l
		WHERE f.topic_id = $1`, topic.ID, limits, before, topic.KeepFor).scan(&left.More, &left.HeldBack, &left.ExpiresAt)
	t.dropRuns(topic.ID)
	err = t.flush()
	return left, err
}

// holdBack lowers each queue's limit to the first message that a group still needs.
func holdBack(limits []int64, s *GroupStatus) {
	for queue, offset := range s.Committed() {
		limits[queue] = min(limits[queue], offset)
	}
	for _, state := range s.States {
		for _, letter := range state.DeadLetters { // not stored yet, and it will need a copy of its message
			limits[letter.Queue] = min(limits[letter.Queue], letter.Offset)
		}
	}
}

// deleteTails deletes the oldest rows of a topic ($1) that end at or before each queue's limit ($2). The floors move in
// the same statement, so that an append never sees an empty queue with an old floor.
var deleteTails = `
	WITH gone AS (
	    DELETE FROM halfpast.log WHERE ctid = ANY(ARRAY(SELECT place FROM (` + fairShare(`
	        SELECT l.* FROM halfpast.floors f, LATERAL (
	            SELECT ctid AS place, bytes AS size, sum(bytes) OVER (ORDER BY first_offset ROWS UNBOUNDED PRECEDING) AS upto
	            FROM halfpast.log
	            WHERE topic_id = f.topic_id AND queue = f.queue AND first_offset >= f.floor
	              AND first_offset < ($2::bigint[])[f.queue + 1] AND first_offset + count <= ($2::bigint[])[f.queue + 1]
	            ORDER BY first_offset LIMIT $3) l
	        WHERE f.topic_id = $1`, `$4`) + `) taken))
	    RETURNING queue, first_offset + count AS floor, stored_at, written_in)
	UPDATE halfpast.floors f SET (floor, stored_at, written_in) = (
	    SELECT floor, stored_at, written_in FROM gone WHERE queue = f.queue ORDER BY floor DESC LIMIT 1)
	WHERE topic_id = $1 AND queue = ANY(ARRAY(SELECT DISTINCT queue FROM gone))`
