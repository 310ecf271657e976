package repo

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/halfpast/halfpast/internal/mq"
)

// prepareJob is a prepare on its way through a flush.
type prepareJob struct {
	*mq.Transaction
	checkAfterMillis *int64 // nil for the producer's
	plan             string
	messages         []byte
	created          bool
}

func (j *prepareJob) key() transactionKey { return transactionKey{j.Producer, j.ID} }

func (j *prepareJob) encodePlan() error {
	plan, err := mq.Marshal(j.Write)
	j.plan = string(plan)
	return err
}

// ReserveID stores the id of a transaction that is about to be prepared under an idempotency key, and returns it. If
// the request is a repeat, it returns the first one's id instead.
func (r Transactions) ReserveID(ctx context.Context, key mq.Idempotency, txn *mq.Transaction) (id string, err error) {
	err = r.put(ctx, func(t *tx) error {
		if _, err := t.producer(txn.Producer); err != nil {
			return err
		}
		t.requireTopics(txn.Topics())
		uses, err := t.readKeyUses([]mq.Idempotency{key})
		if err != nil {
			return err
		}
		use, repeat, err := uses.claim(key, topicIDs(txn.Topics()))
		if err != nil {
			return err
		}
		if !repeat {
			use.reply = []byte(txn.ID)
			t.storeKeyUses([]*keyUse{use})
		}
		id = string(use.reply)
		return nil
	})
	return id, err
}

// Prepare stores a transaction's half messages. If its id is taken it stores nothing, and returns what has the id.
func (r Transactions) Prepare(ctx context.Context, txn *mq.Transaction, checkAfter *time.Duration) (existing *mq.Transaction, err error) {
	messages := packed(mapSlice(txn.Drafts, func(d mq.Draft) *mq.Message { return d.Message }))
	job := &prepareJob{Transaction: txn, messages: messages.appendTo([]byte{})}
	if checkAfter != nil {
		job.checkAfterMillis = new(checkAfter.Milliseconds())
	}
	if err := r.prepare(ctx, job); err != nil || job.created {
		return nil, err
	}
	err = r.write(ctx, func(t *tx) error {
		// The row lock is written to the WAL, so this commit waits for a synchronous standby to have the prepare too.
		existing, err = t.transaction(txn.Producer, txn.ID, `FOR KEY SHARE OF t`)
		return err
	})
	return existing, err
}

func (r *database) prepare(ctx context.Context, job *prepareJob) error {
	if job.OrderKey != "" {
		return r.linkedPrepares.do(ctx, job, job.Bytes()) // its plan depends on its place, so the flush encodes it
	}
	if err := job.encodePlan(); err != nil {
		return err
	}
	return r.prepares.do(ctx, job, job.Bytes())
}

// insertTransactions keeps prepared_at clear of the runs that are written, or being written, over earlier transactions.
const insertTransactions = `
	INSERT INTO halfpast.transactions (producer_id, id, fingerprint, prepared_at, next_check_at, plan, messages, topic_ids, hashes,
	                                   order_key, place)
	SELECT p.id, u.id, fingerprint, greatest(at, clock_timestamp() - $14::interval, ` + halfRunsEnd + `),
	       at + coalesce(after, p.check_after_ms) * interval '1 ms', plan, messages,
	       ($12::bigint[])[topic_from:topic_to], ($13::int[])[hash_from:hash_to], order_key, place
	FROM unnest($1::text[], $2::text[], $3::bigint[], $4::timestamptz[], $5::bigint[], $6::text[], $7::bytea[],
	            $8::int[], $9::int[], $10::int[], $11::int[], $15::text[], $16::bigint[])
	         u (producer, id, fingerprint, at, after, plan, messages, topic_from, topic_to, hash_from, hash_to, order_key, place),
	     LATERAL (SELECT id, check_after_ms FROM halfpast.producers WHERE name = u.producer OFFSET 0) p
	ON CONFLICT DO NOTHING`

// preparedColumns are what insertPrepares reads of each transaction that was created.
const preparedColumns = `(SELECT name FROM halfpast.producers WHERE id = producer_id), id, producer_id, next_check_at`

func (r *database) flushPrepares(ctx context.Context, jobs []*prepareJob) error {
	return r.write(ctx, func(t *tx) error {
		t.lockProducersShared(jobs)
		r.insertPrepares(t, insertTransactions+` RETURNING `+preparedColumns, jobs)
		return nil
	})
}

// lockProducersShared keeps the jobs' producers from being deleted until the commit.
func (t *tx) lockProducersShared(jobs []*prepareJob) {
	t.lockShared(producerLockClass, mapSlice(jobs, func(j *prepareJob) int32 { return nameLock(j.Producer) })...)
}

// insertPrepares queues a statement that has insertTransactions in it, and marks the jobs that it creates.
func (r *database) insertPrepares(t *tx, insert string, jobs []*prepareJob) {
	// Sorted, as an insert waits for another of the same id. Of two with one id in this flush, the first is stored.
	slices.SortStableFunc(jobs, func(a, b *prepareJob) int { return a.key().compare(b.key()) })
	byKey := make(map[transactionKey]*prepareJob, len(jobs))
	var topics []mq.TopicRef
	var orderKeys []string // all of the jobs have one, or none has
	var places []int64
	ownTopics, hashes := newRagged[int64](), newRagged[int32]()
	for _, job := range jobs {
		job.created = false
		if byKey[job.key()] == nil {
			byKey[job.key()] = job
		}
		topics = append(topics, job.Topics()...)
		ownTopics.add(topicIDs(job.Topics()))
		hashes.add(lookupHashes(job.Drafts))
		if job.OrderKey != "" {
			orderKeys = append(orderKeys, job.OrderKey)
			places = append(places, job.Place)
		}
	}
	checks := earliestDue{}
	t.requireTopics(topics)
	t.queue(insert,
		mapSlice(jobs, func(j *prepareJob) string { return j.Producer }),
		mapSlice(jobs, func(j *prepareJob) string { return j.ID }),
		mapSlice(jobs, func(j *prepareJob) int64 { return j.Fingerprint }),
		mapSlice(jobs, func(j *prepareJob) time.Time { return j.PreparedAt }),
		mapSlice(jobs, func(j *prepareJob) *int64 { return j.checkAfterMillis }),
		mapSlice(jobs, func(j *prepareJob) string { return j.plan }),
		mapSlice(jobs, func(j *prepareJob) []byte { return j.messages }),
		ownTopics.from, ownTopics.to, hashes.from, hashes.to, ownTopics.values, hashes.values, prepareSlack, orderKeys, places,
	).each(func(row pgx.Row) error {
		var key transactionKey
		var check Due
		if err := row.Scan(&key.producer, &key.id, &check.ID, &check.At); err != nil {
			return err
		}
		byKey[key].created = true
		t.noteHeld(len(byKey[key].messages))
		checks.note(check.ID, check.At)
		return nil
	})
	t.after = append(t.after, func() { checks.emit(&r.events.CheckSet) })
}

// lookupHashes returns what a lookup finds half messages by.
func lookupHashes(drafts []mq.Draft) (hashes []int32) {
	for _, d := range drafts {
		hashes = append(hashes, mq.IDHash(d.ID))
		hashes = d.Message.AppendLookupHashes(hashes)
	}
	return hashes
}
