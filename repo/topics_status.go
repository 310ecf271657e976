package repo

import (
	"context"
	"strconv"

	"github.com/jackc/pgx/v5"

	"github.com/halfpast/halfpast/internal/mq"
)

// TopicStatus is a topic and what it holds.
type TopicStatus struct {
	mq.Topic
	Floors, Heads []int64
	Timers        int64 // counted up to mq.CountLimit
	SetAside      int64 // likewise
	RetainedBy    []string
	Errors        []mq.JobError
}

// Appended counts the messages that ever entered the log.
func (s *TopicStatus) Appended() int64 { return sum(s.Heads) }

// Stored counts the messages in the log.
func (s *TopicStatus) Stored() int64 { return sum(s.Heads) - sum(s.Floors) }

func sum(numbers []int64) (total int64) {
	for _, n := range numbers {
		total += n
	}
	return total
}

// Status returns the status of one topic, or a not-found error.
func (r Topics) Status(ctx context.Context, name string) (status *TopicStatus, err error) {
	err = r.snapshot(ctx, func(t *tx) error {
		status, err = r.topicStatus(t, name)
		return err
	})
	return status, err
}

// List returns a page of the topics that match one of the LIKE patterns, by name.
func (r Topics) List(ctx context.Context, patterns []string, page mq.Page) (statuses []*TopicStatus, next *string, err error) {
	err = r.snapshot(ctx, func(t *tx) error {
		statuses, err = r.topicStatuses(t, `name > $1 AND name LIKE ANY($2) ORDER BY name LIMIT $3`, page.After.Text, patterns, page.Limit+1)
		return err
	})
	statuses, next = mq.Fill(statuses, page, func(s *TopicStatus) mq.PageKey { return mq.PageKey{Text: s.Name} })
	return statuses, next, err
}

func (r *database) topicStatus(t *tx, name string) (*TopicStatus, error) {
	statuses, err := r.topicStatuses(t, `name = $1`, name)
	if err != nil {
		return nil, err
	}
	if len(statuses) == 0 {
		return nil, mq.NoTopic(name)
	}
	return statuses[0], nil
}

// topicStatuses returns the statuses of the topics that meet a condition, as for topics.
func (r *database) topicStatuses(t *tx, condition string, args ...any) (statuses []*TopicStatus, err error) {
	byID := map[int64]*TopicStatus{}
	var ids, heldBack []int64
	t.queue(`
		SELECT `+topicColumns+`, q.floors, q.heads, t.keep_unconsumed AND coalesce(q.oldest + `+keepFor+` < now(), false),
		       (SELECT count(*) FROM (
		            SELECT FROM halfpast.timers WHERE topic_id = t.id AND due_at > 'epoch' ORDER BY due_at DESC LIMIT `+countLimit+`) c),
		       (SELECT count(*) FROM (SELECT FROM halfpast.set_aside WHERE topic = t.name LIMIT `+countLimit+`) c)
		FROM (SELECT * FROM halfpast.topics WHERE `+condition+`) t, LATERAL (
		    SELECT array_agg(floor) AS floors, array_agg(head) AS heads, min(`+oldestStoredAt+`) AS oldest
		    FROM (SELECT * FROM halfpast.bounds WHERE topic_id = t.id ORDER BY queue) b) q`, args...).
		each(func(row pgx.Row) error {
			s := new(TopicStatus)
			var held bool
			err := row.Scan(append(topicFields(&s.Topic), &s.Floors, &s.Heads, &held, &s.Timers, &s.SetAside)...)
			statuses = append(statuses, s)
			ids = append(ids, s.ID)
			byID[s.ID] = s
			if held {
				heldBack = append(heldBack, s.ID)
			}
			return err
		})
	if err := t.flush(); err != nil || len(statuses) == 0 {
		return nil, err
	}
	// A release's error is stored under its chain's id. Of several that hold one topic's timers, the oldest shows.
	t.queue(`
		SELECT DISTINCT ON (topic_id, job) * FROM (
		    SELECT topic_id, job, error, since FROM halfpast.job_errors WHERE topic_id = ANY($1)
		    UNION ALL
		    SELECT held.id, job, error, since FROM halfpast.waiting_chains c,
		    LATERAL (SELECT * FROM halfpast.job_errors WHERE topic_id = c.id OFFSET 0) e, unnest(c.topic_ids) held (id)
		    WHERE c.releasing AND held.id = ANY($1)) errors
		ORDER BY topic_id, job, since`, ids).
		each(func(row pgx.Row) error {
			var id int64
			var e mq.JobError
			if err := row.Scan(&id, &e.Kind, &e.Error, &e.Since); err != nil {
				return err
			}
			byID[id].Errors = append(byID[id].Errors, e)
			return nil
		})
	if len(heldBack) == 0 {
		return statuses, t.flush()
	}
	groups, err := r.readStatuses(t, `t.id = ANY($1) ORDER BY g.name`, heldBack)
	for _, g := range groups {
		s := byID[g.Group.Topic.ID]
		if !g.Oldest.IsZero() && r.Now().Sub(g.Oldest) > s.KeepFor {
			s.RetainedBy = append(s.RetainedBy, g.Group.Name)
		}
	}
	return statuses, err
}

// SetAside counts the rows that have been set aside, by the table that they came from.
func (r Upkeep) SetAside(ctx context.Context) (outbox, timers int64, err error) {
	err = r.read(ctx, func(t *tx) error {
		t.queue(`SELECT count(*) FILTER (WHERE source = 'outbox'), count(*) FILTER (WHERE source = 'timers') FROM halfpast.set_aside`).
			scan(&outbox, &timers)
		return nil
	})
	return outbox, timers, err
}

var countLimit = strconv.Itoa(mq.CountLimit)
