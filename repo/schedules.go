package repo

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/halfpast/halfpast/internal/mq"
)

// Schedules are the cron schedules of topics.
type Schedules struct{ *database }

// scheduleColumns are of s, a schedule, and t, its topic.
const scheduleColumns = `t.id, t.name, t.queues, t.priority, s.name, s.cron, s.timezone, s.message, s.next_at, s.last_at,
	s.paused, coalesce(s.error, '')`

const schedulesWithTopics = `halfpast.schedules s JOIN halfpast.topics t ON t.id = s.topic_id`

func scheduleFields(s *mq.Schedule) []any {
	return append(topicRefFields(&s.Topic), &s.Name, &s.Cron, &s.Timezone, &s.Message, &s.NextAt, &s.LastAt, &s.Paused, &s.Error)
}

// schedule returns a schedule, or nil. lock is empty, or a locking clause.
func (t *tx) schedule(topicID int64, name, lock string) (*mq.Schedule, error) {
	var found []mq.Schedule
	collect(t.queue(`SELECT `+scheduleColumns+` FROM `+schedulesWithTopics+` WHERE s.topic_id = $1 AND s.name = $2 `+lock,
		topicID, name), &found, scheduleFields)
	err := t.flush()
	return first(found), err
}

// Get returns a schedule, or nil.
func (r Schedules) Get(ctx context.Context, topicID int64, name string) (s *mq.Schedule, err error) {
	err = r.read(ctx, func(t *tx) error {
		s, err = t.schedule(topicID, name, "")
		return err
	})
	return s, err
}

// List returns a page of a topic's schedules, by name.
func (r Schedules) List(ctx context.Context, topicID int64, page mq.Page) (schedules []mq.Schedule, next *string, err error) {
	fill := mq.NewPageFill[mq.Schedule](page)
	err = r.read(ctx, func(t *tx) error {
		t.queue(`SELECT `+scheduleColumns+` FROM `+schedulesWithTopics+` WHERE s.topic_id = $1 AND s.name > $2 ORDER BY s.name LIMIT $3`,
			topicID, page.After.Text, page.Limit+1).each(func(row pgx.Row) error {
			var s mq.Schedule
			err := row.Scan(scheduleFields(&s)...)
			fill.Add(s, mq.PageKey{Text: s.Name}, len(s.Message))
			return err
		})
		return nil
	})
	return fill.Items, fill.Next(), err
}

// Put stores what change makes of a schedule, or of an empty one if there is none.
func (r Schedules) Put(ctx context.Context, topic, name string, change func(mq.Schedule) (mq.Schedule, error)) (s mq.Schedule, created bool, err error) {
	err = r.put(ctx, func(t *tx) error {
		t.lockTopicShared(topic)
		parent, err := t.topic(topic)
		if err != nil {
			return err
		}
		was, err := t.schedule(parent.ID, name, `FOR UPDATE OF s`)
		if err != nil {
			return err
		}
		created = was == nil
		store := `UPDATE halfpast.schedules SET cron = $3, timezone = $4, message = $5, next_at = $6, paused = $7, error = NULL
			WHERE topic_id = $1 AND name = $2`
		if created {
			was = &mq.Schedule{Name: name, Topic: parent.TopicRef}
			store = `INSERT INTO halfpast.schedules (topic_id, name, cron, timezone, message, next_at, paused)
				VALUES ($1, $2, $3, $4, $5, $6, $7)`
		}
		s, err = change(*was)
		if err != nil {
			return err
		}
		s.Error = ""
		t.queue(store, parent.ID, name, s.Cron, s.Timezone, s.Message, s.NextAt, s.Paused)
		return t.describePut(created, was.Settings(), s.Settings())
	})
	return s, created, err
}

// NoteRun records that a schedule has just been run by hand.
func (r Schedules) NoteRun(ctx context.Context, topicID int64, name string) error {
	return r.write(ctx, func(t *tx) error {
		t.queue(`UPDATE halfpast.schedules SET last_at = statement_timestamp() WHERE topic_id = $1 AND name = $2`, topicID, name)
		return nil
	})
}

// Delete deletes a schedule, and reports whether there was one.
func (r Schedules) Delete(ctx context.Context, topicID int64, name string) (bool, error) {
	var n int64
	err := r.write(ctx, func(t *tx) error {
		t.queue(`DELETE FROM halfpast.schedules WHERE topic_id = $1 AND name = $2`, topicID, name).count(&n)
		err := t.flush()
		if n == 0 {
			t.unchanged()
		}
		return err
	})
	return n > 0, err
}
