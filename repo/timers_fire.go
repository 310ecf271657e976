package repo

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"github.com/halfpast/halfpast/internal/mq"
)

// TimerMark is a place in the order in which a topic's timers fire.
type TimerMark struct {
	Due time.Time
	Seq int64
}

// Before reports whether a timer at this mark fires before one at the other.
func (m TimerMark) Before(other TimerMark) bool {
	return cmp.Or(m.Due.Compare(other.Due), cmp.Compare(m.Seq, other.Seq)) < 0
}

// Firing is the outcome of one call to Fire.
type Firing struct {
	Dues []time.Time // of the timers that entered the log
	Next TimerMark   // the topic's next timer, or zero; in the past if there were too many for one call
	Held bool        // none may fire for now, as the topic is in the middle of a release of waiting commits
}

// fireJob is one topic's part in a commit that fires timers.
type fireJob struct {
	Firing
	topicID int64
	from    TimerMark
	limit   int

	// The first timer that it took, which is the one to set aside if it cannot be fired even alone.
	firstName string
	firstID   uuid.UUID
}

// Fire moves a bounded number of a topic's due timers to its log. Calls for different topics share a commit; only one
// at a time may be made for a topic. Timers before from are not looked for, which spares it the dead rows of earlier
// firings.
func (r Timers) Fire(ctx context.Context, topicID int64, from TimerMark) (Firing, error) {
	job := &fireJob{topicID: topicID, from: from}
	move := func(limit int) error {
		job.limit = limit
		return r.firings.do(ctx, job, 0)
	}
	setAside := func(t *tx, cause string) {
		t.lock(timerLockClass, idLock(topicID))
		t.queue(`
			WITH aside AS (DELETE FROM halfpast.timers WHERE topic_id = $1 AND name = $2 AND id = $3 RETURNING *), kept AS (
			    INSERT INTO halfpast.set_aside (source, topic, error, content)
			    SELECT 'timers', (SELECT name FROM halfpast.topics WHERE id = $1), $4, to_jsonb(aside) FROM aside)`+requireOneRow,
			topicID, job.firstName, [16]byte(job.firstID), cause)
	}
	switch err := r.step(ctx, line{mq.TopicRef{ID: topicID}, move, setAside}); {
	case errors.Is(err, ErrTopicGone):
		return Firing{}, nil
	case err != nil:
		return Firing{}, err
	}
	return job.Firing, nil
}

// fireJobs is a FROM list with a row u for each job whose topic still exists and may fire. The arguments are fireArguments'.
const fireJobs = `unnest($1::bigint[], $2::timestamptz[], $3::bigint[], $4::int[]) u (topic_id, from_due, from_seq, most),
	LATERAL (SELECT FROM halfpast.topics WHERE id = u.topic_id AND NOT ` + timersHeld + ` OFFSET 0) topic`

func fireArguments(jobs []*fireJob) []any {
	return []any{
		mapSlice(jobs, func(j *fireJob) int64 { return j.topicID }),
		mapSlice(jobs, func(j *fireJob) time.Time { return j.from.Due }),
		mapSlice(jobs, func(j *fireJob) int64 { return j.from.Seq }),
		mapSlice(jobs, func(j *fireJob) int32 { return rowShare(j.limit, len(jobs)) }),
	}
}

var takeDueTimers = `
	DELETE FROM halfpast.timers t WHERE ctid = ANY(ARRAY(SELECT place FROM (` + fairShare(`
	    SELECT due.* FROM `+fireJobs+`, LATERAL (
	        SELECT ctid AS place, bytes AS size, sum(bytes) OVER (ORDER BY due_at, seq ROWS UNBOUNDED PRECEDING) AS upto
	        FROM halfpast.timers
	        WHERE topic_id = u.topic_id AND (due_at, seq) >= (from_due, from_seq) AND due_at <= statement_timestamp()
	        ORDER BY due_at, seq LIMIT most) due`, `$5`) + `) taken))
	RETURNING topic_id, queue, ` + timerColumns

// dueTimer is a timer that has been taken from the table.
type dueTimer struct {
	mq.Timer
	topicID int64
	queue   int
}

// flushFirings deletes due timers and appends them, in one transaction. The timer locks make nodes take turns, so each
// queue's timers go in by due time.
func (r *database) flushFirings(ctx context.Context, jobs []*fireJob) error {
	byTopic := make(map[int64]*fireJob, len(jobs))
	for _, job := range jobs {
		job.Firing = Firing{}
		job.firstName = ""
		byTopic[job.topicID] = job
	}
	return r.write(ctx, func(t *tx) error {
		var due []dueTimer
		topics := map[int64]mq.TopicRef{}
		t.lock(timerLockClass, mapSlice(jobs, func(j *fireJob) int32 { return idLock(j.topicID) })...)
		collect(t.queue(takeDueTimers, append(fireArguments(jobs), maxStepBytes)...), &due, func(d *dueTimer) []any {
			return append([]any{&d.topicID, &d.queue}, timerFields(&d.Timer)...)
		})
		t.queue(`
			SELECT t.id, t.name, t.queues, t.priority, next.due_at, coalesce(next.seq, 0), `+timersHeld+`
			FROM unnest($1::bigint[], $2::timestamptz[], $3::bigint[]) u (topic_id, from_due, from_seq)
			CROSS JOIN LATERAL (SELECT * FROM halfpast.topics WHERE id = u.topic_id OFFSET 0) t
			LEFT JOIN LATERAL (
			    SELECT due_at, seq FROM halfpast.timers
			    WHERE topic_id = u.topic_id AND (due_at, seq) >= (from_due, from_seq) AND due_at < 'infinity'
			    ORDER BY due_at, seq LIMIT 1) next ON true`, fireArguments(jobs)[:3]...).
			each(func(row pgx.Row) error {
				var topic mq.TopicRef
				var nextDue *time.Time
				var nextSeq int64
				var held bool
				if err := row.Scan(append(topicRefFields(&topic), &nextDue, &nextSeq, &held)...); err != nil {
					return err
				}
				topics[topic.ID] = topic
				byTopic[topic.ID].Next = TimerMark{Due: mq.Deref(nextDue), Seq: nextSeq}
				byTopic[topic.ID].Held = held
				return nil
			})
		if err := t.flush(); err != nil {
			return err
		}

		slices.SortFunc(due, func(a, b dueTimer) int { return cmp.Or(a.Due.Compare(b.Due), cmp.Compare(a.Seq, b.Seq)) })
		w := &mq.Write{Drafts: make([]mq.Draft, 0, len(due))}
		bytes := 0
		for _, timer := range due {
			bytes += len(timer.Message.Body)
			topic, exists := topics[timer.topicID]
			if !exists {
				continue // deleted between the two statements, by force
			}
			job := byTopic[timer.topicID]
			if len(job.Dues) == 0 {
				job.firstName = timer.Name
				job.firstID = timer.Message.ID
			}
			job.Dues = append(job.Dues, timer.Due)
			draft, err := timer.Fired(topic, timer.queue)
			if err != nil {
				return badRow(err)
			}
			w.Drafts = append(w.Drafts, draft)
		}
		t.noteHeld(-bytes)
		return r.apply(t, []*mq.Write{w})
	})
}
