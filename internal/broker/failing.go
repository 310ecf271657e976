package broker

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/group"
	"github.com/halfpast/halfpast/repo"
)

// failure is a message that has failed, and waits for a retry or for an operator.
type failure struct {
	repo.Place
	group.SpanState
	consumer string
	letter   int64 // the dead letter that is being redriven, if it is one
	message  *mq.Message
}

func (f failure) key() mq.PageKey {
	return mq.PageKey{N: [3]int64{1 + f.letter, int64(f.Queue), f.Offset}, Text: f.consumer}
}

// holdUps returns what holds something up, by consumer, queue and offset, from after a key.
func holdUps(s *repo.GroupStatus, after mq.PageKey) (all []failure) {
	for _, state := range s.States {
		for queue := range state.Queues {
			for _, span := range state.Queues[queue].Spans {
				for offset := span.From; offset < span.To && (span.Phase == group.Blocked || span.Phase == group.Backoff); offset++ {
					f := failure{Place: repo.Place{Queue: queue, Offset: offset}, SpanState: span.SpanState, consumer: state.Consumer}
					if key := f.key(); cmp.Or(cmp.Compare(key.Text, after.Text), slices.Compare(key.N[:], after.N[:])) > 0 {
						all = append(all, f)
					}
				}
			}
		}
	}
	return all
}

// eachFailure loads the messages of failures a few at a time, until fn returns false.
func (b *Broker) eachFailure(ctx context.Context, g *mq.Group, all []failure, fn func(failure) bool) error {
	for chunk := range slices.Chunk(all, 16) {
		places := make([]repo.Place, len(chunk))
		for i, f := range chunk {
			places[i] = f.Place
		}
		messages, err := b.repo.Log.Reader(ctx).Messages(g.Topic.ID, places)
		if err != nil {
			return err
		}
		for _, f := range chunk {
			if f.message = messages[f.Place]; f.letter != 0 { // the log may no longer have it
				letters, err := b.repo.Log.Reader(ctx).Letters(&repo.Snapshot{Group: g, Consumer: f.consumer}, []int64{f.letter}, 1)
				if f.message = letters[f.letter]; err != nil {
					return err
				}
			}
			if f.message != nil && !fn(f) {
				return nil
			}
		}
	}
	return nil
}

// Blocked lists what holds up a key or a queue.
func (b *Broker) Blocked(ctx context.Context, topic, name string, page mq.Page) (out api.Blocked, err error) {
	s, err := b.status(ctx, topic, name)
	if err != nil {
		return out, err
	}
	for queue := range s.Bounds.Heads {
		if slices.ContainsFunc(s.States, func(state *repo.StateStatus) bool { return state.Queues[queue].Full() }) {
			out.FullQueues = append(out.FullQueues, queue)
		}
	}
	out.Messages, out.NextPage, err = b.failurePage(ctx, s.Group, holdUps(s, page.After), page.Limit)
	return out, err
}

// Retries lists the messages that wait for a retry and hold nothing up.
func (b *Broker) Retries(ctx context.Context, topic, name string, page mq.Page) (out api.MessagePage, err error) {
	g, err := b.repo.Groups.Get(ctx, topic, name)
	if err != nil {
		return out, err
	}
	after := repo.Parked{Consumer: page.After.Text}
	after.Letter, after.Queue, after.Offset = page.After.N[0]-1, int(page.After.N[1]), page.After.N[2]
	parked, err := b.repo.States.Parked(ctx, g.ID, after, page.Limit+1)
	if err != nil {
		return out, err
	}
	all := make([]failure, len(parked))
	for i, p := range parked {
		all[i] = failure{
			Place: repo.Place{Queue: p.Queue, Offset: p.Offset}, consumer: p.Consumer, letter: p.Letter,
			SpanState: group.SpanState{Phase: group.Backoff, Failures: p.Failures, Until: p.Due, Error: p.Error},
		}
	}
	out.Messages, out.NextPage, err = b.failurePage(ctx, g, all, page.Limit)
	if out.NextPage == nil && len(all) > page.Limit { // retention has taken some
		out.NextPage = all[page.Limit].key().Token()
	}
	return out, err
}

func (b *Broker) failurePage(ctx context.Context, g *mq.Group, all []failure, limit int) (views []api.Message, next *string, err error) {
	var last failure
	room := b.Limits.ReplyBytes
	err = b.eachFailure(ctx, g, all, func(f failure) bool {
		if room -= f.message.Size(); len(views) == limit || len(views) > 0 && room < 0 {
			next = last.key().Token()
			return false
		}
		view := f.message.View(g.Topic.Name)
		view.Attempt, view.Error, view.Consumer, view.DeliverAt = &f.Failures, &f.Error, mq.NonZero(f.consumer), nil
		if view.Redriven = mq.NonZero(f.letter != 0); f.Phase == group.Backoff {
			view.DeliverAt = new(time.UnixMilli(f.Until))
		}
		views, last = append(views, view), f
		return true
	})
	return views, next, err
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
	s, err := b.status(ctx, topic, name)
	if err != nil {
		return out, err
	}
	places := map[string][]repo.Place{}
	err = b.eachFailure(ctx, s.Group, holdUps(s, mq.PageKey{}), func(f failure) bool {
		if slices.ContainsFunc(ids, func(id [16]byte) bool { return uuid.UUID(id) == f.message.ID }) {
			places[f.consumer] = append(places[f.consumer], f.Place)
		}
		return true
	})
	if err != nil {
		return out, err
	}
	states := slices.DeleteFunc(s.States, func(state *repo.StateStatus) bool { return places[state.Consumer] == nil })
	err = b.operate(ctx, s.Group, states, func(ctx context.Context, consumer string) error {
		n, err := b.repo.States.Skip(ctx, s.Group, consumer, places[consumer])
		out.Count += n
		return err
	})
	return out, err
}
