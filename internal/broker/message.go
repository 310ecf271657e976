package broker

import (
	"context"

	"github.com/halfpast/halfpast/internal/mq"
)

// StoredMessage finds a topic's message by id, in the form in which it is stored.
func (b *Broker) StoredMessage(ctx context.Context, name, id string) (*mq.Message, error) {
	parsed, err := parseID("id", id)
	if err != nil {
		return nil, err
	}
	if err := b.repo.Outbox.Drain(ctx); err != nil {
		return nil, err
	}
	topic, err := b.repo.Topics.Get(ctx, name)
	if err != nil {
		return nil, err
	}
	m, err := b.repo.Log.Message(ctx, topic.TopicRef, parsed)
	if err == nil && m == nil {
		return nil, mq.NotFound("topic %q has no message %s: it was cancelled or rolled back, is past retention, or is in another topic",
			name, parsed)
	}
	return m, err
}
