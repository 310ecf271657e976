package manifest

import (
	"cmp"
	"encoding/json"
	"math"
	"time"

	serverapi "github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/filter"
	"github.com/halfpast/halfpast/internal/mq"
)

// The methods in this file check a resource by the server's own rules, and return it as the server would show it once
// applied: with its defaults and its secrets. Each takes what the server has now, or nil.

// widestLimits leave sizes to the server, whose flags a client cannot see.
func widestLimits() *mq.Limits {
	const none = math.MaxInt32
	return &mq.Limits{
		BodyBytes: none, Keys: none, Properties: none, PropertyBytes: none, LabelBytes: none, JSONDepth: none,
		Delay: mq.Forever, Filter: filter.Limits{Bytes: 1 << 20, Depth: 1000},
	}
}

// received returns a request as the server would decode it.
func received[T any](request any) (in T, err error) {
	text, err := json.Marshal(request)
	if err != nil {
		return in, err
	}
	err = json.Unmarshal(text, &in)
	return in, err
}

func fixed(field string, have any) error {
	return mq.Invalid(field, "is fixed at creation, and the server has %v; write that, or use another name", have)
}

func (t TopicSettings) resolve(name string, was *TopicSettings) (TopicSettings, error) {
	in, err := received[serverapi.TopicSettings](t.request())
	if err != nil {
		return t, err
	}
	topic, err := mq.DefaultTopic(name).With(in)
	if err != nil {
		return t, err
	}
	if !topic.Priority {
		t.Queues = new(Count(topic.Queues))
	}
	t.Retention = new(mq.ShowDuration(topic.Retention))
	t.KeepUnconsumed = &topic.KeepUnconsumed
	switch {
	case was == nil:
	case was.PriorityLevels == nil && t.PriorityLevels != nil:
		return t, fixed("priority_levels", "none")
	case mq.Deref(was.PriorityLevels) != mq.Deref(t.PriorityLevels):
		return t, fixed("priority_levels", *was.PriorityLevels)
	case mq.Deref(was.Queues) != mq.Deref(t.Queues):
		return t, fixed("queues", *was.Queues)
	}
	return t, nil
}

// ref returns what the checks of a resolved topic's groups and schedules need to know of it.
func (t TopicSettings) ref(name string) mq.TopicRef {
	return mq.TopicRef{Name: name, Queues: int(*cmp.Or(t.PriorityLevels, t.Queues)), Priority: t.PriorityLevels != nil}
}

func (g Group) resolve(topic mq.TopicRef, was *Group) (Group, error) {
	var err error
	if g.Push != nil {
		g.Push, err = g.Push.revealed(mq.Deref(was).Push)
		if err != nil {
			return g, err
		}
	}
	if rate := mq.Deref(g.Rate); math.IsNaN(rate) || math.IsInf(rate, 0) {
		return g, mq.Invalid("rate", "is not a number; leave it out for no limit")
	}
	in, err := received[serverapi.GroupSettings](g.request())
	if err != nil {
		return g, err
	}
	group, err := mq.Group{Topic: topic}.With(in, widestLimits())
	if err != nil {
		return g, err
	}
	s := group.Settings
	if was != nil && s.Mode != *was.Mode {
		return g, fixed("mode", *was.Mode)
	}
	if g.Push != nil {
		g.Push.Timeout = new(mq.ShowDuration(s.Push.Timeout))
		g.Push.Format = &s.Push.Format
	}
	return Group{
		Mode: &s.Mode, Start: &s.Start, Tags: &s.Tags, Filter: mq.NonZero(s.Filter), Lease: new(mq.ShowDuration(s.Lease)),
		MaxAttempts: new(Count(s.MaxAttempts)), Backoff: new(mq.ShowDurations(s.Backoff)), OnExhausted: &s.OnExhausted,
		ConsumerExpiry: new(mq.ShowDuration(s.ConsumerExpiry)), MaxInFlight: mq.NonZero(Count(group.MaxInFlight)),
		Rate: g.Rate, Push: g.Push, Paused: cmp.Or(g.Paused, mq.Deref(was).Paused, new(false)),
	}, nil
}

func (s Schedule) resolve(topic mq.TopicRef, was *Schedule) (Schedule, error) {
	request, err := s.request()
	if err != nil {
		return s, err
	}
	in, err := received[serverapi.ScheduleSettings](request)
	if err != nil {
		return s, err
	}
	schedule, err := widestLimits().ScheduleWith(mq.Schedule{Topic: topic}, in, time.Now())
	if err != nil {
		return s, err
	}
	s.Timezone = &schedule.Timezone
	s.Paused = cmp.Or(s.Paused, mq.Deref(was).Paused, new(false))
	s.Message, err = messageOf(request.Message)
	return s, err
}

func (p Producer) resolve(was *Producer) (Producer, error) {
	if p.CheckURL != nil {
		full, err := revealURL("check_url", *p.CheckURL, mq.Deref(mq.Deref(was).CheckURL))
		if err != nil {
			return p, err
		}
		p.CheckURL = &full
	}
	in, err := received[serverapi.ProducerSettings](p.request())
	if err != nil {
		return p, err
	}
	producer, err := mq.Producer{}.With(in)
	s := producer.Settings
	return Producer{
		CheckURL: p.CheckURL, CheckAfter: new(mq.ShowDuration(s.CheckAfter)), CheckInterval: new(mq.ShowDuration(s.CheckInterval)),
		CheckTimeout: new(mq.ShowDuration(s.CheckTimeout)), MaxChecks: new(Count(s.MaxChecks)), OnExhausted: &s.OnExhausted,
	}, err
}
