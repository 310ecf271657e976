package broker

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/wake"
	"github.com/halfpast/halfpast/repo"
)

const putTries = 4

// PutGroup creates or updates a group.
func (b *Broker) PutGroup(ctx context.Context, topic, name string, in api.GroupSettings) (view api.Group, created bool, err error) {
	for range putTries {
		var g mq.Group
		g, created, err = b.repo.Groups.Put(ctx, topic, name, b.AutoCreate, func(g mq.Group) (mq.Group, error) { return g.With(in, &b.Limits) })
		if err != nil {
			return view, false, err
		}
		if view, err = b.changed(ctx, &g); !mq.IsNotFound(err) {
			break
		}
	}
	return view, created, err
}

// changed tells every node of a change to a group, and returns the group.
func (b *Broker) changed(ctx context.Context, g *mq.Group) (api.Group, error) {
	b.hub.WakeAll(wake.Key{Kind: wake.Group, ID: g.ID})
	view, err := b.Group(ctx, g.Topic.Name, g.Name)
	return view, asOutcomeUnknown(err)
}

// Group returns a group's settings and status.
func (b *Broker) Group(ctx context.Context, topic, name string) (api.Group, error) {
	s, err := b.status(ctx, topic, name)
	if err != nil {
		return api.Group{}, err
	}
	return b.groupView(s), nil
}

// status returns a group's status, with every dead letter that it counts stored.
func (b *Broker) status(ctx context.Context, topic, name string) (*repo.GroupStatus, error) {
	s, err := b.repo.Groups.Status(ctx, topic, name)
	if err != nil {
		return nil, err
	}
	return s, b.repo.States.StoreDeadLetters(ctx, s)
}

// Groups lists the groups of the topics that match one of the LIKE patterns.
func (b *Broker) Groups(ctx context.Context, patterns []string, page mq.Page) (out api.GroupPage, err error) {
	afterTopic, afterGroup, _ := strings.Cut(page.After.Text, "/")
	statuses, err := b.repo.Groups.Statuses(ctx, patterns, afterTopic, afterGroup, page.Limit+1)
	statuses, out.NextPage = mq.Fill(statuses, page, func(s *repo.GroupStatus) mq.PageKey {
		return mq.PageKey{Text: s.Group.Topic.Name + "/" + s.Group.Name}
	})
	for _, s := range statuses {
		out.Groups = append(out.Groups, b.groupView(s))
	}
	return out, err
}

// GroupsOf lists a topic's groups.
func (b *Broker) GroupsOf(ctx context.Context, topic string, page mq.Page) (api.GroupPage, error) {
	if _, err := b.repo.Topics.Get(ctx, topic); err != nil {
		return api.GroupPage{}, err
	}
	if page.After.Text == "" {
		page.After.Text = topic + "/"
	}
	return b.Groups(ctx, []string{mq.LikePattern(topic)}, page)
}

func (b *Broker) groupView(s *repo.GroupStatus) api.Group {
	g, now := s.Group, b.repo.Now()
	view := api.Group{
		Name: g.Name, Topic: g.Topic.Name, Mode: api.GroupMode(g.Mode), Start: g.Settings.Start, Tags: g.Settings.Tags, Filter: g.Settings.Filter,
		Lease: mq.ShowDuration(g.Settings.Lease), MaxAttempts: g.MaxAttempts, Backoff: mq.ShowDurations(g.Settings.Backoff),
		OnExhausted: api.GroupOnExhausted(g.Settings.OnExhausted), ConsumerExpiry: mq.ShowDuration(g.Settings.ConsumerExpiry),
		Paused: g.Paused, CreatedAt: g.CreatedAt, Lag: s.Lag(), Dead: s.Dead(), Expired: g.Expired, OldestAge: "0s",
	}
	if !s.Oldest.IsZero() {
		view.OldestAge = mq.FormatDuration(now.Sub(s.Oldest))
	}
	for queue, head := range s.Bounds.Heads {
		view.Queues = append(view.Queues, api.GroupQueue{Queue: queue, NextOffset: head, Head: head})
	}
	consumers := map[string]api.Consumer{}
	for _, state := range s.States {
		counts, queues := state.Counts(), queueViews(state)
		view.InFlight, view.Retrying, view.Blocked = view.InFlight+counts.InFlight, view.Retrying+counts.Retrying, view.Blocked+counts.Blocked
		view.Expired, view.Finished = view.Expired+state.Expired, view.Finished+state.Finished
		for i, q := range queues {
			if g.Mode != mq.ModeBroadcast || q.NextOffset < view.Queues[i].NextOffset {
				view.Queues[i] = q
			}
		}
		for name := range state.Members {
			consumers[name] = api.Consumer{Name: name}
		}
		for name, n := range counts.Consumers {
			consumers[name] = api.Consumer{Name: name, InFlight: n}
		}
		if g.Mode == mq.ModeBroadcast && !state.Absent {
			consumers[state.Consumer] = api.Consumer{Name: state.Consumer, InFlight: counts.InFlight, Lag: new(state.Lag()), Queues: queues}
		}
	}
	b.addLocalConsumers(g, now, consumers)
	delete(consumers, "")
	for _, name := range slices.Sorted(maps.Keys(consumers))[:min(len(consumers), mq.MaxPage)] {
		view.Consumers = append(view.Consumers, consumers[name])
	}
	return view
}

func queueViews(state *repo.StateStatus) (views []api.GroupQueue) {
	for queue, next := range state.Committed {
		q, head := &state.Queues[queue], state.Bounds.Heads[queue]
		view := api.GroupQueue{Queue: queue, NextOffset: next, Head: head, Lag: q.Lag(head)}
		if state.Group.ByOffset() && q.Held() {
			view.Holder = &q.Holder
		}
		views = append(views, view)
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

// DeleteGroup deletes a group.
func (b *Broker) DeleteGroup(ctx context.Context, topic, name string, force bool) error {
	s, err := b.status(ctx, topic, name)
	if err != nil {
		return err
	}
	defer b.hub.WakeAll(wake.Key{Kind: wake.Group, ID: s.Group.ID})
	return b.repo.Groups.Delete(ctx, s.Group, force)
}

// SetPaused pauses or resumes a group.
func (b *Broker) SetPaused(ctx context.Context, topic, name string, paused bool) (api.Group, error) {
	g, err := b.repo.Groups.Get(ctx, topic, name)
	if err == nil {
		err = b.repo.Groups.SetPaused(ctx, g.ID, paused)
	}
	if err != nil {
		return api.Group{}, err
	}
	return b.changed(ctx, g)
}
