package repo

import (
	"time"

	"github.com/halfpast/halfpast/internal/mq"
)

// Health gives the verdict on the group, which the API and the metrics share.
func (s *GroupStatus) Health(now time.Time) mq.Health {
	totals := s.Totals()
	vitals := mq.Vitals{
		Unreadable: s.Err, Paused: s.Group.Paused, Paced: s.Group.Rate > 0, Lag: s.Lag(), Dead: s.Dead(),
		InFlight: totals.InFlight, Retrying: totals.Retrying, Blocked: totals.Blocked, Lost: totals.Expired - s.Group.Dismissed,
	}
	if !s.Oldest.IsZero() {
		vitals.OldestAge = max(now.Sub(s.Oldest), 0)
	}
	for _, state := range s.States {
		vitals.Consumers += len(state.Members)
		for _, span := range state.HoldUps() {
			vitals.HeldUp += span.To - span.From
		}
		if state.RetryDue != 0 {
			vitals.NextRetry = max(vitals.NextRetry, time.UnixMilli(state.RetryDue).Sub(now))
		}
		if s.Group.Push != nil {
			vitals.PushStatus = string(state.PushStatus())
		}
	}
	return vitals.Judge()
}
