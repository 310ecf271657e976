package mq

import (
	"cmp"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/halfpast/halfpast/internal/api"
)

// Sought is what a lookup looks for: a key, a timer's name or, if both are empty, an id.
type Sought struct {
	Key   string
	Timer string
	ID    uuid.UUID
}

// Hash returns what the lookup indexes hold for it.
func (s Sought) Hash() int32 {
	if text := cmp.Or(s.Key, s.Timer); text != "" {
		return KeyHash(text)
	}
	return IDHash(s.ID)
}

// Is reports whether a message is one of those sought.
func (s Sought) Is(m *Message) bool {
	switch {
	case s.Key != "":
		return m.Fields().OrderKey == s.Key || slices.Contains(m.Fields().Keys, s.Key)
	case s.Timer != "":
		return m.Fields().Timer == s.Timer
	default:
		return m.ID == s.ID
	}
}

// Stage is how far a message has come. The values are in the order in which it moves, and are part of page tokens.
type Stage int64

// The stages.
const (
	StageHalf Stage = iota
	StageScheduled
	StageStored
)

var stageViews = [...]api.MessageState{api.MessageStateHalf, api.MessageStateScheduled, api.MessageStateStored}

// Found is a message that a lookup has found.
type Found struct {
	Message *Message
	Stage   Stage
	Due     time.Time // of a delayed message that is not yet stored
	Timer   string    // the name under which it is pending, if it is scheduled
	Groups  []Progress
}

// ProgressStatus is where a group stands with a message. The values are the API's.
type ProgressStatus string

// The statuses.
const (
	ProgressWaiting  ProgressStatus = "waiting"
	ProgressInFlight ProgressStatus = "in_flight"
	ProgressRetrying ProgressStatus = "retrying"
	ProgressDead     ProgressStatus = "dead"
	ProgressPassed   ProgressStatus = "passed"
)

// Progress is what one group, or one consumer of a broadcast group, has done with a message.
type Progress struct {
	Group    string
	Consumer string
	Status   ProgressStatus
	Attempt  *int
	Error    string
}

// View returns the message as a lookup shows it.
func (f *Found) View(topic string) api.Message {
	view := f.Message.View(topic)
	view.State = new(stageViews[f.Stage])
	if f.Stage != StageStored {
		view.DeliverAt = NonZero(f.Due)
	}
	if f.Stage == StageScheduled {
		view.Timer = &f.Timer
	}
	view.Groups = []api.GroupStanding{}
	for _, p := range f.Groups {
		view.Groups = append(view.Groups, api.GroupStanding{
			Group: p.Group, Consumer: NonZero(p.Consumer), Status: api.GroupStandingStatus(p.Status),
			Attempt: p.Attempt, Error: NonZero(p.Error),
		})
	}
	return view
}
