package repo

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/group"
)

// Log is the messages of all topics: how they are published, read and looked up.
type Log struct{ *database }

type publishJob struct {
	*mq.Publish
	refusal error
}

// Publish stores a publish and fills in its result. groups holds the group of each receipt, unless it is gone.
func (r Log) Publish(ctx context.Context, p *mq.Publish, groups map[int64]*mq.Group) error {
	job := &publishJob{Publish: p}
	var err error
	switch bytes := p.Bytes(); {
	case len(p.Acks) == 0 && bytes < mq.BulkBytes:
		err = r.publishes.do(ctx, job, bytes)
	case len(p.Acks) == 0:
		err = r.bulk.do(ctx, job, bytes)
	default:
		err = retry(ErrConflict, func() error {
			return retry(errRace, func() error { return r.publishAlone(ctx, job, groups, false) })
		})
	}
	return cmp.Or(err, job.refusal)
}

// Precheck replays a publish or refuses it, if its idempotency key or receipts call for that, and stores nothing.
func (r Log) Precheck(ctx context.Context, p *mq.Publish, groups map[int64]*mq.Group) error {
	job := &publishJob{Publish: p}
	err := r.publishAlone(ctx, job, groups, true)
	return cmp.Or(err, job.refusal)
}

func (r *database) flushPublishes(ctx context.Context, jobs []*publishJob) error {
	return r.write(ctx, func(t *tx) error {
		fresh, err := t.replay(jobs)
		if err != nil {
			return err
		}
		return r.publish(t, fresh)
	})
}

// replay answers the jobs whose idempotency keys are known, and returns the others.
func (t *tx) replay(jobs []*publishJob) (fresh []*publishJob, err error) {
	var keys []pgtype.UUID
	for _, job := range jobs {
		job.Replayed, job.refusal = false, nil
		if job.Key != uuid.Nil {
			keys = append(keys, pgtype.UUID{Bytes: job.Key, Valid: true})
		}
	}
	if len(keys) == 0 {
		return jobs, nil
	}
	firsts := map[uuid.UUID]*mq.Publish{}
	t.lockCatalogShared()
	// The row lock is written to the WAL, so this commit waits for a synchronous standby to have the first one too.
	t.queue(`SELECT key, fingerprint, reply FROM halfpast.idempotency_keys WHERE key = ANY($1) FOR KEY SHARE`, keys).
		each(func(row pgx.Row) error {
			var first mq.Publish
			var reply []byte
			if err := row.Scan((*[16]byte)(&first.Key), &first.Fingerprint, &reply); err != nil {
				return err
			}
			firsts[first.Key] = &first
			return mq.Unmarshal(reply, &first.Result)
		})
	if err := t.flush(); err != nil {
		return nil, err
	}
	for _, job := range jobs {
		switch first := firsts[job.Key]; {
		case first == nil:
			if fresh = append(fresh, job); job.Key != uuid.Nil {
				firsts[job.Key] = job.Publish // for a repeat in this same flush
			}
		case first.Fingerprint != job.Fingerprint:
			job.refusal = mq.FieldErrorf(api.ProblemCodeIdempotencyMismatch, "Idempotency-Key",
				"was used with another body or query; send the same request again, or use a new key")
		default:
			t.after = append(t.after, func() { job.Result, job.Replayed = first.Result, true })
		}
	}
	return fresh, nil
}

// publish applies the jobs and remembers their keys. If another node takes a key first, the insert fails the
// transaction, and the next try replays.
func (r *database) publish(t *tx, jobs []*publishJob) error {
	writes := make([]*mq.Write, len(jobs))
	var keyed []*publishJob
	for i, job := range jobs {
		if writes[i] = &job.Write; job.Key != uuid.Nil {
			keyed = append(keyed, job)
		}
	}
	if err := r.apply(t, writes); err != nil || len(keyed) == 0 {
		return err
	}
	if err := t.flush(); err != nil { // the replies have offsets in them
		return err
	}
	slices.SortFunc(keyed, func(a, b *publishJob) int { return bytes.Compare(a.Key[:], b.Key[:]) })
	keys, fingerprints, replies := make([]pgtype.UUID, len(keyed)), make([]int64, len(keyed)), make([][]byte, len(keyed))
	for i, job := range keyed {
		reply, err := mq.Marshal(job.Result)
		if err != nil {
			return err
		}
		keys[i], fingerprints[i], replies[i] = pgtype.UUID{Bytes: job.Key, Valid: true}, job.Fingerprint, reply
	}
	t.queue(`INSERT INTO halfpast.idempotency_keys (key, fingerprint, reply)
		SELECT * FROM unnest($1::uuid[], $2::bigint[], $3::bytea[])`, keys, fingerprints, replies)
	return nil
}

// publishAlone settles receipts and publishes in one transaction, or does neither.
func (r *database) publishAlone(ctx context.Context, job *publishJob, groups map[int64]*mq.Group, rehearsal bool) error {
	receipts, locks := map[stateKey][]mq.Receipt{}, map[int32]bool{}
	for _, receipt := range job.Acks {
		key := stateKey{receipt.GroupID, receipt.Consumer}
		receipts[key], locks[key.lock()] = append(receipts[key], receipt), true
	}
	return r.write(ctx, func(t *tx) error {
		t.lockCatalogShared()
		for _, lock := range slices.Sorted(maps.Keys(locks)) {
			t.lock(stateLockClass, lock)
		}
		// With the states locked, a concurrent repeat has either committed its key or not yet spent the receipts.
		if fresh, err := t.replay([]*publishJob{job}); err != nil || len(fresh) == 0 {
			return err
		}
		for key, own := range receipts {
			if err := r.ack(t, groups[key.group], own, rehearsal); err != nil {
				return err
			}
		}
		if rehearsal {
			return nil
		}
		return r.publish(t, []*publishJob{job})
	})
}

// ack settles the receipts of one locked state, all or none.
func (r *database) ack(t *tx, g *mq.Group, receipts []mq.Receipt, rehearsal bool) error {
	stale := receipts
	if g != nil {
		s := Snapshot{Group: g, Consumer: receipts[0].Consumer}
		if err := t.load(&s); err == nil {
			m := group.Begin(s.State, s.Group, s.Bounds, r.Now())
			if stale = m.Ack(receipts); len(stale) == 0 {
				if !rehearsal {
					r.save(t, &s, &m.Effects)
				}
				return nil
			}
		} else if !mq.IsNotFound(err) {
			return err
		}
	}
	return mq.FieldErrorf(api.ProblemCodeStaleReceipt, "ack",
		"receipt %s is stale, so nothing was written; its message is settled or with another consumer: drop this work and receive again",
		stale[0])
}
