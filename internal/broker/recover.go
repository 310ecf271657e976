package broker

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/group"
	"github.com/halfpast/halfpast/internal/wake"
	"github.com/halfpast/halfpast/repo"
)

// operate runs an operator's change on each of some states, and then has every node look at the group again.
func (b *Broker) operate(ctx context.Context, g *mq.Group, states []*repo.StateStanding, change func(context.Context, string) error) error {
	ctx, cancel := patient(ctx)
	defer cancel()
	defer b.touch(ctx, g)
	for i, state := range states {
		if err := change(ctx, state.Consumer); err != nil && i > 0 {
			return written(err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// touch wakes a group's idle consumers on every node. If that fails, their next message or poll makes up for it.
func (b *Broker) touch(ctx context.Context, g *mq.Group) {
	_ = b.repo.Touch(context.WithoutCancel(ctx), g.ID)
	b.hub.Announce(wake.Key{Kind: wake.Group, ID: g.ID})
}

// Seek moves a group, or one consumer of a broadcast group.
func (b *Broker) Seek(ctx context.Context, topic, name string, in api.SeekRequest) (out api.SeekResult, err error) {
	s, err := b.standing(ctx, topic, name)
	if err != nil {
		return out, err
	}
	if in.Consumer != nil {
		if s.Group.Mode != api.GroupModeBroadcast {
			return out, mq.Invalid("consumer", "only a broadcast group has a place for each consumer; leave it out")
		}
		s.States = slices.DeleteFunc(s.States, func(state *repo.StateStanding) bool { return state.Consumer != *in.Consumer || state.Absent })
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
		return b.repo.Seek(ctx, s.Group, consumer, targets)
	})
}

func (b *Broker) seekTargets(ctx context.Context, s *repo.Standing, in api.SeekRequest) (map[int]int64, error) {
	targets := map[int]int64{}
	if (in.To == nil) == (len(in.Offsets) == 0) {
		return nil, mq.Invalid("to", `send exactly one of to ("earliest", "latest" or a time) and offsets`)
	}
	if in.To != nil {
		start, err := mq.ParseStart("to", *in.To)
		if err != nil {
			return nil, err
		}
		offsets, err := b.repo.Reader(ctx).Offsets(s.Group.Topic.ID, start)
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
	s, err := b.standing(ctx, topic, name)
	if err == nil {
		err = b.operate(ctx, s.Group, s.States, func(ctx context.Context, consumer string) error {
			return b.repo.RetryNow(ctx, s.Group, consumer)
		})
	}
	if err != nil {
		return api.Group{}, err
	}
	return b.changed(ctx, s.Group)
}

// holdUp is a message that holds up its key or queue.
type holdUp struct {
	repo.Place
	group.Terms
	consumer string
	message  *mq.Message
}

func (h holdUp) key() mq.PageKey {
	return mq.PageKey{N: [3]int64{1, int64(h.Queue), h.Offset}, Text: h.consumer}
}

// holdUps returns what holds something up, by consumer, queue and offset, from after a key.
func holdUps(s *repo.Standing, after mq.PageKey) (all []holdUp) {
	for _, state := range s.States {
		for queue := range state.Queues {
			for _, span := range state.Queues[queue].Spans {
				for offset := span.From; offset < span.To && (span.Phase == group.Blocked || span.Phase == group.Backoff); offset++ {
					h := holdUp{Place: repo.Place{Queue: queue, Offset: offset}, Terms: span.Terms, consumer: state.Consumer}
					if key := h.key(); cmp.Or(cmp.Compare(key.Text, after.Text), slices.Compare(key.N[:], after.N[:])) > 0 {
						all = append(all, h)
					}
				}
			}
		}
	}
	return all
}

// eachHoldUp loads the messages of hold-ups a few at a time, until fn returns false.
func (b *Broker) eachHoldUp(ctx context.Context, g *mq.Group, all []holdUp, fn func(holdUp) bool) error {
	for chunk := range slices.Chunk(all, 16) {
		places := make([]repo.Place, len(chunk))
		for i, h := range chunk {
			places[i] = h.Place
		}
		messages, err := b.repo.Reader(ctx).Messages(g.Topic.ID, places)
		if err != nil {
			return err
		}
		for _, h := range chunk {
			if h.message = messages[h.Place]; h.message != nil && !fn(h) {
				return nil
			}
		}
	}
	return nil
}

// Blocked lists what holds up a key or a queue.
func (b *Broker) Blocked(ctx context.Context, topic, name string, page mq.Page) (out api.Blocked, err error) {
	s, err := b.standing(ctx, topic, name)
	if err != nil {
		return out, err
	}
	for queue := range s.Bounds.Heads {
		if slices.ContainsFunc(s.States, func(state *repo.StateStanding) bool { return state.Queues[queue].Full() }) {
			out.FullQueues = append(out.FullQueues, queue)
		}
	}
	var last holdUp
	room := b.Limits.ReplyBytes
	err = b.eachHoldUp(ctx, s.Group, holdUps(s, page.After), func(h holdUp) bool {
		if room -= h.message.Size(); len(out.Messages) == page.Limit || len(out.Messages) > 0 && room < 0 {
			out.NextPage = last.key().Token()
			return false
		}
		view := h.message.View(topic)
		view.Attempt, view.Error, view.Consumer, view.DeliverAt = &h.Failures, &h.Error, mq.NonZero(h.consumer), nil
		if h.Phase == group.Backoff {
			view.DeliverAt = new(time.UnixMilli(h.Until))
		}
		out.Messages, last = append(out.Messages, view), h
		return true
	})
	return out, err
}

func (b *Broker) parseIDs(texts []string) (ids [][16]byte, err error) {
	if len(texts) == 0 {
		return nil, mq.Invalid("ids", "is empty; send the ids of the messages")
	}
	for _, text := range texts {
		id, err := parseID("ids", text)
		if err != nil {
			return nil, err
		}
		ids = append(ids, id)
	}
	return ids, b.Limits.CheckCount("ids", len(ids))
}

// Skip dead-letters messages that hold up a key or a queue.
func (b *Broker) Skip(ctx context.Context, topic, name string, in api.SkipRequest) (out api.Count, err error) {
	ids, err := b.parseIDs(in.Ids)
	if err != nil {
		return out, err
	}
	s, err := b.standing(ctx, topic, name)
	if err != nil {
		return out, err
	}
	places := map[string][]repo.Place{}
	err = b.eachHoldUp(ctx, s.Group, holdUps(s, mq.PageKey{}), func(h holdUp) bool {
		if slices.ContainsFunc(ids, func(id [16]byte) bool { return uuid.UUID(id) == h.message.ID }) {
			places[h.consumer] = append(places[h.consumer], h.Place)
		}
		return true
	})
	if err != nil {
		return out, err
	}
	states := slices.DeleteFunc(s.States, func(state *repo.StateStanding) bool { return places[state.Consumer] == nil })
	err = b.operate(ctx, s.Group, states, func(ctx context.Context, consumer string) error {
		n, err := b.repo.Skip(ctx, s.Group, consumer, places[consumer])
		out.Count += n
		return err
	})
	return out, err
}
