package broker

import (
	"context"
	"fmt"
	"slices"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/wake"
	"github.com/halfpast/halfpast/repo"
)

// operate runs an operator's change on each of some states, and then has every node look at the group again.
func (b *Broker) operate(ctx context.Context, g *mq.Group, states []*repo.StateStatus, change func(context.Context, string) error) error {
	ctx, cancel := withOperatorTimeout(ctx)
	defer cancel()
	defer b.touch(ctx, g)
	for i, state := range states {
		if err := change(ctx, state.Consumer); err != nil && i > 0 {
			return asOutcomeUnknown(err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// touch wakes a group's idle consumers on every node. If that fails, their next message or poll makes up for it.
func (b *Broker) touch(ctx context.Context, g *mq.Group) {
	_ = b.repo.Groups.Touch(context.WithoutCancel(ctx), g.ID)
	b.hub.WakeAll(wake.Key{Kind: wake.Group, ID: g.ID})
}

// Seek moves a group, or one consumer of a broadcast group.
func (b *Broker) Seek(ctx context.Context, topic, name string, in api.SeekRequest) (out api.SeekResult, err error) {
	s, err := b.status(ctx, topic, name)
	if err != nil {
		return out, err
	}
	if in.Consumer != nil {
		if s.Group.Mode != mq.ModeBroadcast {
			return out, mq.Invalid("consumer", "only a broadcast group has a place for each consumer; leave it out")
		}
		s.States = slices.DeleteFunc(s.States, func(state *repo.StateStatus) bool { return state.Consumer != *in.Consumer || state.Absent })
		if len(s.States) == 0 {
			return out, mq.NotFound("group %q has no consumer %s; one gets its place when it first receives", name, mq.Quote(*in.Consumer))
		}
	}
	targets, err := b.seekTargets(ctx, s, in)
	if err != nil {
		return out, err
	}
	for queue, before := range s.Committed() {
		after, moved := targets[queue]
		if !moved {
			after = before
		}
		out.Before = append(out.Before, api.Offset{Queue: queue, NextOffset: before})
		out.After = append(out.After, api.Offset{Queue: queue, NextOffset: after})
	}
	if mq.Deref(in.DryRun) {
		return out, nil
	}
	return out, b.operate(ctx, s.Group, s.States, func(ctx context.Context, consumer string) error {
		return b.repo.States.Seek(ctx, s.Group, consumer, targets)
	})
}

func (b *Broker) seekTargets(ctx context.Context, s *repo.GroupStatus, in api.SeekRequest) (map[int]int64, error) {
	targets := map[int]int64{}
	if (in.To == nil) == (len(in.Offsets) == 0) {
		return nil, mq.Invalid("to", `send exactly one of to ("earliest", "latest" or a time) and offsets`)
	}
	if in.To != nil {
		start, err := mq.ParseStart("to", *in.To)
		if err != nil {
			return nil, err
		}
		offsets, err := b.repo.Log.Reader(ctx).Offsets(s.Group.Topic.ID, start)
		for queue, offset := range offsets {
			targets[queue] = offset
		}
		return targets, goneAs(err, mq.NoTopic(s.Group.Topic.Name))
	}
	if err := checkOffsets(s.Group, "offsets", in.Offsets); err != nil {
		return nil, err
	}
	for i, o := range in.Offsets {
		if _, twice := targets[o.Queue]; twice {
			return nil, mq.Invalid(fmt.Sprintf("offsets[%d].queue", i), "queue %d is named twice; send one entry for each", o.Queue)
		}
		if head := s.Bounds.Heads[o.Queue]; o.NextOffset > head {
			return nil, mq.Invalid(fmt.Sprintf("offsets[%d].next_offset", i), "%d is past the head of queue %d; use at most %d", o.NextOffset, o.Queue, head)
		}
		targets[o.Queue] = max(o.NextOffset, s.Bounds.Floors[o.Queue])
	}
	return targets, nil
}

// RetryNow ends every backoff and block of a group.
func (b *Broker) RetryNow(ctx context.Context, topic, name string) (api.Group, error) {
	s, err := b.status(ctx, topic, name)
	if err == nil {
		err = b.operate(ctx, s.Group, s.States, func(ctx context.Context, consumer string) error {
			return b.repo.States.RetryNow(ctx, s.Group, consumer)
		})
	}
	if err != nil {
		return api.Group{}, err
	}
	return b.changed(ctx, s.Group)
}
