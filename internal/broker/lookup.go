package broker

import (
	"context"

	"github.com/google/uuid"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
)

// Lookup finds a topic's messages by key, or by the name of their timer.
func (b *Broker) Lookup(ctx context.Context, topic string, in api.LookupMessagesParams, page mq.Page) (api.MessagePage, error) {
	if err := b.checkSought(in); err != nil {
		return api.MessagePage{}, err
	}
	found, next, err := b.lookup(ctx, topic, mq.Sought{Key: mq.Deref(in.Key), Timer: mq.Deref(in.Timer)}, page)
	out := api.MessagePage{NextPage: next}
	for _, f := range found {
		out.Messages = append(out.Messages, f.View(topic))
	}
	return out, err
}

func (b *Broker) checkSought(in api.LookupMessagesParams) error {
	switch {
	case in.Timer != nil && in.Key != nil:
		return mq.Invalid("timer", "cannot be sent with key; send one of them")
	case in.Timer != nil:
		return mq.CheckName("timer", *in.Timer)
	case mq.Deref(in.Key) == "":
		return mq.Invalid("key", "is empty; send a key or an order key, or else timer")
	}
	return b.checkKey("key", *in.Key)
}

// checkKey allows keys that were stored under a higher limit than today's.
func (b *Broker) checkKey(field, key string) error {
	return mq.CheckText(field, key, max(b.Limits.LabelBytes, 4<<10))
}

// Message finds a topic's message by id.
func (b *Broker) Message(ctx context.Context, topic, id string) (api.Message, error) {
	parsed, err := parseID("id", id)
	if err != nil {
		return api.Message{}, err
	}
	found, _, err := b.lookup(ctx, topic, mq.Sought{ID: parsed}, mq.Page{Limit: 1})
	if err != nil {
		return api.Message{}, err
	}
	if len(found) == 0 {
		return api.Message{}, noMessage(topic, parsed)
	}
	return found[0].View(topic), nil
}

// StoredMessage finds a topic's message by id, in the form in which it is stored.
func (b *Broker) StoredMessage(ctx context.Context, name, id string) (*mq.Message, error) {
	parsed, err := parseID("id", id)
	if err != nil {
		return nil, err
	}
	topic, err := b.drainedTopic(ctx, name)
	if err != nil {
		return nil, err
	}
	m, err := b.repo.Log.Message(ctx, topic.TopicRef, parsed)
	if err == nil && m == nil {
		return nil, noMessage(name, parsed)
	}
	return m, err
}

func noMessage(topic string, id uuid.UUID) error {
	return mq.NotFound("topic %q has no message %s: it was cancelled or rolled back, is past retention, or is in another topic", topic, id)
}

func (b *Broker) lookup(ctx context.Context, name string, sought mq.Sought, page mq.Page) (found []mq.Found, next *string, err error) {
	topic, err := b.drainedTopic(ctx, name)
	if err != nil {
		return nil, nil, err
	}
	return b.repo.Log.Lookup(ctx, topic.TopicRef, sought, page)
}

// drainedTopic returns a topic, once it has all that SQL has published to it. That may be what creates it.
func (b *Broker) drainedTopic(ctx context.Context, name string) (mq.Topic, error) {
	if err := b.repo.Outbox.Drain(ctx, name); err != nil {
		return mq.Topic{}, err
	}
	return b.repo.Topics.Get(ctx, name)
}

func parseID(field, text string) (uuid.UUID, error) {
	id, err := uuid.Parse(text)
	if err != nil {
		return id, mq.Invalid(field, "%s is not a message id; send the UUID that the publish answered", mq.Quote(text))
	}
	return id, nil
}
