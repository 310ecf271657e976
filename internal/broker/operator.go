package broker

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/group"
	"github.com/halfpast/halfpast/internal/wake"
	"github.com/halfpast/halfpast/repo"
)

// stateChange is an operator's change to the state of one consumer, or to a group's only state.
type stateChange func(ctx context.Context, consumer string) error

// operate makes a change to each of some states, and then has every node look at the group again.
func (b *Broker) operate(ctx context.Context, g *mq.Group, states []*repo.StateStatus, change stateChange) error {
	ctx, cancel := withOperatorTimeout(ctx)
	defer cancel()
	defer b.touch(ctx, g)
	for i, state := range states {
		err := change(ctx, state.Consumer)
		if err != nil && i > 0 {
			return asOutcomeUnknown(err) // the earlier states have been changed
		}
		if err != nil {
			return err
		}
	}
	return b.repo.Audit.EnsureStored(ctx)
}

// touch wakes a group's idle consumers on every node. If that fails, their next message or poll makes up for it.
func (b *Broker) touch(ctx context.Context, g *mq.Group) {
	if err := b.repo.Groups.Touch(context.WithoutCancel(ctx), g.ID); err != nil {
		b.Trouble.Report("group", err, "topic", g.Topic.Name, "group", g.Name)
	}
	b.wakeGroup(g)
}

func (b *Broker) wakeGroup(g *mq.Group) { b.hub.WakeAll(wake.Key{Kind: wake.Group, ID: g.ID}) }

// Seek moves a group, or one consumer of a broadcast group.
func (b *Broker) Seek(ctx context.Context, topic, name string, in api.SeekRequest) (out api.SeekResult, err error) {
	s, err := b.soundStatus(ctx, topic, name)
	if err != nil {
		return out, err
	}
	if in.Consumer != nil {
		s.States, err = stateOfConsumer(s, *in.Consumer)
		if err != nil {
			return out, err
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
	var counts group.SeekCounts
	sieve := new(group.Sieve)
	if mq.Deref(in.DryRun) {
		counts, err = b.countSeek(ctx, s, targets, sieve)
	} else {
		describeSeek(ctx, in, s)
		err = b.operate(ctx, s.Group, s.States, func(ctx context.Context, consumer string) error {
			own, err := b.repo.States.Seek(ctx, s.Group, consumer, targets, sieve)
			counts.Add(own)
			return err
		})
	}
	out.Redelivered = counts.Redelivered
	out.Skipped = counts.Skipped
	out.Exact = !sieve.Overflowed
	return out, err
}

func (b *Broker) countSeek(ctx context.Context, s *repo.GroupStatus, targets map[int]int64, sieve *group.Sieve) (counts group.SeekCounts, err error) {
	ctx, cancel := withOperatorTimeout(ctx)
	defer cancel()
	for _, state := range s.States {
		own, err := b.repo.States.CountSeek(ctx, s.Group, state.Consumer, targets, sieve)
		if err != nil {
			return counts, err
		}
		counts.Add(own)
	}
	return counts, nil
}

// stateOfConsumer narrows a broadcast group's states to one consumer's.
func stateOfConsumer(s *repo.GroupStatus, consumer string) ([]*repo.StateStatus, error) {
	if s.Group.Mode != mq.ModeBroadcast {
		return nil, mq.Invalid("consumer", "only a broadcast group has a place for each consumer; leave it out")
	}
	i := slices.IndexFunc(s.States, func(state *repo.StateStatus) bool { return state.Consumer == consumer && !state.Absent })
	if i < 0 {
		return nil, mq.NotFound("group %q has no consumer %s; one gets its place when it first receives", s.Group.Name, mq.Quote(consumer))
	}
	return s.States[i : i+1], nil
}

// seekTargets returns the offset that a seek moves each of its queues to.
func (b *Broker) seekTargets(ctx context.Context, s *repo.GroupStatus, in api.SeekRequest) (map[int]int64, error) {
	if (in.To == nil) == (len(in.Offsets) == 0) {
		return nil, mq.Invalid("to", `send exactly one of to ("earliest", "latest" or a time) and offsets`)
	}
	if in.To == nil {
		return targetsOfOffsets(s, in.Offsets)
	}
	start, err := mq.ParseStart("to", *in.To)
	if err != nil {
		return nil, err
	}
	offsets, err := b.repo.Log.Reader(ctx).Offsets(s.Group.Topic.ID, start)
	return maps.Collect(slices.All(offsets)), goneAs(err, mq.NoTopic(s.Group.Topic.Name))
}

func targetsOfOffsets(s *repo.GroupStatus, offsets []api.Offset) (map[int]int64, error) {
	if err := checkOffsets(s.Group, "offsets", offsets); err != nil {
		return nil, err
	}
	targets := map[int]int64{}
	for i, o := range offsets {
		if _, twice := targets[o.Queue]; twice {
			return nil, mq.Invalid(fmt.Sprintf("offsets[%d].queue", i), "queue %d is named twice; send one entry for each", o.Queue)
		}
		if head := s.Bounds.Heads[o.Queue]; o.NextOffset > head {
			return nil, mq.Invalid(fmt.Sprintf("offsets[%d].next_offset", i),
				"%d is past the head of queue %d; use at most %d", o.NextOffset, o.Queue, head)
		}
		targets[o.Queue] = max(o.NextOffset, s.Bounds.Floors[o.Queue])
	}
	return targets, nil
}

// RetryNow ends every backoff and block of a group.
func (b *Broker) RetryNow(ctx context.Context, topic, name string) (api.Group, error) {
	s, err := b.soundStatus(ctx, topic, name)
	if err != nil {
		return api.Group{}, err
	}
	err = b.operate(ctx, s.Group, s.States, func(ctx context.Context, consumer string) error {
		return b.repo.States.RetryNow(ctx, s.Group, consumer)
	})
	if err != nil {
		return api.Group{}, err
	}
	view, err := b.Group(ctx, topic, name)
	return view, asOutcomeUnknown(err)
}
