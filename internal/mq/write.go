package mq

import (
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/halfpast/halfpast/internal/api"
)

// BulkBytes is the size past which a request goes apart from small ones, so that they do not wait for it.
const BulkBytes = 32 << 10

// Write is one atomic change to logs and timers: a publish, a commit, or due work.
type Write struct {
	Cancels []Cancel `json:"cancels,omitzero"` // run first
	Drafts  []Draft  `json:"messages,omitzero"`

	// Deferred marks drafts that were published a while ago, so that a timer of the same name may be the later one.
	Deferred bool            `json:"-"`
	Result   api.BatchResult `json:"-"`
}

// Cancel names a timer to cancel. Its topic has no id if it does not exist.
type Cancel struct {
	Topic TopicRef `json:"topic"`
	Timer string   `json:"timer"`
}

// Bytes is about how much the write sends to the database.
func (w *Write) Bytes() (n int) {
	for i := range w.Drafts {
		n += len(w.Drafts[i].Message.Body) + len(w.Drafts[i].Message.Meta) + 256
	}
	return n + 256*len(w.Cancels)
}

// NamesTimers reports whether the write cancels a timer, or may replace one.
func (w *Write) NamesTimers() bool {
	return len(w.Cancels) > 0 || slices.ContainsFunc(w.Drafts, func(d Draft) bool { return d.Timer != "" })
}

// Topics lists the topics that the write touches, with repeats.
func (w *Write) Topics() []TopicRef {
	topics := make([]TopicRef, 0, len(w.Drafts)+len(w.Cancels))
	for i := range w.Drafts {
		topics = append(topics, w.Drafts[i].Topic)
	}
	for _, c := range w.Cancels {
		topics = append(topics, c.Topic)
	}
	return topics
}

// Publish is a Write that a request asks for.
type Publish struct {
	Write
	Acks        []Receipt
	Key         uuid.UUID // a digest of the path and the idempotency key; zero without one
	Fingerprint int64
	Replayed    bool // set with Result if the key was known
}

// Batch is consecutive messages of one queue, as one row of the log holds them.
type Batch struct {
	TopicID  int64
	Era      int64
	Messages []*Message // at least one
}

// Bounds is what a topic's queues hold at one instant.
type Bounds struct {
	// Era is the start time of the PostgreSQL that said so. After a failover to an asynchronous standby an offset may
	// name another message, so nothing that was learnt in one era is used in the next.
	Era    int64
	Floors []int64
	Heads  []int64
	Stamps []time.Time // stored_at of each queue's newest message; never goes back
}

// Timer is a pending delayed message.
type Timer struct {
	Name    string
	Due     time.Time
	Seq     int64
	Message *Message
}

// View returns the timer as the API shows it.
func (t *Timer) View(topic string) api.Message {
	view := t.Message.View(topic)
	view.Timer, view.DeliverAt = &t.Name, &t.Due
	return view
}
