package cli

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/oapi-codegen/nullable"

	"github.com/halfpast/halfpast/client/api"
	"github.com/halfpast/halfpast/internal/mq"
)

// setting leaves out a flag that was not given, so that the setting stays as it is.
func setting[T any](flag *T) nullable.Nullable[T] {
	if flag == nil {
		return nil
	}
	return nullable.NewNullableWithValue(*flag)
}

// reset sets the fields that --reset names to null, which restores their defaults.
func reset(settings any, fields []string) error {
	for _, field := range fields {
		if err := json.Unmarshal(fmt.Appendf(nil, "{%q: null}", field), settings); err != nil {
			return err
		}
	}
	return nil
}

// creating is the flag that every put has.
type creating struct {
	CreateOnly bool `help:"Fail, and change nothing, if the name is taken."`
}

type topicRef struct {
	Topic string `arg:"" help:"The topic."`
}

type topicsCmd struct {
	List   topicListCmd   `cmd:"" default:"withargs" help:"List topics."`
	Get    topicGetCmd    `cmd:"" help:"Show a topic and its queues."`
	Put    topicPutCmd    `cmd:"" help:"Create a topic, or change the settings that are given."`
	Delete topicDeleteCmd `cmd:"" help:"Delete a topic with its groups, timers and schedules."`
}

type topicListCmd struct{ paging }

func (c topicListCmd) Run(ctx context.Context, s *session) error {
	return listing[api.Topic]{
		none:   "No topics. Publishing creates one: halfpast publish orders hello",
		header: "TOPIC QUEUES STORED TIMERS RETENTION",
		cells:  func(t api.Topic) row { return row{t.Name, t.Queues, t.Stored, t.Timers, t.Retention} },
		warn:   topicWarnings,
		fetch: func(limit int, page string) ([]api.Topic, string, error) {
			reply, err := s.api.ListTopics(ctx, api.ListTopicsParams{Limit: limit, Page: page})
			return reply.Topics, reply.NextPage, err
		},
	}.print(s.printer, c.paging)
}

func (s *session) showTopic(t api.Topic, err error) error {
	if err != nil {
		return err
	}
	return s.detail(t, []row{
		{"Topic", t.Name}, {"Queues", t.Queues}, {"Priority levels", mq.NonZero(t.PriorityLevels)},
		{"Retention", t.Retention}, {"Keep unconsumed", t.KeepUnconsumed}, {"Retained by", t.RetainedBy},
		{"Appended", t.Appended}, {"Stored", t.Stored}, {"Timers", t.Timers}, {"Set aside", t.SetAside}, {"Created", t.CreatedAt},
	},
		section("QUEUE FLOOR HEAD", t.Offsets, func(q api.QueueRange) row { return row{q.Queue, q.Floor, q.Head} }),
		section("FAILING_JOB SINCE ERROR", t.Errors, func(e api.JobError) row { return row{e.Job, e.Since, e.Error} }),
	)
}

func topicWarnings(t api.Topic) (warnings []string) {
	for _, e := range t.Errors {
		warnings = append(warnings, fmt.Sprintf("Topic %s: %s has been failing since %s: %s", t.Name, e.Job, cell(e.Since), e.Error))
	}
	if t.SetAside > 0 {
		warnings = append(warnings, fmt.Sprintf("Topic %s has %s set aside.", t.Name, plural(t.SetAside, "stored row")))
	}
	return warnings
}

type topicGetCmd struct{ topicRef }

func (c topicGetCmd) Run(ctx context.Context, s *session) error {
	return s.showTopic(s.api.GetTopic(ctx, c.Topic))
}

type topicPutCmd struct {
	topicRef
	creating
	Queues         *int     `placeholder:"N" help:"Fixed at creation. Default 4."`
	PriorityLevels *int     `placeholder:"N" help:"2 to 10, in place of queues. Fixed at creation."`
	Retention      *string  `placeholder:"DURATION" help:"How long a message is kept. Default 72h."`
	KeepUnconsumed *bool    `negatable:"" help:"Retention spares what some group has not finished. On by default."`
	Reset          []string `enum:"retention,keep_unconsumed" placeholder:"SETTING" help:"Restore defaults: ${enum}."`
}

func (c topicPutCmd) Run(ctx context.Context, s *session) error {
	settings := api.TopicSettings{
		Queues: setting(c.Queues), PriorityLevels: setting(c.PriorityLevels),
		Retention: setting(c.Retention), KeepUnconsumed: setting(c.KeepUnconsumed),
	}
	if err := reset(&settings, c.Reset); err != nil {
		return err
	}
	if c.CreateOnly {
		return s.showTopic(s.api.CreateTopic(ctx, c.Topic, settings))
	}
	return s.showTopic(s.api.PutTopic(ctx, c.Topic, settings))
}

type topicDeleteCmd struct {
	topicRef
	Force bool `help:"Even if timers, unconsumed messages or dead letters would be lost."`
}

func (c topicDeleteCmd) Run(ctx context.Context, s *session) error {
	return s.done(s.api.DeleteTopic(ctx, c.Topic, api.DeleteTopicParams{Force: c.Force}), "Deleted topic %s.", c.Topic)
}
