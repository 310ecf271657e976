package broker

import (
	"maps"
	"slices"
	"time"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/group"
	"github.com/halfpast/halfpast/repo"
)

// groupView returns a group as the API shows it. Of one that cannot be read, it shows what can.
func (b *Broker) groupView(s *repo.GroupStatus) api.Group {
	g := s.Group
	now := b.repo.Now()
	totals := s.Totals()
	view := api.Group{
		Name: g.Name, Topic: g.Topic.Name, Mode: api.GroupMode(g.Settings.Mode), Start: g.Settings.Start,
		Tags: g.Settings.Tags, Filter: g.Settings.Filter, Lease: mq.ShowDuration(g.Settings.Lease), MaxAttempts: g.Settings.MaxAttempts,
		Backoff: mq.ShowDurations(g.Settings.Backoff), OnExhausted: api.GroupOnExhausted(g.Settings.OnExhausted),
		ConsumerExpiry: mq.ShowDuration(g.Settings.ConsumerExpiry), Paused: g.Paused, CreatedAt: g.CreatedAt,
		MaxInFlight: mq.NonZero(g.MaxInFlight), Rate: mq.NonZero(g.Rate), Push: pushView(s),
		Lag: s.Lag(), Dead: s.Dead(), InFlight: totals.InFlight, Retrying: totals.Retrying, Blocked: totals.Blocked,
		Expired: totals.Expired, TTLExpired: totals.TTLExpired, Finished: totals.Finished, OldestAge: "0s",
		Health: healthView(s.Health(now)),
	}
	if s.Err != nil {
		view.Error = new(s.Err.Error())
		b.Trouble.Report("group", s.Err, "topic", g.Topic.Name, "group", g.Name)
	}
	if !s.Oldest.IsZero() {
		view.OldestAge = mq.FormatDuration(now.Sub(s.Oldest))
	}
	for queue, head := range s.Bounds.Heads {
		view.Queues = append(view.Queues, api.GroupQueue{Queue: queue, NextOffset: head, Head: head})
	}
	consumers := map[string]api.Consumer{}
	for _, state := range s.States {
		counts := state.Counts()
		queues := queueViews(state)
		addQueues(&view, state, queues)
		addConsumers(consumers, state, counts, queues)
	}
	b.addLocalConsumers(g, now, consumers)
	delete(consumers, "")
	for _, name := range slices.Sorted(maps.Keys(consumers))[:min(len(consumers), mq.MaxPage)] {
		view.Consumers = append(view.Consumers, consumers[name])
	}
	return view
}

func healthView(health mq.Health) api.GroupHealth {
	view := api.GroupHealth{Status: health.Severity().String()}
	for _, reason := range health {
		view.Reasons = append(view.Reasons, api.HealthReason{Code: reason.Code, Status: reason.Severity.String(), Detail: reason.Detail})
	}
	return view
}

// addQueues shows a state's queues as its group's. Each queue of a broadcast group is shown as its slowest consumer has it.
func addQueues(view *api.Group, state *repo.StateStatus, queues []api.GroupQueue) {
	for i, q := range queues {
		if state.Group.Mode != mq.ModeBroadcast || q.NextOffset < view.Queues[i].NextOffset {
			view.Queues[i] = q
		}
	}
}

func addConsumers(consumers map[string]api.Consumer, state *repo.StateStatus, counts group.Counts, queues []api.GroupQueue) {
	for name := range state.Members {
		consumers[name] = api.Consumer{Name: name}
	}
	for name, inFlight := range counts.Consumers {
		consumers[name] = api.Consumer{Name: name, InFlight: inFlight}
	}
	if state.Group.Mode == mq.ModeBroadcast && !state.Absent {
		consumers[state.Consumer] = api.Consumer{Name: state.Consumer, InFlight: counts.InFlight, Lag: new(state.Lag()), Queues: queues}
	}
}

func queueViews(state *repo.StateStatus) []api.GroupQueue {
	views := make([]api.GroupQueue, len(state.Committed))
	for queue, next := range state.Committed {
		q := &state.Queues[queue]
		head := state.Bounds.Heads[queue]
		views[queue] = api.GroupQueue{Queue: queue, NextOffset: next, Head: head, Lag: q.Lag(head)}
		if state.Group.ByOffset() && q.Held() {
			views[queue].Holder = &q.Holder
		}
	}
	return views
}

// addLocalConsumers adds the consumers that only this node knows of, because an idle group does not write.
func (b *Broker) addLocalConsumers(g *mq.Group, now time.Time, consumers map[string]api.Consumer) {
	if g.Mode == mq.ModeBroadcast {
		return
	}
	for _, a := range b.actors(g.ID) {
		for _, name := range a.consumers(g.Lease, now) {
			if _, known := consumers[name]; !known {
				consumers[name] = api.Consumer{Name: name}
			}
		}
	}
}
