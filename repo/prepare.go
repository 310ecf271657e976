package repo

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/halfpast/halfpast/internal/mq"
)

type prepareJob struct {
	*mq.Transaction
	checkAfter *time.Duration
	plan       string
	messages   []byte
	created    bool
}

// Prepare stores a transaction's half messages. If its id is taken it stores nothing, and returns what has the id.
func (r Transactions) Prepare(ctx context.Context, txn *mq.Transaction, checkAfter *time.Duration) (existing *mq.Transaction, err error) {
	plan, err := mq.Marshal(txn.Write)
	if err != nil {
		return nil, err
	}
	messages := make(packed, len(txn.Drafts))
	for i := range messages {
		messages[i] = txn.Drafts[i].Message
	}
	job := &prepareJob{Transaction: txn, checkAfter: checkAfter, plan: string(plan), messages: messages.appendTo(nil)}
	if err := r.prepares.do(ctx, job, txn.Bytes()); err != nil || job.created {
		return nil, err
	}
	err = r.write(ctx, func(t *tx) error {
		// The row lock is written to the WAL, so this commit waits for a synchronous standby to have the prepare too.
		existing, err = t.transaction(txn.Producer, txn.ID, `FOR KEY SHARE OF t`)
		return err
	})
	return existing, err
}

func (r *database) flushPrepares(ctx context.Context, jobs []*prepareJob) error {
	slices.SortStableFunc(jobs, func(a, b *prepareJob) int {
		return cmp.Or(cmp.Compare(a.Producer, b.Producer), cmp.Compare(a.ID, b.ID))
	})
	var (
		producers, ids, plans                           []string
		fingerprints, allTopics                         []int64
		times                                           []time.Time
		afters                                          []pgtype.Int8
		messages                                        [][]byte
		allHashes, topicFrom, topicTo, hashFrom, hashTo []int32
		topics                                          []mq.TopicRef
	)
	byTime := make(map[int64]*prepareJob, len(jobs)) // Stamp gives each its own microsecond
	for _, job := range jobs {
		job.created, byTime[job.PreparedAt.UnixMicro()] = false, job
		producers, ids, plans = append(producers, job.Producer), append(ids, job.ID), append(plans, job.plan)
		fingerprints, times = append(fingerprints, job.Fingerprint), append(times, job.PreparedAt)
		afters = append(afters, pgtype.Int8{Int64: mq.Deref(job.checkAfter).Milliseconds(), Valid: job.checkAfter != nil})
		messages, topics = append(messages, job.messages), append(topics, job.Topics()...)
		topicFrom, hashFrom = append(topicFrom, int32(len(allTopics)+1)), append(hashFrom, int32(len(allHashes)+1))
		allTopics = append(allTopics, topicIDs(job.Topics())...)
		for _, d := range job.Drafts {
			allHashes = d.Message.AppendKeyHashes(append(allHashes, mq.IDHash(d.ID)))
		}
		topicTo, hashTo = append(topicTo, int32(len(allTopics))), append(hashTo, int32(len(allHashes)))
	}
	return r.write(ctx, func(t *tx) error {
		earliest := map[int64]time.Time{}
		t.requireTopics(topics)
		t.queue(`
			INSERT INTO halfpast.transactions (producer_id, id, fingerprint, prepared_at, next_check_at, plan, messages, topic_ids, hashes)
			SELECT p.id, u.id, fingerprint, at, at + coalesce(after, p.check_after_ms) * interval '1 ms', plan, messages,
			       ($12::bigint[])[topic_from:topic_to], ($13::int[])[hash_from:hash_to]
			FROM unnest($1::text[], $2::text[], $3::bigint[], $4::timestamptz[], $5::bigint[], $6::text[], $7::bytea[],
			            $8::int[], $9::int[], $10::int[], $11::int[])
			         u (producer, id, fingerprint, at, after, plan, messages, topic_from, topic_to, hash_from, hash_to),
			     LATERAL (SELECT id, check_after_ms FROM halfpast.producers WHERE name = u.producer OFFSET 0) p
			ON CONFLICT DO NOTHING RETURNING producer_id, prepared_at, next_check_at`,
			producers, ids, fingerprints, times, afters, plans, messages, topicFrom, topicTo, hashFrom, hashTo, allTopics, allHashes,
		).each(func(row pgx.Row) error {
			var producer int64
			var preparedAt, due time.Time
			if err := row.Scan(&producer, &preparedAt, &due); err != nil {
				return err
			}
			byTime[preparedAt.UnixMicro()].created = true
			if known, ok := earliest[producer]; !ok || due.Before(known) {
				earliest[producer] = due
			}
			return nil
		})
		t.after = append(t.after, func() {
			for producer, due := range earliest {
				r.events.CheckSet.emit(Due{ID: producer, At: due})
			}
		})
		return nil
	})
}
