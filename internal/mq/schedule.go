package mq

import (
	"errors"
	"time"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/cronspec"
)

// Schedule publishes a message at each occurrence of a cron expression.
type Schedule struct {
	Topic    TopicRef
	Name     string
	Cron     string
	Timezone string
	Message  []byte // as EncodeMessage wrote it
	Paused   bool
	NextAt   *time.Time // nil while it is paused, so that nothing which looks for due work finds it
	LastAt   *time.Time
	Error    string // why its last run could not be published; empty if it was
}

// Draft returns the message of one run.
func (s *Schedule) Draft(now time.Time) (Draft, error) {
	in, err := DecodeMessage(s.Message)
	if err != nil {
		return Draft{}, err
	}
	return AcceptedDraft(&in, s.Topic, Origin{Now: now, Schedule: s.Name})
}

// upcomingRuns is how many runs a schedule shows, so that its author can check what the expression means.
const upcomingRuns = 5

// View returns the schedule as the API shows it. A message or an expression that cannot be read is left out here, and
// shows in Error once a run has failed.
func (s *Schedule) View() api.Schedule {
	message, _ := DecodeMessage(s.Message)
	view := api.Schedule{
		Topic: s.Topic.Name, Name: s.Name, Cron: s.Cron, Timezone: s.Timezone, Message: message,
		Paused: s.Paused, NextAt: s.NextAt, LastAt: s.LastAt, Error: NonZero(s.Error),
	}
	spec, err := cronspec.Parse(s.Cron, s.Timezone)
	if err != nil {
		return view
	}
	view.Warnings = spec.Warnings()
	for _, run := range spec.Upcoming(Deref(s.NextAt), upcomingRuns) {
		view.Upcoming = append(view.Upcoming, run.Format(time.RFC3339))
	}
	return view
}

// ScheduleWith returns a schedule after a PUT. One with no cron expression is being created.
func (l *Limits) ScheduleWith(s Schedule, in api.ScheduleSettings, now time.Time) (Schedule, error) {
	was := s
	if s.Cron == "" {
		if in.Cron == nil {
			return s, Invalid("cron", `is missing; send an expression such as "30 2 * * *"`)
		}
		if in.Message == nil {
			return s, Invalid("message", `is missing; send what to publish, such as {"body": {}}`)
		}
		s.Timezone = "UTC"
	}
	if in.Cron != nil {
		s.Cron = *in.Cron
	}
	patch(&s.Timezone, in.Timezone, "UTC")
	if in.Message != nil {
		if err := l.checkScheduled(in.Message, s.Topic, now); err != nil {
			return s, Within("message", err)
		}
		stored, err := EncodeMessage(in.Message)
		if err != nil {
			return s, err
		}
		s.Message = stored
	}
	if s.Cron == was.Cron && s.Timezone == was.Timezone {
		return s, nil // a deploy must not skip an occurrence that is due, nor restart an @every
	}
	return s.plannedFrom(now)
}

// WithPaused returns the schedule after a pause or a resume. The runs that a pause has missed are not made up.
func (s Schedule) WithPaused(paused bool, now time.Time) (Schedule, error) {
	if s.Paused == paused {
		return s, nil
	}
	s.Paused = paused
	if paused {
		s.NextAt = nil
		return s, nil
	}
	return s.plannedFrom(now)
}

// plannedFrom returns the schedule with its first run after a time. It checks the expression even if it is paused.
func (s Schedule) plannedFrom(now time.Time) (Schedule, error) {
	next, err := NextOccurrence(&s, now)
	if !s.Paused {
		s.NextAt = next
	}
	return s, err
}

func (l *Limits) checkScheduled(m *api.NewMessage, topic TopicRef, now time.Time) error {
	if m.Delay != nil || m.DeliverAt != nil || m.DelayLevel != nil || m.Timer != nil {
		return Invalid("delay", "a scheduled message takes no delay or timer; put the time in cron")
	}
	if err := CheckOwnTopic(m, topic.Name); err != nil {
		return err
	}
	_, err := l.NewDraft(m, topic, Origin{Now: now})
	return err
}

// CheckOwnTopic refuses a message that names a topic other than the one in the path.
func CheckOwnTopic(m *api.NewMessage, topic string) error {
	if m.Topic != nil && *m.Topic != topic {
		return Invalid("topic", "%s is not the topic in the path; leave it out, or use POST /v1/publish", Quote(*m.Topic))
	}
	return nil
}

// NextOccurrence returns a schedule's first occurrence after a time, or nil if there is none.
func NextOccurrence(s *Schedule, after time.Time) (*time.Time, error) {
	var p parser
	p.check(CheckText("cron", s.Cron, 1<<10))
	p.check(CheckText("timezone", s.Timezone, 256))
	if p.err != nil {
		return nil, p.err
	}
	spec, err := cronspec.Parse(s.Cron, s.Timezone)
	if e, ok := errors.AsType[*cronspec.Error](err); ok {
		return nil, Invalid(e.Field, "%s", e.Message)
	} else if err != nil {
		return nil, err
	}
	return NonZero(spec.Next(after)), nil
}

// AcceptedDraft makes the draft of a message that was accepted earlier, whatever the limits are now.
func AcceptedDraft(in *api.NewMessage, topic TopicRef, origin Origin) (Draft, error) {
	const none = 1 << 30
	limits := Limits{BodyBytes: none, Keys: none, Properties: none, PropertyBytes: none, LabelBytes: none, Delay: 2 * Forever}
	return limits.NewDraft(in, topic, origin)
}
