package mq

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/halfpast/halfpast/internal/api"
)

// Timer is a pending delayed message.
type Timer struct {
	Name    string
	Due     time.Time
	Seq     int64 // publish order, among timers that are due together
	Message *Message
}

// View returns the timer as the API shows it.
func (t *Timer) View(topic string) api.Message {
	view := t.Message.View(topic)
	view.Timer = &t.Name
	view.DeliverAt = &t.Due
	return view
}

// Fired returns the draft that takes the timer's message to a queue of the log, or to AnyQueue.
func (t *Timer) Fired(topic TopicRef, queue int) (Draft, error) {
	if queue < AnyQueue || queue >= topic.Queues {
		return Draft{}, fmt.Errorf("the topic has no queue %d", queue)
	}
	if !bytes.HasPrefix(t.Message.Meta, []byte(`{"`)) || !bytes.HasSuffix(t.Message.Meta, []byte(`}`)) {
		return Draft{}, errors.New("its meta is not a JSON object")
	}
	// The append needs the keys, so checking the meta costs no second decoding.
	m, fields := t.Message.Fired(t.Due), new(Fields)
	if err := json.Unmarshal(m.Meta, fields); err != nil {
		return Draft{}, fmt.Errorf("read its meta: %w", err)
	}
	m.fields.Store(fields)
	return Draft{ID: m.ID, Message: m, Topic: topic, Queue: queue, Seq: t.Seq}, nil
}
