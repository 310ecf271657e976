package repo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/halfpast/halfpast/internal/mq"
)

// Schedules are the cron schedules of topics.
type Schedules struct{ *database }

const maxFireSchedules = 16

// schedules returns the schedules that meet a condition on s and on t, their topic, as far as they fit a page.
func (t *tx) schedules(page *pageFill, condition string, args ...any) (found []mq.Schedule, err error) {
	t.queue(`SELECT s.name, s.cron, s.timezone, s.message, s.next_at, s.last_at, t.id, t.name, t.queues, t.priority
		FROM halfpast.schedules s JOIN halfpast.topics t ON t.id = s.topic_id WHERE `+condition, args...).
		each(func(row pgx.Row) error {
			var s mq.Schedule
			err := row.Scan(&s.Name, &s.Cron, &s.Timezone, &s.Message, &s.NextAt, &s.LastAt,
				&s.Topic.ID, &s.Topic.Name, &s.Topic.Queues, &s.Topic.Priority)
			if err != nil || !page.take(len(s.Message)) {
				return err
			}
			found = append(found, s)
			return err
		})
	err = t.flush()
	return found, err
}

// List returns up to limit of a topic's schedules, by name, starting at the given one, and whether there
// are more.
func (r Schedules) List(ctx context.Context, topicID int64, from string, limit int) (list []mq.Schedule, more bool, err error) {
	err = r.read(ctx, func(t *tx) error {
		page := pageFill{limit: limit}
		found, err := t.schedules(&page, `s.topic_id = $1 AND s.name >= $2 ORDER BY s.name LIMIT $3`, topicID, from, limit+1)
		for _, s := range found {
			list = append(list, s)
		}
		more = page.more
		return err
	})
	return list, more, err
}

// Put stores what change makes of a schedule, or of an empty one if there is none.
func (r Schedules) Put(ctx context.Context, topic, name string, change func(mq.Schedule) (mq.Schedule, error)) (s mq.Schedule, created bool, err error) {
	err = r.put(ctx, func(t *tx) error {
		t.lockCatalogShared()
		parent, err := t.topic(topic)
		if err != nil {
			return err
		}
		found, err := t.schedules(&pageFill{limit: 1}, `s.topic_id = $1 AND s.name = $2 FOR UPDATE OF s`, parent.ID, name)
		if err != nil {
			return err
		}
		store := `INSERT INTO halfpast.schedules (topic_id, name, cron, timezone, message, next_at) VALUES ($1, $2, $3, $4, $5, $6)`
		s = mq.Schedule{Name: name, Topic: parent.TopicRef}
		if created = len(found) == 0; !created {
			s = found[0]
			store = `UPDATE halfpast.schedules SET cron = $3, timezone = $4, message = $5, next_at = $6 WHERE topic_id = $1 AND name = $2`
		}
		if s, err = change(s); err != nil {
			return err
		}
		t.queue(store, parent.ID, name, s.Cron, s.Timezone, s.Message, s.NextAt)
		return err
	})
	return s, created, err
}

// Delete deletes a schedule, and reports whether there was one.
func (r Schedules) Delete(ctx context.Context, topicID int64, name string) (bool, error) {
	var n int64
	err := r.write(ctx, func(t *tx) error {
		t.queue(`DELETE FROM halfpast.schedules WHERE topic_id = $1 AND name = $2`, topicID, name).count(&n)
		return nil
	})
	return n > 0, err
}

// Fire publishes for the schedules that are due, and reports whether there may be more. The row lock makes
// that once for each occurrence, and counting the next from now makes it once after downtime.
func (r Schedules) Fire(ctx context.Context) (more bool, err error) {
	var faults error
	err = r.write(ctx, func(t *tx) error {
		var now time.Time
		t.lockCatalogShared()
		t.queue(`SELECT statement_timestamp()`).scan(&now)
		if err := t.flush(); err != nil {
			return err
		}
		page := pageFill{limit: maxFireSchedules}
		due, err := t.schedules(&page, `s.next_at <= $1 ORDER BY s.next_at LIMIT $2 FOR UPDATE OF s SKIP LOCKED`, now, page.limit+1)
		if err != nil {
			return err
		}
		var w mq.Write
		for _, s := range due {
			draft, draftErr := s.Draft(now)
			next, nextErr := mq.NextOccurrence(&s, now)
			if err := cmp.Or(draftErr, nextErr); err != nil { // as when this machine lacks its time zone: it must not stop the others
				faults = errors.Join(faults, fmt.Errorf("schedule %q of topic %q: %s", s.Name, s.Topic.Name, err.Error()))
				t.queue(`UPDATE halfpast.schedules SET next_at = $3 WHERE topic_id = $1 AND name = $2`, s.Topic.ID, s.Name, now.Add(time.Minute))
				continue
			}
			w.Drafts = append(w.Drafts, draft)
			t.queue(`UPDATE halfpast.schedules SET next_at = $3, last_at = $4 WHERE topic_id = $1 AND name = $2`,
				s.Topic.ID, s.Name, next, now)
		}
		more = page.more
		return r.apply(t, []*mq.Write{&w})
	})
	return more, cmp.Or(err, faults)
}
