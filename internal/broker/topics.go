package broker

import (
	"context"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/wake"
)

// PutTopic creates or updates a topic.
func (b *Broker) PutTopic(ctx context.Context, name string, in api.TopicSettings) (view api.Topic, created bool, err error) {
	for range putTries {
		if _, created, err = b.repo.Topics.Put(ctx, name, func(t mq.Topic) (mq.Topic, error) { return t.With(in) }); err != nil {
			return view, false, err
		}
		if view, err = b.Topic(ctx, name); !mq.IsNotFound(err) {
			break
		}
	}
	return view, created, asOutcomeUnknown(err)
}

// putTries is how often a PUT is made if what it has put is deleted before it can be read back.
const putTries = 4

// asOutcomeUnknown keeps the failure of a read after a write from claiming that nothing was written.
func asOutcomeUnknown(err error) error {
	if mq.CodeOf(err) != api.ProblemCodeUnavailable {
		return err
	}
	return &mq.Error{Code: api.ProblemCodeOutcomeUnknown, Detail: "the database went away during the call; repeat it", Cause: err}
}

// Topic returns a topic and its counts.
func (b *Broker) Topic(ctx context.Context, name string) (api.Topic, error) {
	topic, err := b.repo.Topics.Get(ctx, name)
	if err != nil {
		return api.Topic{}, err
	}
	views, err := b.topicViews(ctx, []mq.Topic{topic})
	if err != nil {
		return api.Topic{}, err
	}
	if len(views) == 0 {
		return api.Topic{}, mq.NoTopic(name)
	}
	return views[0], nil
}

// Topics lists the topics that match one of the LIKE patterns.
func (b *Broker) Topics(ctx context.Context, patterns []string, page mq.Page) (out api.TopicPage, err error) {
	topics, err := b.repo.Topics.List(ctx, patterns, page.After.Text, page.Limit+1)
	if err != nil {
		return out, err
	}
	topics, out.NextPage = mq.Fill(topics, page, func(t mq.Topic) mq.PageKey { return mq.PageKey{Text: t.Name} })
	out.Topics, err = b.topicViews(ctx, topics)
	return out, err
}

func (b *Broker) topicViews(ctx context.Context, topics []mq.Topic) (views []api.Topic, err error) {
	statuses, err := b.repo.Topics.Statuses(ctx, topics)
	for _, t := range topics {
		status := statuses[t.ID]
		if status == nil {
			continue
		}
		view := api.Topic{
			Name: t.Name, Queues: t.Queues, Retention: mq.ShowDuration(t.Retention), KeepUnconsumed: t.KeepUnconsumed, CreatedAt: t.CreatedAt,
			Timers: status.Timers, RetainedBy: status.RetainedBy,
		}
		if t.Priority {
			view.PriorityLevels = &t.Queues
		}
		for queue, head := range status.Bounds.Heads {
			floor := status.Bounds.Floors[queue]
			view.Appended, view.Stored = view.Appended+head, view.Stored+head-floor
			view.Offsets = append(view.Offsets, api.QueueRange{Queue: queue, Floor: floor, Head: head})
		}
		views = append(views, view)
	}
	return views, err
}

// DeleteTopic deletes a topic and all that is under it.
func (b *Broker) DeleteTopic(ctx context.Context, name string, force bool) error {
	if err := b.repo.Outbox.Drain(ctx); err != nil { // what is left in the outbox would make the topic anew
		return err
	}
	id, err := b.repo.Topics.Delete(ctx, name, force)
	if err == nil {
		b.topics.Delete(name)
		b.hub.WakeAll(wake.Key{Kind: wake.Topic, ID: id})
	}
	return err
}
