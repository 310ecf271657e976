package repo

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/halfpast/halfpast/internal/mq"
)

// scheduleRetry is how long a schedule waits after a run that could not be published.
const scheduleRetry = time.Minute

// scheduleJob is one topic's part in a commit that runs schedules.
type scheduleJob struct {
	topicID int64
	since   time.Time
	limit   int

	next      time.Time
	firstName string // of the first schedule that it took, which is the one to put off if it cannot run even alone
}

// Fire publishes for a bounded number of a topic's due schedules, and returns when the next is due, or zero. Runs that
// fell due before since are missed ones, and one message stands for them all. Calls for different topics share a
// commit; only one at a time may be made for a topic.
func (r Schedules) Fire(ctx context.Context, topicID int64, since time.Time) (next time.Time, err error) {
	job := &scheduleJob{topicID: topicID, since: since}
	move := func(limit int) error {
		job.limit = limit
		return r.scheduleRuns.do(ctx, job, 0)
	}
	putOff := func(t *tx, cause string) {
		t.queue(`WITH aside AS (
			UPDATE halfpast.schedules SET next_at = CASE WHEN NOT paused THEN now() + $3::interval END, error = $4
			WHERE topic_id = $1 AND name = $2 RETURNING 1)`+
			requireOneRow, topicID, job.firstName, scheduleRetry, cause)
	}
	err = r.step(ctx, line{mq.TopicRef{ID: topicID}, move, putOff})
	return job.next, err
}

// dueSchedules locks each row as it takes it, which makes a run happen once whatever a PUT does meanwhile.
var dueSchedules = `
	SELECT ` + scheduleColumns + `, s.place, statement_timestamp() FROM (` + fairShare(`
	    SELECT *, sum(size) OVER (PARTITION BY topic_id ORDER BY next_at ROWS UNBOUNDED PRECEDING) AS upto
	    FROM unnest($1::bigint[], $2::int[]) u (id, most), LATERAL (
	        SELECT *, ctid AS place, length(message) + 1 AS size FROM halfpast.schedules
	        WHERE topic_id >= u.id AND (topic_id, next_at) <= (u.id, statement_timestamp()) AND next_at > '-infinity'
	        ORDER BY topic_id, next_at LIMIT most FOR UPDATE) s`, `$3`) + `) s,
	LATERAL (SELECT * FROM halfpast.topics WHERE id = s.topic_id OFFSET 0) t`

// dueSchedule is a schedule whose row is locked.
type dueSchedule struct {
	mq.Schedule
	row pgtype.TID
}

func (r *database) flushScheduleRuns(ctx context.Context, jobs []*scheduleJob) error {
	byTopic := make(map[int64]*scheduleJob, len(jobs))
	for _, job := range jobs {
		job.next = time.Time{}
		job.firstName = ""
		byTopic[job.topicID] = job
	}
	ids := mapSlice(jobs, func(j *scheduleJob) int64 { return j.topicID })
	shares := mapSlice(jobs, func(j *scheduleJob) int32 { return rowShare(j.limit, len(jobs)) })
	return r.write(ctx, func(t *tx) error {
		var due []dueSchedule
		var now time.Time
		t.lock(timerLockClass, mapSlice(ids, idLock)...)
		collect(t.queue(dueSchedules, ids, shares, maxStepBytes), &due, func(s *dueSchedule) []any {
			return append(scheduleFields(&s.Schedule), &s.row, &now)
		})
		if err := t.flush(); err != nil {
			return err
		}
		var w mq.Write
		for i := range due {
			s := &due[i].Schedule
			job := byTopic[s.Topic.ID]
			if job.firstName == "" {
				job.firstName = s.Name
			}
			draft, err := runSchedule(s, now, job.since)
			if err != nil {
				return badRow(fmt.Errorf("schedule %q: %w", s.Name, err))
			}
			w.Drafts = append(w.Drafts, draft)
		}
		t.queue(`
			UPDATE halfpast.schedules s SET next_at = ($2::timestamptz[])[array_position($1::tid[], s.ctid)], last_at = $3, error = NULL
			WHERE ctid = ANY($1)`,
			mapSlice(due, func(s dueSchedule) pgtype.TID { return s.row }),
			mapSlice(due, func(s dueSchedule) *time.Time { return s.NextAt }), now)
		t.queue(`
			SELECT u.id, s.next_at FROM unnest($1::bigint[]) u (id), LATERAL (
			    SELECT next_at FROM halfpast.schedules
			    WHERE topic_id >= u.id AND (topic_id, next_at) < (u.id, 'infinity') AND next_at > '-infinity'
			    ORDER BY topic_id, next_at LIMIT 1) s`, ids).each(func(row pgx.Row) error {
			var next Due
			if err := row.Scan(&next.ID, &next.At); err != nil {
				return err
			}
			byTopic[next.ID].next = next.At
			return nil
		})
		return r.apply(t, []*mq.Write{&w})
	})
}

// runSchedule returns the message of a due run, and moves the schedule on. The next run is counted from this one's own
// time, so that being late skips none, unless this one was missed.
func runSchedule(s *mq.Schedule, now, since time.Time) (mq.Draft, error) {
	after := *s.NextAt
	if after.Before(since) {
		after = now
	}
	next, err := mq.NextOccurrence(s, after)
	if err != nil {
		return mq.Draft{}, err
	}
	s.NextAt = next
	return s.Draft(now)
}
