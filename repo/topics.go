package repo

import (
	"context"

	"github.com/halfpast/halfpast/internal/mq"
)

// Topics are the topics and their settings.
type Topics struct{ *database }

const topicColumns = `t.id, t.name, t.queues, t.priority, t.retention, t.keep_for_ms * 1000000, t.keep_unconsumed, t.created_at`

func topicRefFields(t *mq.TopicRef) []any { return []any{&t.ID, &t.Name, &t.Queues, &t.Priority} }

func topicFields(t *mq.Topic) []any {
	return append(topicRefFields(&t.TopicRef), &t.Retention, (*int64)(&t.KeepFor), &t.KeepUnconsumed, &t.CreatedAt)
}

// topics returns the topics that meet a condition on t. The condition may go on to ORDER BY.
func (t *tx) topics(condition string, args ...any) (topics []mq.Topic, err error) {
	collect(t.queue(`SELECT `+topicColumns+` FROM halfpast.topics t WHERE `+condition, args...), &topics, topicFields)
	err = t.flush()
	return topics, err
}

// topic returns a topic, or a not-found error.
func (t *tx) topic(name string) (mq.Topic, error) {
	topics, err := t.topics(`name = $1`, name)
	if err != nil {
		return mq.Topic{}, err
	}
	if len(topics) == 0 {
		return mq.Topic{}, mq.NoTopic(name)
	}
	return topics[0], nil
}

// Get returns a topic, or a not-found error.
func (r Topics) Get(ctx context.Context, name string) (topic mq.Topic, err error) {
	err = r.read(ctx, func(t *tx) error {
		topic, err = t.topic(name)
		return err
	})
	return topic, err
}

// Put stores what change makes of a topic, or of the default one if there is none.
func (r Topics) Put(ctx context.Context, name string, change func(mq.Topic) (mq.Topic, error)) (status *TopicStatus, created bool, err error) {
	err = r.put(ctx, func(t *tx) error {
		t.lockTopicShared(name)
		found, err := t.topics(`name = $1 FOR UPDATE`, name)
		if err != nil {
			return err
		}
		created = len(found) == 0
		was := mq.DefaultTopic(name)
		if !created {
			was = found[0]
		}
		topic, err := change(was)
		if err != nil {
			return err
		}
		if err := t.describePut(created, was.Settings(), topic.Settings()); err != nil {
			return err
		}
		switch {
		case created:
			if err := t.reserveTopic(name); err != nil {
				return err
			}
			t.createTopic(topic, "")
		case topic != was:
			t.queue(`UPDATE halfpast.topics SET retention = $2, keep_for_ms = $3, keep_unconsumed = $4 WHERE id = $1`,
				topic.ID, topic.Retention, topic.KeepFor.Milliseconds(), topic.KeepUnconsumed)
			t.after = append(t.after, func() { r.events.TopicChanged.emit(topic.ID) })
		}
		status, err = r.topicStatus(t, name)
		return err
	})
	return status, created, err
}

// Ensure returns a topic, which it creates with the defaults if it is missing.
func (r Topics) Ensure(ctx context.Context, name string) (topic mq.Topic, err error) {
	err = r.write(ctx, func(t *tx) error {
		t.lockTopicShared(name)
		topic, err = t.ensureTopic(name)
		return err
	})
	return topic, err
}

// ensureTopic is Ensure for a transaction that has locked the name.
func (t *tx) ensureTopic(name string) (mq.Topic, error) {
	if err := t.reserveTopic(name); err != nil {
		return mq.Topic{}, err
	}
	return t.ensureTopicPastQuota(name)
}

func (t *tx) ensureTopicPastQuota(name string) (mq.Topic, error) {
	t.createTopic(mq.DefaultTopic(name), `ON CONFLICT (name) DO NOTHING`)
	return t.topic(name)
}

func (t *tx) createTopic(topic mq.Topic, onConflict string) {
	t.queue(`
		WITH topic AS (
		    INSERT INTO halfpast.topics (id, name, queues, priority, retention, keep_for_ms, keep_unconsumed)
		    VALUES ($1, $2, $3, $4, $5, $6, $7) `+onConflict+` RETURNING id, queues)
		INSERT INTO halfpast.floors (topic_id, queue) SELECT id, generate_series(0, queues - 1) FROM topic`,
		newID(), topic.Name, topic.Queues, topic.Priority, topic.Retention, topic.KeepFor.Milliseconds(), topic.KeepUnconsumed)
}
