package broker

import (
	"context"
	"time"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/wake"
	"github.com/halfpast/halfpast/repo"
)

// PutTopic creates or updates a topic.
func (b *Broker) PutTopic(ctx context.Context, name string, in api.TopicSettings, mode mq.PutMode) (api.Topic, bool, error) {
	status, created, err := b.repo.Topics.Put(ctx, name, func(t mq.Topic) (mq.Topic, error) {
		if err := mode.Check(t.ID != 0, "topic", name); err != nil {
			return t, err
		}
		return t.With(in)
	})
	if err != nil {
		return api.Topic{}, false, err
	}
	return topicView(status), created, nil
}

// Topic returns a topic and its counts.
func (b *Broker) Topic(ctx context.Context, name string) (api.Topic, error) {
	status, err := b.repo.Topics.Status(ctx, name)
	if err != nil {
		return api.Topic{}, err
	}
	return topicView(status), nil
}

// Topics lists the topics that match one of the LIKE patterns.
func (b *Broker) Topics(ctx context.Context, patterns []string, page mq.Page) (api.TopicPage, error) {
	statuses, next, err := b.repo.Topics.List(ctx, patterns, page)
	out := api.TopicPage{NextPage: next}
	for _, status := range statuses {
		out.Topics = append(out.Topics, topicView(status))
	}
	return out, err
}

func topicView(t *repo.TopicStatus) api.Topic {
	view := api.Topic{
		Name: t.Name, Queues: t.Queues, Retention: mq.ShowDuration(t.Retention), KeepUnconsumed: t.KeepUnconsumed,
		CreatedAt: t.CreatedAt, Appended: t.Appended(), Stored: t.Stored(), Timers: t.Timers,
		RetainedBy: t.RetainedBy, SetAside: t.SetAside,
	}
	if t.Priority {
		view.PriorityLevels = &t.Queues
	}
	for queue, head := range t.Heads {
		view.Offsets = append(view.Offsets, api.QueueRange{Queue: queue, Floor: t.Floors[queue], Head: head})
	}
	for _, e := range t.Errors {
		view.Errors = append(view.Errors, api.JobError{Job: string(e.Kind), Error: e.Error, Since: e.Since})
	}
	return view
}

// DeleteTopic deletes a topic and all that is under it.
func (b *Broker) DeleteTopic(ctx context.Context, name string, force bool) error {
	// A refusal need not wait for the outbox. A topic that is missing does, as the outbox may create it.
	if _, err := b.repo.Topics.CheckDelete(ctx, name, force); err != nil && !mq.IsNotFound(err) {
		return paced(ctx, err)
	}
	if err := b.repo.Outbox.Drain(ctx, name); err != nil { // what is left in the outbox would make the topic anew
		return err
	}
	id, err := b.repo.Topics.Delete(ctx, name, force)
	if err != nil {
		return err
	}
	b.topics.Delete(name)
	b.hub.WakeAll(wake.Key{Kind: wake.Topic, ID: id})
	return nil
}

// refusalPause holds back the refusal of a delete. A script that repeats one until it works would otherwise take a
// tenth of a busy node, however little each refusal costs: a cheaper one only comes round sooner.
const refusalPause = 20 * time.Millisecond

// paced returns a delete's error, after refusalPause if the topic is in use.
func paced(ctx context.Context, err error) error {
	if mq.CodeOf(err) == api.ProblemCodeInUse {
		select {
		case <-time.After(refusalPause):
		case <-ctx.Done():
		}
	}
	return err
}
