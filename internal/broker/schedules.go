package broker

import (
	"context"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
)

func noSchedule(topic, name string) error {
	return mq.NotFound("topic %q has no schedule %q; create it with PUT /v1/topics/%[1]s/schedules/%[2]s", topic, name)
}

// PutSchedule creates or updates a schedule.
func (b *Broker) PutSchedule(ctx context.Context, topic, name string, in api.ScheduleSettings) (api.Schedule, bool, error) {
	s, created, err := b.repo.Schedules.Put(ctx, topic, name, func(s mq.Schedule) (mq.Schedule, error) {
		return b.Limits.ScheduleWith(s, in, b.repo.Now())
	})
	if err != nil {
		return api.Schedule{}, false, err
	}
	return s.View(), created, nil
}

// Schedule returns a schedule.
func (b *Broker) Schedule(ctx context.Context, topic, name string) (api.Schedule, error) {
	found, err := b.repo.Topics.Get(ctx, topic)
	if err != nil {
		return api.Schedule{}, err
	}
	s, err := b.repo.Schedules.Get(ctx, found.ID, name)
	switch {
	case err != nil:
		return api.Schedule{}, err
	case s == nil:
		return api.Schedule{}, noSchedule(topic, name)
	}
	return s.View(), nil
}

// Schedules lists a topic's schedules.
func (b *Broker) Schedules(ctx context.Context, topic string, page mq.Page) (api.SchedulePage, error) {
	found, err := b.repo.Topics.Get(ctx, topic)
	if err != nil {
		return api.SchedulePage{}, err
	}
	schedules, next, err := b.repo.Schedules.List(ctx, found.ID, page)
	out := api.SchedulePage{NextPage: next}
	for _, s := range schedules {
		out.Schedules = append(out.Schedules, s.View())
	}
	return out, err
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
