package manifest

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"

	"github.com/halfpast/halfpast/client/api"
	"github.com/halfpast/halfpast/internal/mq"
)

// pageSize is the largest page that the server gives.
const pageSize = 1000

// ErrNotAdmin refuses a key that is shown URLs without their credentials and query. A file made from those would lose
// them without a trace.
var ErrNotAdmin = errors.New("this key may not see its URL in full; use one with admin on it")

// State is what a server has, secrets included.
type State struct {
	File
	// Unreadable has an error for each group whose stored settings are damaged, so that File has the defaults for it.
	Unreadable error
	// holds says what a resource still has, by its label, if the server would refuse to delete it.
	holds map[string]string
}

// Read returns all that the client's key may see.
func Read(ctx context.Context, server *api.Client) (*State, error) {
	s := &State{File: File{Topics: map[string]Topic{}, Producers: map[string]Producer{}}, holds: map[string]string{}}
	err := eachOf(s.addTopic, func(page string) ([]api.Topic, string, error) {
		reply, err := server.ListTopics(ctx, api.ListTopicsParams{Limit: pageSize, Page: page})
		return reply.Topics, reply.NextPage, err
	})
	if err != nil {
		return nil, err
	}
	err = eachOf(s.addGroup, func(page string) ([]api.Group, string, error) {
		reply, err := server.ListAllGroups(ctx, api.ListAllGroupsParams{Limit: pageSize, Page: page})
		return reply.Groups, reply.NextPage, err
	})
	if err != nil {
		return nil, err
	}
	for topic := range s.Topics {
		err := eachOf(s.addSchedule, func(page string) ([]api.Schedule, string, error) {
			reply, err := server.ListSchedules(ctx, topic, api.ListSchedulesParams{Limit: pageSize, Page: page})
			return reply.Schedules, reply.NextPage, err
		})
		if err != nil {
			return nil, err
		}
	}
	return s, eachOf(s.addProducer, func(page string) ([]api.Producer, string, error) {
		reply, err := server.ListProducers(ctx, api.ListProducersParams{Limit: pageSize, Page: page})
		return reply.Producers, reply.NextPage, err
	})
}

// eachOf follows a list's pages.
func eachOf[T any](add func(T) error, fetch func(page string) ([]T, string, error)) error {
	for page := ""; ; {
		items, next, err := fetch(page)
		if err != nil {
			return err
		}
		for _, item := range items {
			if err := add(item); err != nil {
				return err
			}
		}
		if next == "" {
			return nil
		}
		page = next
	}
}

func (s *State) addTopic(t api.Topic) error {
	settings := TopicSettings{Retention: &t.Retention, KeepUnconsumed: &t.KeepUnconsumed}
	if t.PriorityLevels > 0 {
		settings.PriorityLevels = new(Count(t.PriorityLevels))
	} else {
		settings.Queues = new(Count(t.Queues))
	}
	s.Topics[t.Name] = Topic{TopicSettings: settings, Groups: map[string]Group{}, Schedules: map[string]Schedule{}}
	if t.Timers > 0 {
		s.holds[topicAt(t.Name).label] = "pending timers"
	}
	return nil
}

func (s *State) addGroup(g api.Group) error {
	topic, listed := s.Topics[g.Topic]
	if !listed {
		return nil // Its topic was created a moment ago.
	}
	label := groupAt(g.Topic, g.Name).label
	group := Group{
		Mode: new(string(g.Mode)), Start: &g.Start, Tags: &g.Tags, Filter: mq.NonZero(g.Filter), Lease: &g.Lease,
		MaxAttempts: new(Count(g.MaxAttempts)), Backoff: &g.Backoff, OnExhausted: new(string(g.OnExhausted)),
		ConsumerExpiry: &g.ConsumerExpiry, MaxInFlight: mq.NonZero(Count(g.MaxInFlight)), Rate: mq.NonZero(g.Rate), Paused: &g.Paused,
	}
	if g.Push.URL != "" {
		if g.Push.Secret == "" {
			return fmt.Errorf("%s: %w", label, ErrNotAdmin)
		}
		group.Push = &Push{URL: g.Push.URL, Timeout: &g.Push.Timeout, Format: new(string(g.Push.Format)), Headers: g.Push.Headers}
	}
	topic.Groups[g.Name] = group
	if g.Error != "" {
		s.Unreadable = errors.Join(s.Unreadable, fmt.Errorf("%s: %s", label, g.Error))
	}
	if g.Lag > 0 {
		s.holds[topicAt(g.Topic).label] = "unconsumed messages"
	}
	if g.Dead > 0 {
		s.holds[label] = "dead letters"
		s.holds[topicAt(g.Topic).label] = "dead letters"
	}
	return nil
}

func (s *State) addSchedule(in api.Schedule) error {
	message, err := messageOf(in.Message)
	if err != nil {
		return fmt.Errorf("%s: %w", scheduleAt(in.Topic, in.Name).label, err)
	}
	s.Topics[in.Topic].Schedules[in.Name] = Schedule{Cron: in.Cron, Timezone: &in.Timezone, Paused: &in.Paused, Message: message}
	return nil
}

func messageOf(in api.NewMessage) (*Message, error) {
	body, err := bodyToYAML(in.Body)
	m := &Message{
		ContentType: in.ContentType, Tag: in.Tag, Keys: in.Keys, OrderKey: in.OrderKey, Priority: Count(in.Priority),
		TTL: in.TTL, Properties: in.Properties, Body: body,
	}
	if in.BodyBase64 != nil {
		m.BodyBase64 = new(base64.StdEncoding.EncodeToString(in.BodyBase64))
	}
	return m, err
}

func (s *State) addProducer(p api.Producer) error {
	label := producerAt(p.Name).label
	if p.CheckURL != "" && p.Secret == "" {
		return fmt.Errorf("%s: %w", label, ErrNotAdmin)
	}
	s.Producers[p.Name] = Producer{
		CheckURL: mq.NonZero(p.CheckURL), CheckAfter: &p.CheckAfter, CheckInterval: &p.CheckInterval, CheckTimeout: &p.CheckTimeout,
		MaxChecks: new(Count(p.MaxChecks)), OnExhausted: new(string(p.OnExhausted)),
	}
	if p.Prepared+p.Unresolved+p.Waiting > 0 {
		s.holds[label] = "undecided transactions"
	}
	return nil
}
