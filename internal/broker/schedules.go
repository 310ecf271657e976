package broker

import (
	"context"
	"fmt"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
)

func noSchedule(topic, name string) error {
	return mq.NotFound("topic %q has no schedule %q; create it with PUT /v1/topics/%[1]s/schedules/%[2]s", topic, name)
}

// PutSchedule creates or updates a schedule.
func (b *Broker) PutSchedule(ctx context.Context, topic, name string, in api.ScheduleSettings, mode mq.PutMode) (api.Schedule, bool, error) {
	s, created, err := b.repo.Schedules.Put(ctx, topic, name, func(s mq.Schedule) (mq.Schedule, error) {
		if err := mode.Check(s.Cron != "", "schedule", name); err != nil {
			return s, err
		}
		return b.Limits.ScheduleWith(s, in, b.repo.Now())
	})
	if err != nil {
		return api.Schedule{}, false, err
	}
	return s.View(), created, nil
}

// SetSchedulePaused pauses or resumes a schedule.
func (b *Broker) SetSchedulePaused(ctx context.Context, topic, name string, paused bool) (api.Schedule, error) {
	s, _, err := b.repo.Schedules.Put(ctx, topic, name, func(s mq.Schedule) (mq.Schedule, error) {
		if s.Cron == "" {
			return s, noSchedule(topic, name)
		}
		return s.WithPaused(paused, b.repo.Now())
	})
	if err != nil {
		return api.Schedule{}, err
	}
	return s.View(), nil
}

// ScheduleRun returns the publish that runs a schedule by hand. As a publish, it has its idempotency key and its limits.
func (b *Broker) ScheduleRun(ctx context.Context, topic, name string) (*PublishRequest, error) {
	s, err := b.schedule(ctx, topic, name)
	if err != nil {
		return nil, err
	}
	message, err := mq.DecodeMessage(s.Message)
	if err != nil {
		return nil, fmt.Errorf("read the message of schedule %q: %w", name, err)
	}
	return &PublishRequest{Topic: topic, Batch: api.Batch{Messages: []api.NewMessage{message}}, Origin: mq.Origin{Schedule: name}}, nil
}

// noteScheduleRun moves a schedule's last_at after a run by hand. The message is stored by now, so a failure here must
// not fail the request.
func (b *Broker) noteScheduleRun(ctx context.Context, topic mq.TopicRef, name string) {
	if err := b.repo.Schedules.NoteRun(ctx, topic.ID, name); err != nil {
		b.Trouble.Report("schedule", err, "topic", topic.Name)
	}
}

// Schedule returns a schedule.
func (b *Broker) Schedule(ctx context.Context, topic, name string) (api.Schedule, error) {
	s, err := b.schedule(ctx, topic, name)
	if err != nil {
		return api.Schedule{}, err
	}
	return s.View(), nil
}

func (b *Broker) schedule(ctx context.Context, topic, name string) (*mq.Schedule, error) {
	found, err := b.repo.Topics.Get(ctx, topic)
	if err != nil {
		return nil, err
	}
	s, err := b.repo.Schedules.Get(ctx, found.ID, name)
	if err == nil && s == nil {
		return nil, noSchedule(topic, name)
	}
	return s, err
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
