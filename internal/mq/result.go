package mq

import (
	"time"

	"github.com/google/uuid"

	"github.com/halfpast/halfpast/internal/api"
)

// Result is what a write did. Its JSON is a storage format: idempotency keys and transactions keep it for repeats.
type Result struct {
	Messages []Published    `json:"messages"`
	Timers   []TimerOutcome `json:"timers"` // one for each cancel
}

// Published is where one message went: to a place in the log, or to a timer.
type Published struct {
	DeliverAt    time.Time `json:"deliver_at,omitzero"`
	ID           uuid.UUID `json:"id"`
	Offset       *int64    `json:"offset,omitempty"`
	Queue        *int      `json:"queue,omitempty"`
	Replaced     uuid.UUID `json:"replaced,omitzero"`      // the pending message whose timer name it took
	SupersededBy uuid.UUID `json:"superseded_by,omitzero"` // the later message that kept its timer name
	Timer        string    `json:"timer,omitzero"`
}

// TimerOutcome is what came of a cancel.
type TimerOutcome struct {
	Cancelled bool   `json:"cancelled"`
	Timer     string `json:"timer"`
	Topic     string `json:"topic"`
}

// TouchedTimers reports whether the write set a timer or asked to cancel one.
func (r *Result) TouchedTimers() bool {
	for i := range r.Messages {
		if r.Messages[i].Timer != "" {
			return true
		}
	}
	return len(r.Timers) > 0
}

// MessageViews returns the messages as the API shows them.
func (r *Result) MessageViews() (views []api.Published) {
	for i := range r.Messages {
		views = append(views, r.Messages[i].View())
	}
	return views
}

// TimerViews returns the cancels as the API shows them.
func (r *Result) TimerViews() (views []api.TimerOutcome) {
	for _, t := range r.Timers {
		views = append(views, api.TimerOutcome{Topic: t.Topic, Timer: t.Timer, Cancelled: t.Cancelled})
	}
	return views
}

// View returns the message's place as the API shows it.
func (p *Published) View() api.Published {
	return api.Published{
		ID: p.ID.String(), Queue: p.Queue, Offset: p.Offset, DeliverAt: NonZero(p.DeliverAt), Timer: NonZero(p.Timer),
		Replaced: optionalID(p.Replaced), SupersededBy: optionalID(p.SupersededBy),
	}
}

func optionalID(id uuid.UUID) *string {
	if id == uuid.Nil {
		return nil
	}
	return new(id.String())
}
