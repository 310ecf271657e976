package manifest

import (
	"context"
	"encoding/base64"

	"github.com/oapi-codegen/nullable"

	"github.com/halfpast/halfpast/client/api"
	"github.com/halfpast/halfpast/internal/mq"
)

// orDefault sends null for a setting that the file leaves out, as a PUT would otherwise keep the old value.
func orDefault[T any](setting *T) nullable.Nullable[T] {
	if setting == nil {
		return nullable.NewNullNullable[T]()
	}
	return nullable.NewNullableWithValue(*setting)
}

func (t TopicSettings) request() api.TopicSettings {
	return api.TopicSettings{
		Queues: orDefault((*int)(t.Queues)), PriorityLevels: orDefault((*int)(t.PriorityLevels)),
		Retention: orDefault(t.Retention), KeepUnconsumed: orDefault(t.KeepUnconsumed),
	}
}

func (g Group) request() api.GroupSettings {
	var push *api.PushSettings
	if g.Push != nil {
		push = &api.PushSettings{
			URL: orDefault(&g.Push.URL), Timeout: orDefault(g.Push.Timeout), Format: orDefault(g.Push.Format),
			Headers: orDefault(&g.Push.Headers),
		}
	}
	return api.GroupSettings{
		Mode: orDefault(g.Mode), Start: orDefault(g.Start), Tags: orDefault(g.Tags), Filter: orDefault(g.Filter),
		Lease: orDefault(g.Lease), MaxAttempts: orDefault((*int)(g.MaxAttempts)), Backoff: orDefault(g.Backoff),
		OnExhausted: orDefault(g.OnExhausted), ConsumerExpiry: orDefault(g.ConsumerExpiry),
		MaxInFlight: orDefault((*int)(g.MaxInFlight)), Rate: orDefault(g.Rate), Push: orDefault(push),
	}
}

func (s Schedule) request() (api.ScheduleSettings, error) {
	request := api.ScheduleSettings{Cron: s.Cron, Timezone: orDefault(s.Timezone)}
	m := s.Message
	if m == nil {
		return request, nil
	}
	body, err := bodyToJSON(&m.Body)
	if err != nil {
		return request, mq.Invalid("message.body", "%v", err)
	}
	request.Message = api.NewMessage{
		ContentType: m.ContentType, Tag: m.Tag, Keys: m.Keys, OrderKey: m.OrderKey, Priority: int(m.Priority),
		TTL: m.TTL, Properties: m.Properties, Body: body,
	}
	if m.BodyBase64 == nil {
		return request, nil
	}
	request.Message.BodyBase64, err = base64.StdEncoding.DecodeString(*m.BodyBase64)
	if err != nil {
		return request, mq.Invalid("message.body_base64", "%v", err)
	}
	return request, nil
}

func (p Producer) request() api.ProducerSettings {
	return api.ProducerSettings{
		CheckURL: orDefault(p.CheckURL), CheckAfter: orDefault(p.CheckAfter), CheckInterval: orDefault(p.CheckInterval),
		CheckTimeout: orDefault(p.CheckTimeout), MaxChecks: orDefault((*int)(p.MaxChecks)), OnExhausted: orDefault(p.OnExhausted),
	}
}

// call makes one change.
type call func(ctx context.Context, server *api.Client) error

// failure returns the error of a call whose reply is of no interest.
func failure[T any](_ T, err error) error { return err }

// putGroup pauses before it changes the settings, and resumes after, so that nothing is delivered in between.
func putGroup(topic, name string, was *Group, want Group) call {
	pauses := *want.Paused && (was == nil || !*was.Paused)
	resumes := !*want.Paused && was != nil && *was.Paused
	return func(ctx context.Context, server *api.Client) error {
		var err error
		if pauses && was == nil {
			// Only a group that exists can be paused, and one with push would start to send at once.
			pull := want
			pull.Push = nil
			_, err = server.PutGroup(ctx, topic, name, pull.request())
		}
		if err == nil && pauses {
			_, err = server.PauseGroup(ctx, topic, name)
		}
		if err == nil {
			_, err = server.PutGroup(ctx, topic, name, want.request())
		}
		if err == nil && resumes {
			_, err = server.ResumeGroup(ctx, topic, name)
		}
		return err
	}
}

// notSoon is a cron expression for a new schedule to have until it is paused.
const notSoon = "@every 24h"

// putSchedule is putGroup for a schedule.
func putSchedule(topic, name string, was *Schedule, want Schedule) call {
	pauses := *want.Paused && (was == nil || !*was.Paused)
	resumes := !*want.Paused && was != nil && *was.Paused
	return func(ctx context.Context, server *api.Client) error {
		request, err := want.request()
		if err == nil && pauses && was == nil {
			_, err = server.PutSchedule(ctx, topic, name, api.ScheduleSettings{Cron: notSoon, Message: request.Message})
		}
		if err == nil && pauses {
			_, err = server.PauseSchedule(ctx, topic, name)
		}
		if err == nil {
			_, err = server.PutSchedule(ctx, topic, name, request)
		}
		if err == nil && resumes {
			_, err = server.ResumeSchedule(ctx, topic, name)
		}
		return err
	}
}
