package broker

import (
	"context"

	"github.com/google/uuid"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/repo"
)

// Lookup finds a topic's messages by key.
func (b *Broker) Lookup(ctx context.Context, topic, key string, page mq.Page) (api.MessagePage, error) {
	if key == "" {
		return api.MessagePage{}, mq.Invalid("key", "is empty; send a key or an order key")
	}
	if err := mq.CheckText("key", key, max(b.Limits.LabelBytes, 4<<10)); err != nil {
		return api.MessagePage{}, err
	}
	return b.lookup(ctx, topic, repo.Sought{Key: key}, page)
}

// Message finds a topic's message by id.
func (b *Broker) Message(ctx context.Context, topic, id string) (api.Message, error) {
	parsed, err := parseID("id", id)
	if err != nil {
		return api.Message{}, err
	}
	found, err := b.lookup(ctx, topic, repo.Sought{ID: parsed}, mq.Page{Limit: 1})
	if err != nil {
		return api.Message{}, err
	}
	if len(found.Messages) == 0 {
		return api.Message{}, mq.NotFound("topic %q has no message %s: it was cancelled or rolled back, is past retention, or is in another topic",
			topic, parsed)
	}
	return found.Messages[0], nil
}

func (b *Broker) lookup(ctx context.Context, name string, sought repo.Sought, page mq.Page) (api.MessagePage, error) {
	if err := b.repo.Outbox.Drain(ctx); err != nil {
		return api.MessagePage{}, err
	}
	topic, err := b.repo.Topics.Get(ctx, name)
	if err != nil {
		return api.MessagePage{}, err
	}
	return b.repo.Log.Lookup(ctx, topic.TopicRef, sought, page, b.Limits.ReplyBytes)
}

func parseID(field, text string) (uuid.UUID, error) {
	id, err := uuid.Parse(text)
	if err != nil {
		return id, mq.Invalid(field, "%s is not a message id; send the UUID that the publish answered", mq.Quote(text))
	}
	return id, nil
}
