package repo

import (
	"cmp"
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/halfpast/halfpast/internal/mq"
)

// moveJob is one topic's part in a commit that moves rows out of the outbox.
type moveJob struct {
	topic string
	limit int

	moved    int
	firstSeq *int64 // of the first row that it took, which is the one to set aside if it cannot be moved even alone
}

// Move publishes a bounded number of a topic's rows, oldest first, and returns how many. Calls for different topics
// share a commit. Calls for one topic share a move, so that its backlog holds one connection however many wait for it.
func (r Outbox) Move(ctx context.Context, topic string) (int, error) {
	moved, err, _ := r.outboxMoving.Do(topic, func() (any, error) { return r.move(context.WithoutCancel(ctx), topic) })
	return moved.(int), err
}

func (r Outbox) move(ctx context.Context, topic string) (int, error) {
	job := &moveJob{topic: topic}
	move := func(limit int) error {
		job.limit = limit
		return r.outboxMoves.do(ctx, job, 0)
	}
	setAside := func(t *tx, cause string) {
		t.lock(outboxLockClass, nameLock(topic))
		t.queue(`
			WITH aside AS (DELETE FROM halfpast.outbox WHERE seq = $1 RETURNING *), kept AS (
			    INSERT INTO halfpast.set_aside (source, topic, error, content)
			    SELECT 'outbox', topic, $2, to_jsonb(aside) FROM aside)`+requireOneRow, job.firstSeq, cause)
	}
	err := r.step(ctx, line{mq.TopicRef{Name: topic}, move, setAside})
	return job.moved, err
}

var takeOutboxRows = `
	DELETE FROM halfpast.outbox WHERE ctid = ANY(ARRAY(SELECT place FROM (` + fairShare(`
	    SELECT o.* FROM unnest($3::text[], $4::int[]) u (topic, most), LATERAL (
	        SELECT ctid AS place, length(body) + 1 AS size,
	               sum(length(body) + 1) OVER (ORDER BY topic, seq ROWS UNBOUNDED PRECEDING) AS upto
	        FROM halfpast.outbox WHERE (topic, seq) > (u.topic, `+currentFloor+`) AND topic <= u.topic
	        ORDER BY topic, seq LIMIT most) o`, `$5`) + `) taken))
	RETURNING seq, topic, id, is_binary, fields, body, pg_current_xact_id()::text::bigint,
	          CASE WHEN isfinite(published_at) THEN published_at ELSE now() END`

func (r *database) flushOutboxMoves(ctx context.Context, jobs []*moveJob) error {
	byTopic := make(map[string]*moveJob, len(jobs))
	for _, job := range jobs {
		job.moved = 0
		job.firstSeq = nil
		byTopic[job.topic] = job
	}
	names := mapSlice(jobs, func(j *moveJob) string { return j.topic })
	shares := mapSlice(jobs, func(j *moveJob) int32 { return rowShare(j.limit, len(jobs)) })
	return r.write(ctx, func(t *tx) error {
		var rows []mq.OutboxRow
		var xid int64
		if err := t.awaitPreparedPublishes(); err != nil {
			return err
		}
		t.lockTopicShared(names...)
		t.lock(outboxLockClass, mapSlice(names, nameLock)...)
		collect(t.queue(takeOutboxRows, r.outboxFloor.arguments(names, shares, maxStepBytes)...), &rows, func(o *mq.OutboxRow) []any {
			return []any{&o.Seq, &o.Topic, (*[16]byte)(&o.ID), &o.Binary, &o.Fields, &o.Body, &xid, &o.PublishedAt}
		})
		topics := t.topicRefs(names)
		if err := t.flush(); err != nil || len(rows) == 0 {
			return err
		}

		// By topic, so that two nodes create missing topics in the same order.
		slices.SortFunc(rows, func(a, b mq.OutboxRow) int { return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Seq, b.Seq)) })
		w := &mq.Write{Deferred: true}
		var lastSeq int64
		for _, row := range rows {
			job := byTopic[row.Topic]
			if job.moved == 0 {
				job.firstSeq = &row.Seq
			}
			job.moved++
			lastSeq = max(lastSeq, row.Seq)
			draft, err := t.outboxDraft(row, topics)
			if err != nil {
				return err
			}
			w.Drafts = append(w.Drafts, draft)
		}
		if t.place.shards == nil { // on Citus a seq is drawn on the coordinator, where this server's transaction ids say nothing
			t.after = append(t.after, func() { r.outboxFloor.noteMove(lastSeq, xid) })
		}
		return r.apply(t, []*mq.Write{w})
	})
}

// topicRefs returns a map that the next flush fills with those of the topics that exist.
func (t *tx) topicRefs(names []string) map[string]mq.TopicRef {
	topics := map[string]mq.TopicRef{}
	t.queue(`SELECT id, name, queues, priority FROM halfpast.topics WHERE name = ANY($1)`, names).each(func(row pgx.Row) error {
		var topic mq.TopicRef
		err := row.Scan(topicRefFields(&topic)...)
		topics[topic.Name] = topic
		return err
	})
	return topics
}

// outboxDraft returns a row's message. It creates a missing topic whatever --auto-create and the quota say: the caller
// has committed, so the message must go somewhere.
func (t *tx) outboxDraft(row mq.OutboxRow, topics map[string]mq.TopicRef) (mq.Draft, error) {
	if _, exists := topics[row.Topic]; !exists {
		if err := mq.CheckName("topic", row.Topic); err != nil {
			return mq.Draft{}, badRow(err)
		}
		topic, err := t.ensureTopicPastQuota(row.Topic)
		if err != nil {
			return mq.Draft{}, err
		}
		topics[row.Topic] = topic.TopicRef
	}
	draft, err := row.Draft(topics[row.Topic])
	if err != nil {
		return mq.Draft{}, badRow(err)
	}
	return draft, nil
}
