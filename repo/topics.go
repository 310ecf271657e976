package repo

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/halfpast/halfpast/internal/mq"
)

// Topics are the topics and their settings.
type Topics struct{ *database }

const topicColumns = `t.id, t.name, t.queues, t.priority, t.retention, t.retention_ms * 1000000, t.keep_unconsumed, t.created_at`

func topicFields(t *mq.Topic) []any {
	return []any{&t.ID, &t.Name, &t.Queues, &t.Priority, &t.Retention, (*int64)(&t.KeepFor), &t.KeepUnconsumed, &t.CreatedAt}
}

// Get returns a topic, or a not-found error.
func (r Topics) Get(ctx context.Context, name string) (topic mq.Topic, err error) {
	err = r.read(ctx, func(t *tx) error {
		topic, err = t.topic(name)
		return err
	})
	return topic, err
}

func (t *tx) topic(name string) (topic mq.Topic, err error) {
	t.queue(`SELECT `+topicColumns+` FROM halfpast.topics t WHERE name = $1`, name).scan(topicFields(&topic)...)
	if err = t.flush(); err == nil && topic.ID == 0 {
		err = mq.NoTopic(name)
	}
	return topic, err
}

// List returns topics by name, from after the given one, among those that match one of the LIKE patterns.
func (r Topics) List(ctx context.Context, patterns []string, after string, limit int) (topics []mq.Topic, err error) {
	err = r.read(ctx, func(t *tx) error {
		collect(t.queue(`SELECT `+topicColumns+` FROM halfpast.topics t WHERE name > $1 AND name LIKE ANY($2) ORDER BY name LIMIT $3`,
			after, patterns, limit), &topics, topicFields)
		return nil
	})
	return topics, err
}

// Put stores what change makes of a topic, or of the default one if there is none.
func (r Topics) Put(ctx context.Context, name string, change func(mq.Topic) (mq.Topic, error)) (topic mq.Topic, created bool, err error) {
	err = r.put(ctx, func(t *tx) error {
		was := mq.DefaultTopic(name)
		t.queue(`SELECT `+topicColumns+` FROM halfpast.topics t WHERE name = $1 FOR UPDATE`, name).scan(topicFields(&was)...)
		if err := t.flush(); err != nil {
			return err
		}
		if topic, err = change(was); err != nil {
			return err
		}
		if created = was.ID == 0; created {
			t.createTopic(&topic, "")
		} else if topic != was {
			t.queue(`UPDATE halfpast.topics SET retention = $2, retention_ms = $3, keep_unconsumed = $4 WHERE id = $1`,
				topic.ID, topic.Retention, topic.KeepFor.Milliseconds(), topic.KeepUnconsumed)
		}
		return nil
	})
	return topic, created, err
}

// Ensure returns a topic, which it creates with the defaults if it is missing.
func (r Topics) Ensure(ctx context.Context, name string) (topic mq.Topic, err error) {
	err = r.write(ctx, func(t *tx) error {
		topic, err = t.ensureTopic(name)
		return err
	})
	return topic, err
}

func (t *tx) ensureTopic(name string) (mq.Topic, error) {
	t.lockCatalogShared()
	t.createTopic(new(mq.DefaultTopic(name)), `ON CONFLICT (name) DO NOTHING`)
	return t.topic(name)
}

func (t *tx) createTopic(topic *mq.Topic, onConflict string) {
	topic.ID = newID()
	t.queue(`
		WITH topic AS (
		    INSERT INTO halfpast.topics (id, name, queues, priority, retention, retention_ms, keep_unconsumed)
		    VALUES ($1, $2, $3, $4, $5, $6, $7) `+onConflict+` RETURNING id, queues, created_at
		), floors AS (
		    INSERT INTO halfpast.floors (topic_id, queue) SELECT id, generate_series(0, queues - 1) FROM topic
		)
		SELECT created_at FROM topic`,
		topic.ID, topic.Name, topic.Queues, topic.Priority, topic.Retention, topic.KeepFor.Milliseconds(), topic.KeepUnconsumed,
	).scan(&topic.CreatedAt)
}

// requireTopics fails the transaction with ErrTopicGone unless the topics exist, and keeps them until it commits.
func (t *tx) requireTopics(topics []mq.TopicRef) {
	t.lockCatalogShared()
	t.queue(`SELECT halfpast.require(count(*) = cardinality($1::bigint[]), 'HP404') FROM halfpast.topics WHERE id = ANY($1)`,
		topicIDs(topics))
}

