package repo

import (
	"context"
	"slices"

	"github.com/halfpast/halfpast/internal/mq"
)

// repeatJob asks whether a request that is about to be refused repeats one that was stored.
type repeatJob struct {
	key    mq.Idempotency
	topics []mq.TopicRef

	stored  *keyUse // nil if it is no repeat
	refusal error   // its key was used with another request
}

// findRepeat writes nothing, and shares its query with others, so that a flood of refused requests costs little.
func (r *database) findRepeat(ctx context.Context, key mq.Idempotency, topics []mq.TopicRef) (*keyUse, error) {
	job := &repeatJob{key: key, topics: topics}
	if err := r.repeats.do(ctx, job, 0); err != nil {
		return nil, err
	}
	return job.stored, job.refusal
}

func (r *database) flushRepeats(ctx context.Context, jobs []*repeatJob) error {
	return r.write(ctx, func(t *tx) error {
		uses, err := t.readKeyUses(mapSlice(jobs, func(j *repeatJob) mq.Idempotency { return j.key }))
		if err != nil {
			return err
		}
		for _, job := range jobs {
			prefix := prefixOf(job.key.Digest)
			own := keyUses{prefix: slices.Clone(uses[prefix])} // a claim that is never stored must not answer another job
			use, repeat, err := own.claim(job.key, topicIDs(job.topics))
			job.refusal = err
			if repeat {
				job.stored = use
			}
		}
		return nil
	})
}

// Replay gives a publish the result of the one that it repeats, if its idempotency key says that there is one.
func (r Log) Replay(ctx context.Context, p *mq.Publish) error {
	use, err := r.findRepeat(ctx, p.Key, p.TouchedTopics())
	if use == nil {
		return err
	}
	p.Replayed = true
	return (&publishJob{Publish: p, use: use}).finish(nil)
}

// ReservedID returns the id that ReserveID has stored for a request, or an empty one.
func (r Transactions) ReservedID(ctx context.Context, key mq.Idempotency, txn *mq.Transaction) (string, error) {
	use, err := r.findRepeat(ctx, key, txn.Topics())
	if use == nil {
		return "", err
	}
	return string(use.reply), nil
}
