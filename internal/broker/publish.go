package broker

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/wake"
)

// Caller is who makes a request that writes messages.
type Caller struct {
	KeyID string // of its API key; empty for the admin token
	Allow Allow
	// AllowSettling refuses the receipts of a group that the caller may not consume from.
	AllowSettling func(topic, group string) error
}

// IdempotencyKey is the header of that name.
type IdempotencyKey struct {
	Key  string // empty if none was sent
	Path string // its scope
}

// PublishRequest is any of the three publishes.
type PublishRequest struct {
	api.Batch
	Topic       string    // from the path, for a publish of one message
	Origin      mq.Origin // what the request adds to its messages, but for the time
	Caller      Caller
	Idempotency IdempotencyKey
}

var (
	errNoMessages = mq.Invalid("messages", `is empty; send {"messages": [{"topic": "...", "body": ...}]}`)
	errReplayed   = errors.New("answered from the idempotency key")
)

// Publish stores messages, cancels timers and settles receipts, all or none.
func (b *Broker) Publish(ctx context.Context, req *PublishRequest) (*mq.Publish, error) {
	p, err := b.newPublish(ctx, req)
	if err != nil {
		return nil, err
	}
	// A repeat, or a request with a stale receipt, must create no topic.
	precheck := func() error {
		if !p.Key.Sent() && len(p.Acks) == 0 {
			return nil
		}
		if err := b.repo.Log.Precheck(ctx, p); err != nil || !p.Replayed {
			return err
		}
		return errReplayed
	}
	c := composer{
		broker: b, ctx: ctx, messages: req.Messages, cancels: req.CancelTimers, topic: req.Topic, origin: req.Origin,
		allow: req.Caller.Allow, write: &p.Write, beforeCreate: precheck, settles: len(p.Acks) > 0,
	}
	err = c.run(func() error { return b.repo.Log.Publish(ctx, p) })
	c.refundUnlessStored(p.Replayed, err)
	if mq.IsOverQuota(err) {
		err = b.replayRefused(ctx, p, err)
	}
	if mq.IsNotFound(err) && p.Key.Sent() { // the first reply stands while any of its topics does
		p.Write = mq.Write{}
		err = cmp.Or(precheck(), err)
	}
	if errors.Is(err, errReplayed) {
		return p, nil
	}
	if req.Origin.Schedule != "" && err == nil && !p.Replayed {
		b.noteScheduleRun(ctx, c.topics[req.Topic], req.Origin.Schedule)
	}
	for _, r := range p.Acks {
		b.hub.WakeAll(wake.Key{Kind: wake.State, ID: r.GroupID, Name: r.Consumer})
	}
	return p, err
}

// newPublish reads all of a request but its messages and cancels.
func (b *Broker) newPublish(ctx context.Context, req *PublishRequest) (*mq.Publish, error) {
	if len(req.Messages)+len(req.CancelTimers)+len(req.Ack) == 0 {
		return nil, errNoMessages
	}
	acks, err := b.Limits.ParseReceipts("ack", req.Ack)
	if err != nil {
		return nil, err
	}
	p := &mq.Publish{Acks: acks}
	if req.Idempotency.Key != "" {
		fingerprint, err := mq.PublishFingerprint(req.Messages, req.CancelTimers, req.Ack)
		if err != nil {
			return nil, err
		}
		p.Key = req.Idempotency.stored(fingerprint, req.Caller)
	}
	p.AckGroups, err = b.receiptGroups(ctx, acks, req.Caller)
	return p, err
}

func (k IdempotencyKey) stored(fingerprint int64, by Caller) mq.Idempotency {
	return mq.Idempotency{Digest: mq.KeyDigest(k.Path, k.Key), Fingerprint: fingerprint, Caller: by.KeyID}
}

// receiptGroups returns those of the receipts' groups that still exist, if the caller may consume from all of them.
func (b *Broker) receiptGroups(ctx context.Context, receipts []mq.Receipt, by Caller) (map[int64]*mq.Group, error) {
	if len(receipts) == 0 {
		return nil, nil
	}
	var ids []int64
	for _, r := range receipts {
		ids = append(ids, r.GroupID)
	}
	slices.Sort(ids)
	found, err := b.repo.Groups.ByID(ctx, slices.Compact(ids))
	groups := map[int64]*mq.Group{}
	for _, g := range found {
		if err := by.AllowSettling(g.Topic.Name, g.Name); err != nil {
			return nil, err
		}
		groups[g.ID] = g
	}
	return groups, err
}
