package broker

import (
	"cmp"
	"context"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
)

// admit has the quotas let the write's messages in, once however often it is composed.
func (c *composer) admit() error {
	if c.admitted {
		return nil
	}
	err := c.broker.Quotas.AdmitMessages(c.ctx, len(c.messages), c.settles)
	c.admitted = err == nil
	return err
}

// refundUnlessStored gives back what admit took, if the request was a repeat or is known to have failed.
func (c *composer) refundUnlessStored(repeat bool, err error) {
	failed := err != nil && mq.CodeOf(err) != api.ProblemCodeOutcomeUnknown
	if c.admitted && (repeat || failed) {
		c.broker.Quotas.Refund(len(c.messages))
	}
}

// checkTopicRoom refuses a write that would create more topics than the quota has room for.
func (c *composer) checkTopicRoom() error {
	if c.hasRoom {
		return nil
	}
	var needed []mq.TopicRef
	for _, d := range c.write.Drafts {
		needed = append(needed, d.Topic)
	}
	if c.deferred {
		needed = c.write.Topics()
	}
	err := c.broker.repo.Topics.CheckRoom(c.ctx, mq.TopicNames(needed))
	c.hasRoom = err == nil
	return err
}

// replayRefused answers a publish that a quota has refused, if it repeats one that was stored.
func (b *Broker) replayRefused(ctx context.Context, p *mq.Publish, refusal error) error {
	if !p.Key.Sent() {
		return refusal
	}
	if err := b.repo.Log.Replay(ctx, p); err != nil || !p.Replayed {
		return cmp.Or(err, refusal)
	}
	return errReplayed
}

// findRefused returns the stored transaction that a prepare repeats, once a quota has refused it.
func (b *Broker) findRefused(ctx context.Context, req *PrepareRequest, txn *mq.Transaction, refusal error) (*mq.Transaction, error) {
	if req.ID != nil {
		existing, err := b.repo.Transactions.Get(ctx, txn.Producer, txn.ID)
		if mq.IsNotFound(err) {
			return nil, refusal
		}
		return existing, err
	}
	if req.Idempotency.Key == "" {
		return nil, refusal
	}
	id, err := b.repo.Transactions.ReservedID(ctx, req.Idempotency.stored(txn.Fingerprint, req.Caller), txn)
	if id == "" {
		return nil, cmp.Or(err, refusal)
	}
	req.ID = &id
	return nil, errHasID
}
