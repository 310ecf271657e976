package mq

import (
	"time"

	"github.com/halfpast/halfpast/internal/api"
)

// TopicRef is the part of a topic that never changes, and so may be cached. A re-created topic has a new id.
type TopicRef struct {
	ID       int64  `json:"id"`
	Name     string `json:"name"`
	Queues   int    `json:"queues"`
	Priority bool   `json:"priority,omitzero"`
}

// Topic is a topic with its settings.
type Topic struct {
	TopicRef
	Retention      string // as the user wrote it
	KeepFor        time.Duration
	KeepUnconsumed bool
	CreatedAt      time.Time
}

// DefaultTopic returns the topic that using a new name creates.
func DefaultTopic(name string) Topic {
	return Topic{TopicRef: TopicRef{Name: name, Queues: 4}, Retention: "72h", KeepFor: 72 * time.Hour, KeepUnconsumed: true}
}

// With returns the topic after a PUT. A topic with no id is being created.
func (t Topic) With(in api.TopicSettings) (Topic, error) {
	was := t
	def := DefaultTopic(t.Name)
	levels := 0
	if t.Priority {
		levels = t.Queues
	}
	var p parser
	patch(&levels, in.PriorityLevels, 0)
	patch(&t.Queues, in.Queues, def.Queues)
	patch(&t.Retention, in.Retention, def.Retention)
	patch(&t.KeepUnconsumed, in.KeepUnconsumed, def.KeepUnconsumed)
	p.check(CheckRange("queues", t.Queues, 1, MaxQueues))
	t.KeepFor = p.duration("retention", t.Retention, time.Millisecond, Forever)

	queues, queuesErr := in.Queues.Get()
	if _, err := in.PriorityLevels.Get(); err == nil {
		p.check(CheckRange("priority_levels", levels, 2, MaxPriorityLevels))
		if queuesErr == nil {
			p.check(Invalid("priority_levels", "takes the place of queues; send one of them"))
		}
	}
	t.Priority = levels > 0
	if t.Priority {
		t.Queues = levels
	}
	switch {
	case p.err != nil || t.ID == 0:
	case t.Priority != was.Priority && !was.Priority:
		p.check(immutable("priority_levels", "none", "topic"))
	case was.Priority && levels != was.Queues:
		p.check(immutable("priority_levels", was.Queues, "topic"))
	case t.Queues != was.Queues || queuesErr == nil && queues != was.Queues:
		p.check(immutable("queues", was.Queues, "topic"))
	}
	return t, p.err
}
