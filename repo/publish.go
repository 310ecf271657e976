package repo

import (
	"context"
	"errors"
	"slices"

	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/group"
)

// Log is the messages of all topics: how they are published, read and looked up.
type Log struct{ *database }

// publishJob is a publish on its way through a flush.
type publishJob struct {
	*mq.Publish
	use     *keyUse // of its idempotency key, if it has one
	refusal error   // fails this job, and not its flush
}

func (j *publishJob) keyed() bool { return j.Key.Sent() }

// finish returns the job's outcome, given that of its transaction.
func (j *publishJob) finish(err error) error {
	switch {
	case err != nil:
		return err
	case j.Replayed:
		j.Result = mq.Result{}
		return mq.Unmarshal(j.use.reply, &j.Result)
	}
	return j.refusal
}

// Publish stores a publish and fills in its result.
func (r Log) Publish(ctx context.Context, p *mq.Publish) error {
	job := &publishJob{Publish: p}
	bytes := p.Bytes()
	switch {
	case len(p.Acks) > 0:
		return job.finish(retry(ErrConflict, func() error {
			return retry(errRace, func() error { return r.publishAlone(ctx, job, false) })
		}))
	case bytes >= mq.BulkBytes:
		return job.finish(r.bulk.do(ctx, job, bytes))
	}
	return job.finish(r.publishSmall(ctx, job, bytes))
}

// Precheck replays a publish or refuses it, if its idempotency key or receipts call for that, and stores nothing.
func (r Log) Precheck(ctx context.Context, p *mq.Publish) error {
	job := &publishJob{Publish: p}
	return job.finish(r.publishAlone(ctx, job, true))
}

// errKeyUsed means that a flush took an idempotency key for a new one, and it is not. Nothing was written.
var errKeyUsed = errors.New("an idempotency key has been used")

// flushPublishes first takes every idempotency key for a new one, as nearly all are. Their uses are then read in the
// round trip that appends. If there is one after all, it rolls back, and reads them before it appends.
func (r *database) flushPublishes(ctx context.Context, jobs []*publishJob) error {
	err := r.write(ctx, func(t *tx) error {
		stored := t.queueKeyUses(keysOf(jobs))
		err := r.publish(t, claimKeys(jobs, keyUses{}))
		if len(stored) > 0 {
			return errKeyUsed
		}
		return err
	})
	if !errors.Is(err, errKeyUsed) {
		return err
	}
	return r.write(ctx, func(t *tx) error {
		stored, err := t.readKeyUses(keysOf(jobs))
		if err != nil {
			return err
		}
		return r.publish(t, claimKeys(jobs, stored))
	})
}

func keysOf(jobs []*publishJob) (keys []mq.Idempotency) {
	for _, job := range jobs {
		if job.Key.Sent() {
			keys = append(keys, job.Key)
		}
	}
	return keys
}

// claimKeys marks the jobs that their idempotency keys answer or refuse, and returns the others.
func claimKeys(jobs []*publishJob, uses keyUses) (fresh []*publishJob) {
	for _, job := range jobs {
		if job.Key.Sent() {
			job.use, job.Replayed, job.refusal = uses.claim(job.Key, topicIDs(job.TouchedTopics()))
		}
		if !job.Replayed && job.refusal == nil {
			fresh = append(fresh, job)
		}
	}
	return fresh
}

func writesOf(jobs []*publishJob) []*mq.Write {
	return mapSlice(jobs, func(job *publishJob) *mq.Write { return &job.Write })
}

// publish applies the jobs, and stores the replies of those that have idempotency keys.
func (r *database) publish(t *tx, jobs []*publishJob) error {
	if err := r.apply(t, writesOf(jobs)); err != nil || !slices.ContainsFunc(jobs, (*publishJob).keyed) {
		return err
	}
	// A reply has offsets in it, so the append must have returned.
	if err := t.flush(); err != nil {
		return err
	}
	return t.storeReplies(jobs)
}

func (t *tx) storeReplies(jobs []*publishJob) (err error) {
	var uses []*keyUse
	for _, job := range jobs {
		if job.use == nil {
			continue
		}
		job.use.reply, err = mq.Marshal(job.Result)
		if err != nil {
			return err
		}
		uses = append(uses, job.use)
	}
	if len(uses) > 0 {
		t.storeKeyUses(uses)
	}
	return nil
}

// publishAlone settles receipts and publishes in one transaction, or does neither. A dry run stores nothing.
func (r *database) publishAlone(ctx context.Context, job *publishJob, dryRun bool) error {
	receipts := map[stateKey][]mq.Receipt{}
	locks := []int32{}
	for _, receipt := range job.Acks {
		key := stateKey{receipt.GroupID, receipt.Consumer}
		receipts[key] = append(receipts[key], receipt)
		locks = append(locks, key.lock())
	}
	return r.write(ctx, func(t *tx) error {
		t.lockTopicShared(mq.TopicNames(job.Topics())...) // its timers need this, and it comes before the states
		t.lock(stateLockClass, locks...)
		// With the states locked, a concurrent repeat has either committed its key or not yet spent the receipts.
		jobs := []*publishJob{job}
		stored, err := t.readKeyUses(keysOf(jobs))
		if err != nil || len(claimKeys(jobs, stored)) == 0 {
			return err
		}
		for key, own := range receipts {
			if err := r.ack(t, job.AckGroups[key.group], own, dryRun); err != nil {
				return err
			}
		}
		if dryRun {
			return nil
		}
		return r.publish(t, jobs)
	})
}

// ack settles the receipts of one locked state, all or none. g is nil if their group is gone.
func (r *database) ack(t *tx, g *mq.Group, receipts []mq.Receipt, dryRun bool) error {
	if g == nil {
		return mq.StaleAck(receipts[0])
	}
	s := Snapshot{Group: g, Consumer: receipts[0].Consumer}
	err := t.load(&s)
	if mq.IsNotFound(err) {
		return mq.StaleAck(receipts[0])
	}
	if err != nil {
		return err
	}
	m := group.Begin(s.State, s.Group, s.Bounds, r.Now())
	if stale := m.Ack(receipts); len(stale) > 0 {
		return mq.StaleAck(stale[0])
	}
	if !dryRun {
		r.save(t, &s, &m.Effects)
	}
	return nil
}
