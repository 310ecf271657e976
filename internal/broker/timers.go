package broker

import (
	"context"
	"errors"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/repo"
)

func notPending(topic, timer string) error {
	return mq.NotFound("topic %q has no pending timer %q: it has fired, was cancelled, or is a half message not yet committed", topic, timer)
}

// timerTopic returns a topic, once it has the timers that SQL has published. One of them may be what creates it.
func (b *Broker) timerTopic(ctx context.Context, name string) (mq.Topic, error) {
	if err := b.repo.Outbox.DrainTimers(ctx, name); err != nil {
		return mq.Topic{}, err
	}
	return b.repo.Topics.Get(ctx, name)
}

// Timers lists a topic's pending timers.
func (b *Broker) Timers(ctx context.Context, name string, page mq.Page) (out api.TimerPage, err error) {
	topic, err := b.timerTopic(ctx, name)
	if err != nil {
		return out, err
	}
	timers, next, err := b.repo.Timers.List(ctx, topic.ID, page)
	out.NextPage = next
	for _, timer := range timers {
		out.Timers = append(out.Timers, timer.View(name))
	}
	return out, err
}

// Timer returns a pending timer.
func (b *Broker) Timer(ctx context.Context, topic, name string) (api.Message, error) {
	return b.onTimer(ctx, topic, name, func(topicID int64) (*mq.Timer, error) { return b.repo.Timers.Get(ctx, topicID, name) })
}

// MoveTimer changes when a pending timer is due.
func (b *Broker) MoveTimer(ctx context.Context, topic, name string, in api.TimerMove) (api.Message, error) {
	due, err := b.Limits.Due(in.Delay, in.DeliverAt, b.repo.Now())
	if err != nil {
		return api.Message{}, err
	}
	return b.onTimer(ctx, topic, name, func(topicID int64) (*mq.Timer, error) { return b.repo.Timers.Move(ctx, topicID, name, due) })
}

func (b *Broker) onTimer(ctx context.Context, topic, name string, find func(topicID int64) (*mq.Timer, error)) (api.Message, error) {
	found, err := b.timerTopic(ctx, topic)
	if err != nil {
		return api.Message{}, err
	}
	timer, err := find(found.ID)
	switch {
	case err != nil:
		return api.Message{}, err
	case timer == nil:
		return api.Message{}, notPending(topic, name)
	}
	return timer.View(topic), nil
}

// CancelTimer cancels a pending timer. Once it has succeeded, the message will never be delivered.
func (b *Broker) CancelTimer(ctx context.Context, topic, name string) error {
	found, err := b.timerTopic(ctx, topic)
	if err != nil {
		return err
	}
	p := &mq.Publish{Write: mq.Write{Cancels: []mq.Cancel{{Topic: found.TopicRef, Timer: name}}}}
	err = b.repo.Log.Publish(ctx, p)
	if errors.Is(err, repo.ErrTopicGone) || err == nil && !p.Result.Timers[0].Cancelled {
		return notPending(topic, name)
	}
	return err
}
