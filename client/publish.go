package client

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/halfpast/halfpast/client/api"
)

// Message is a message to publish. Only Topic is required.
type Message struct {
	Topic string
	// Body is encoded as JSON, without HTML escaping. A [json.RawMessage] keeps its key
	// order, digits and escapes. A []byte is sent as bytes, and comes back in BodyBase64.
	Body any
	// ContentType is a label, returned as given.
	ContentType string
	// Tag and Properties are what groups filter on.
	Tag        string
	Properties map[string]string
	// Keys are business keys to look the message up by.
	Keys []string
	// Messages that share an OrderKey go to one queue, in order.
	OrderKey string
	// Priority is 0 (lowest) to the topic's priority_levels - 1.
	Priority int
	// TTL, unless it is zero, is how long after it enters the log groups may still deliver it.
	TTL time.Duration

	// Set at most one of Delay, DeliverAt and DelayLevel (RocketMQ's 1 to 18).
	// A negative Delay or a past DeliverAt is due now.
	Delay      time.Duration
	DeliverAt  time.Time
	DelayLevel int
	// Timer names a delayed message, so that it can be moved, replaced or cancelled.
	Timer string
}

// Batch is written whole or not at all, across topics.
type Batch struct {
	Messages []Message
	// CancelTimers are cancelled before the messages are published.
	CancelTimers []api.TimerRef
	// Ack has receipts to settle in the same commit; if one is stale, nothing is written.
	// From a [Handler], that makes consume, transform, publish exactly-once.
	Ack []string
	// IdempotencyKey lets another call, even from another process, repeat the batch within
	// 24 hours without publishing it twice. Default: a random key, for this call's retries.
	IdempotencyKey string
}

// Publish stores a message durably. It retries under one idempotency key, so the message
// is stored at most once. To choose the key, use [Client.PublishBatch].
//
// Concurrent calls for one topic share requests, and each still has its own result: see [Batching].
func (c *Client) Publish(ctx context.Context, message Message) (api.Published, error) {
	encoded, err := message.encode()
	if err != nil {
		return api.Published{}, err
	}
	if c.batcher == nil {
		return c.publishAlone(ctx, c.newAttempts(c.writing()), encoded, func() {})
	}
	return c.batcher.publish(ctx, encoded)
}

// publishAlone gives a message a request and a key of its own. It calls attempted as each attempt ends.
func (c *Client) publishAlone(ctx context.Context, a *attempts, message api.NewMessage, attempted func()) (api.Published, error) {
	params := api.PublishMessageParams{IdempotencyKey: rand.Text()}
	return persist(ctx, a, func(ctx context.Context) (api.Published, error) {
		defer attempted()
		return c.api.PublishMessage(ctx, message.Topic, params, message)
	})
}

// PublishBatch writes a batch durably, retrying as [Client.Publish] does.
func (c *Client) PublishBatch(ctx context.Context, batch Batch) (api.BatchResult, error) {
	messages, err := encodeAll(batch.Messages)
	if err = errors.Join(err, checkHeader("the idempotency key", batch.IdempotencyKey)); err != nil {
		return api.BatchResult{}, err
	}
	params := api.PublishBatchParams{IdempotencyKey: cmp.Or(batch.IdempotencyKey, rand.Text())}
	body := api.Batch{Messages: messages, CancelTimers: batch.CancelTimers, Ack: batch.Ack}
	return retry(ctx, c, c.writing(), func(ctx context.Context) (api.BatchResult, error) {
		return c.api.PublishBatch(ctx, params, body)
	})
}

func (c *Client) writing() patience {
	return patience{timeout: c.timeout, retryFor: c.retryFor, write: true}
}

func encodeAll(messages []Message) ([]api.NewMessage, error) {
	encoded := make([]api.NewMessage, len(messages))
	for i, message := range messages {
		var err error
		if encoded[i], err = message.encode(); err != nil {
			return nil, fmt.Errorf("message %d: %w", i, err)
		}
	}
	return encoded, nil
}

func (m Message) encode() (api.NewMessage, error) {
	out := api.NewMessage{
		Topic: m.Topic, ContentType: m.ContentType, Tag: m.Tag, Properties: m.Properties, Keys: m.Keys,
		OrderKey: m.OrderKey, Priority: m.Priority, DeliverAt: m.DeliverAt, DelayLevel: m.DelayLevel, Timer: m.Timer,
	}
	if m.Delay != 0 {
		out.Delay = formatDuration(m.Delay)
	}
	if m.TTL != 0 {
		out.TTL = formatDuration(m.TTL)
	}
	if err := m.checkText(); err != nil {
		return out, err
	}
	if data, ok := m.Body.([]byte); ok {
		if out.BodyBase64 = data; data == nil {
			out.BodyBase64 = []byte{}
		}
		return out, nil
	}
	body, err := encodeBody(m.Body)
	if err != nil {
		return out, fmt.Errorf("encode the body: %w", err)
	}
	out.Body = body
	return out, nil
}

// asWritten has jsontext do to JSON what encoding/json does, which is to check it and drop its whitespace.
var asWritten = []jsontext.Options{jsontext.PreserveRawStrings(true), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

func encodeBody(body any) ([]byte, error) {
	if raw, ok := body.(json.RawMessage); ok && raw != nil { // encoding/json takes about twice as long over these
		return jsontext.AppendFormat(make([]byte, 0, len(raw)), raw, asWritten...)
	}
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(body)
	return encoded.Bytes(), err
}

// checkText refuses invalid UTF-8, which encoding/json would replace without a word.
func (m Message) checkText() error {
	body, _ := m.Body.(string)
	texts := append([]string{body, m.ContentType, m.Tag, m.OrderKey}, m.Keys...)
	for name, value := range m.Properties {
		texts = append(texts, name, value)
	}
	for _, text := range texts {
		if !utf8.ValidString(text) {
			return fmt.Errorf("%.40q is not valid UTF-8; only a []byte body can hold it", text)
		}
	}
	return nil
}