// topicIDs returns the distinct ids of the topics that exist.
func topicIDs(topics []mq.TopicRef) []int64 {
	ids := []int64{}
	for _, topic := range topics {
		if topic.ID != 0 && (len(ids) == 0 || ids[len(ids)-1] != topic.ID) {
			ids = append(ids, topic.ID)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// Delete deletes a topic with its groups and schedules. Its other rows are freed later, in bounded steps.
func (r Topics) Delete(ctx context.Context, name string, force bool) (id int64, err error) {
	err = r.write(ctx, func(t *tx) error {
		t.lock(lockClass, lockCatalog) // waits for every write in progress, so the checks below hold
		topic, err := t.topic(name)
		if err != nil {
			return err
		}
		if err := r.checkTopicUnused(t, topic, force); err != nil {
			return err
		}
		id = topic.ID
		t.queue(`
			WITH topic AS (DELETE FROM halfpast.topics WHERE id = $1 RETURNING id),
			     floors AS (DELETE FROM halfpast.floors WHERE topic_id = $1),
			     schedules AS (DELETE FROM halfpast.schedules WHERE topic_id = $1),
			     groups AS (DELETE FROM halfpast.groups WHERE topic_id = $1 RETURNING id)
			INSERT INTO halfpast.garbage (id, kind) SELECT id, 'topic' FROM topic UNION ALL SELECT id, 'group' FROM groups`, id)
		return nil
	})
	return id, err
}

func (r *database) checkTopicUnused(t *tx, topic mq.Topic, force bool) error {
	var undecided, timers bool
	t.queue(`SELECT EXISTS (SELECT FROM `+undecidedTransactions+` WHERE $1 = ANY(t.topic_ids)),
		            EXISTS (SELECT FROM halfpast.timers WHERE topic_id = $1)`, topic.ID).scan(&undecided, &timers)
	statuses, err := r.readStatuses(t, `t.id = $1`, topic.ID)
	inUse := func(what string) error {
		return mq.InUse("topic %q has %s; add ?force=true to delete it anyway", topic.Name, what)
	}
	switch {
	case err != nil:
		return err
	case undecided:
		return mq.InUse("topic %q has undecided transactions; commit them or roll them back first", topic.Name)
	case force:
		return nil
	case timers:
		return inUse("pending timers")
	}
	for _, s := range statuses {
		if s.Lag() > 0 {
			return inUse("messages that group " + mq.Quote(s.Group.Name) + " has not consumed")
		}
		if s.Dead() > 0 {
			return inUse("dead letters in group " + mq.Quote(s.Group.Name))
		}
	}
	return nil
}

// Bounds returns the bounds of each of the topics that still exists.
func (r Log) Bounds(ctx context.Context, topicIDs []int64) (bounds map[int64]*mq.Bounds, err error) {
	err = r.read(ctx, func(t *tx) error {
		bounds = t.bounds(topicIDs)
		return nil
	})
	return bounds, err
}

// bounds returns a map that the next flush fills.
func (t *tx) bounds(topicIDs []int64) map[int64]*mq.Bounds {
	all := map[int64]*mq.Bounds{}
	t.queue(`SELECT topic_id, floor, head, stored_at, pg_postmaster_start_time() FROM halfpast.bounds
		WHERE topic_id = ANY($1) ORDER BY topic_id, queue`, topicIDs).each(func(row pgx.Row) error {
		var id, floor, head int64
		var stamp, era time.Time
		if err := row.Scan(&id, &floor, &head, &stamp, &era); err != nil {
			return err
		}
		if all[id] == nil {
			all[id] = &mq.Bounds{Era: era.UnixMicro()}
		}
		b := all[id]
		b.Floors, b.Heads, b.Stamps = append(b.Floors, floor), append(b.Heads, head), append(b.Stamps, stamp)
		return nil
	})
	return all
}

// TopicStatus is what a topic holds.
type TopicStatus struct {
	Bounds     mq.Bounds
	Timers     int64 // counted up to mq.CountLimit
	RetainedBy []string
}

// Statuses returns the status of each of the topics that still exists.
func (r Topics) Statuses(ctx context.Context, topics []mq.Topic) (map[int64]*TopicStatus, error) {
	statuses, byID := map[int64]*TopicStatus{}, map[int64]mq.Topic{}
	var ids []int64
	for _, topic := range topics {
		ids, byID[topic.ID] = append(ids, topic.ID), topic
	}
	err := r.snapshot(ctx, func(t *tx) error {
		bounds, timers := t.bounds(ids), map[int64]int64{}
		t.queue(`SELECT id, (SELECT count(*) FROM (
			SELECT FROM halfpast.timers WHERE topic_id = u.id AND due_at > 'epoch' ORDER BY due_at DESC LIMIT $2) t) FROM unnest($1::bigint[]) u (id)`,
			ids, mq.CountLimit).into(timers)
		groups, err := r.readStatuses(t, `t.id = ANY($1) AND t.keep_unconsumed AND `+hasExpiredRows, ids)
		for id, b := range bounds {
			statuses[id] = &TopicStatus{Bounds: *b, Timers: timers[id]}
		}
		for _, s := range groups {
			if id := s.Group.Topic.ID; !s.Oldest.IsZero() && r.Now().Sub(s.Oldest) > byID[id].KeepFor {
				statuses[id].RetainedBy = append(statuses[id].RetainedBy, s.Group.Name)
			}
		}
		return err
	})
	return statuses, err
}
