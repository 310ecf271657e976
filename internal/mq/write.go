package mq

import (
	"slices"
	"time"

	"github.com/halfpast/halfpast/internal/api"
)

// BulkBytes is the size past which a request goes apart from small ones, so that they do not wait for it.
const BulkBytes = 32 << 10

// Write is one atomic change to logs and timers: a publish, a commit, or due work.
type Write struct {
	Cancels []Cancel `json:"cancels,omitzero"` // run first
	Drafts  []Draft  `json:"messages,omitzero"`

	// Deferred marks drafts that were published a while ago, so that a timer of the same name may be the later one.
	Deferred bool   `json:"-"`
	Result   Result `json:"-"`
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

// OnlyAppends reports whether the write has nothing to do with timers.
func (w *Write) OnlyAppends() bool {
	return len(w.Cancels) == 0 && !slices.ContainsFunc(w.Drafts, func(d Draft) bool { return d.Delayed() })
}

// NamedTimerTopics returns the names of the topics in which the write cancels a timer, or may replace one.
func (w *Write) NamedTimerTopics() []string {
	var topics []TopicRef
	for i := range w.Drafts {
		if w.Drafts[i].Timer != "" {
			topics = append(topics, w.Drafts[i].Topic)
		}
	}
	for _, c := range w.Cancels {
		topics = append(topics, c.Topic)
	}
	return TopicNames(topics)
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

// TopicNames returns the distinct names of topics.
func TopicNames(topics []TopicRef) []string {
	names := make([]string, len(topics))
	for i, topic := range topics {
		names[i] = topic.Name
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// StartResult gives the write a result that has only the ids of its messages.
func (w *Write) StartResult() {
	w.Result = Result{Messages: make([]Published, len(w.Drafts)), Timers: make([]TimerOutcome, len(w.Cancels))}
	for i := range w.Drafts {
		w.Result.Messages[i].ID = w.Drafts[i].ID
	}
}

// Delayed reports whether the draft goes to a timer, and not straight to the log.
func (d *Draft) Delayed() bool { return !d.Due.IsZero() }

// Publish is a Write that a request asks for.
type Publish struct {
	Write
	Acks      []Receipt
	AckGroups map[int64]*Group // the group of each receipt, unless it is gone
	Key       Idempotency
	Replayed  bool // Result is that of an earlier request with this key
}

// TouchedTopics lists the topics that the request writes to or settles in, with repeats.
func (p *Publish) TouchedTopics() []TopicRef {
	topics := p.Topics()
	for _, g := range p.AckGroups {
		topics = append(topics, g.Topic)
	}
	return topics
}

// StaleAck refuses a publish whose ack has a stale receipt.
func StaleAck(receipt Receipt) error {
	return FieldErrorf(api.ProblemCodeStaleReceipt, "ack",
		"receipt %s is stale, so nothing was written; its message is settled or with another consumer: drop this work and receive again",
		receipt)
}

// Batch is consecutive messages of one queue, as one row of the log holds them.
type Batch struct {
	TopicID  int64
	Era      int64
	Messages []*Message // at least one
}

// Clone returns a copy of the batch and of each of its messages.
func (b Batch) Clone() Batch {
	b.Messages = slices.Clone(b.Messages)
	for i, m := range b.Messages {
		b.Messages[i] = m.Clone()
	}
	return b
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
