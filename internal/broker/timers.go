package broker

import (
	"context"
	"errors"
	"time"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/repo"
)

func notPending(topic, timer string) error {
	return mq.NotFound("topic %q has no pending timer %q: it has fired, was cancelled, or is a half message not yet committed", topic, timer)
}

// timerTopic returns a topic, once it has the timers that SQL has published. One of them may be what creates it.
func (b *Broker) timerTopic(ctx context.Context, name string) (mq.Topic, error) {
	if err := b.repo.Outbox.DrainTimers(ctx); err != nil {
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
	after := page.After
	timers, err := b.repo.Timers.List(ctx, topic.ID, time.UnixMicro(after.N[0]), after.N[1], after.Text, page.Limit+1, b.Limits.ReplyBytes)
	fill := mq.NewPageFill[api.Message](page)
	for _, t := range timers {
		fill.Add(t.View(name), mq.PageKey{N: [3]int64{t.Due.UnixMicro(), t.Seq}, Text: t.Name}, t.Message.Size())
	}
	out.Timers, out.NextPage = fill.Items, fill.Next()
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
	if err = b.repo.Log.Publish(ctx, p, nil); errors.Is(err, repo.ErrTopicGone) || err == nil && !p.Result.Timers[0].Cancelled {
		return notPending(topic, name)
	}
	return err
}

func noSchedule(topic, name string) error {
	return mq.NotFound("topic %q has no schedule %q; create it with PUT /v1/topics/%[1]s/schedules/%[2]s", topic, name)
}

// PutSchedule creates or updates a schedule.
func (b *Broker) PutSchedule(ctx context.Context, topic, name string, in api.ScheduleSettings) (api.Schedule, bool, error) {
	s, created, err := b.repo.Schedules.Put(ctx, topic, name, func(s mq.Schedule) (mq.Schedule, error) {
		return b.Limits.ScheduleWith(s, in, b.repo.Now())
	})
	return s.View(), created, err
}

// Schedule returns a schedule.
func (b *Broker) Schedule(ctx context.Context, topic, name string) (api.Schedule, error) {
	found, _, err := b.schedules(ctx, topic, name, 1)
	switch {
	case err != nil:
		return api.Schedule{}, err
	case len(found) == 0 || found[0].Name != name:
		return api.Schedule{}, noSchedule(topic, name)
	}
	return found[0].View(), nil
}

// Schedules lists a topic's schedules.
func (b *Broker) Schedules(ctx context.Context, topic string, page mq.Page) (out api.SchedulePage, err error) {
	const beforeAnyName = " " // so that the list starts just after the last page's
	found, more, err := b.schedules(ctx, topic, page.After.Text+beforeAnyName, page.Limit)
	for _, s := range found {
		out.Schedules = append(out.Schedules, s.View())
	}
	if more {
		out.NextPage = mq.PageKey{Text: found[len(found)-1].Name}.Token()
	}
	return out, err
}

func (b *Broker) schedules(ctx context.Context, topic, from string, limit int) ([]mq.Schedule, bool, error) {
	found, err := b.repo.Topics.Get(ctx, topic)
	if err != nil {
		return nil, false, err
	}
	return b.repo.Schedules.List(ctx, found.ID, from, limit)
}

// DeleteSchedule deletes a schedule.
func (b *Broker) DeleteSchedule(ctx context.Context, topic, name string) error {
	found, err := b.repo.Topics.Get(ctx, topic)
	if err != nil {
		return err
	}
	deleted, err := b.repo.Schedules.Delete(ctx, found.ID, name)
	if err == nil && !deleted {
		return noSchedule(topic, name)
	}
	return err
}
