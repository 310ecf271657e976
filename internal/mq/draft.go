package mq

import (
	"bytes"
	"fmt"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/uuid"

	"github.com/halfpast/halfpast/internal/api"
)

// AnyQueue is the queue of a draft with no order key or priority; the append picks one.
const AnyQueue = -1

// DelayLevels are RocketMQ's delay levels 0 to 18.
var DelayLevels = []string{
	"0s", "1s", "5s", "10s", "30s", "1m", "2m", "3m", "4m", "5m", "6m", "7m", "8m", "9m", "10m", "20m", "30m", "1h", "2h",
}

// Draft is a valid message on its way to the log or to a timer. Its JSON is stored with a transaction.
type Draft struct {
	Message *Message  `json:"-"`
	ID      uuid.UUID `json:"id"`
	Topic   TopicRef  `json:"topic"`
	Queue   int       `json:"queue"`
	Due     time.Time `json:"due,omitzero"`   // zero unless delayed
	Timer   string    `json:"timer,omitzero"` // the user's name for it, if any
	Seq     int64     `json:"seq"`            // publish order: microseconds, by the database's clock
}

// Origin is what the server adds to the messages of one request.
type Origin struct {
	Now           time.Time
	Trace         Trace
	Producer      string
	TransactionID string
	Schedule      string
	// OrderKey is the transaction's. A message with none of its own takes it, except in a topic with priority levels.
	OrderKey string
	// Event is the ce-* headers of a raw publish, decoded. Like the trace, they are kept only as far as they fit.
	Event map[string]string
	// SentJSON is the request of a raw publish of JSON, if it has whitespace that the body may lose.
	SentJSON []byte
}

// Drafter makes the drafts of one request. They share one allocation, and each has its request's own bytes as its body,
// so whoever keeps a message past the request must [Message.Clone] it.
type Drafter struct {
	limits      *Limits
	origin      Origin
	publishedAt []byte // as JSON
	spare       []messageRoom
	made        int64
}

// messageRoom is all that most drafts need.
type messageRoom struct {
	message Message
	fields  Fields
	meta    [128]byte
}

// NewDrafter returns a drafter for up to n messages.
func (l *Limits) NewDrafter(origin Origin, n int) Drafter {
	publishedAt := appendTime(make([]byte, 0, len(time.RFC3339Nano)), origin.Now.Truncate(time.Millisecond))
	return Drafter{limits: l, origin: origin, publishedAt: publishedAt, spare: make([]messageRoom, n)}
}

// NewDraft validates one message for a topic.
func (l *Limits) NewDraft(in *api.NewMessage, topic TopicRef, origin Origin) (Draft, error) {
	drafter := l.NewDrafter(origin, 1)
	return drafter.Draft(in, topic)
}

// Draft validates the request's next message for a topic.
func (r *Drafter) Draft(in *api.NewMessage, topic TopicRef) (Draft, error) {
	l := r.limits
	origin := &r.origin
	room := &r.spare[r.made]
	f := &room.fields
	*f = Fields{
		PublishedAt: origin.Now.Truncate(time.Millisecond).UTC(),
		ContentType: Deref(in.ContentType), Tag: Deref(in.Tag), Keys: in.Keys, OrderKey: Deref(in.OrderKey),
		Properties: in.Properties, Timer: Deref(in.Timer), Binary: in.BodyBase64 != nil,
		Producer: origin.Producer, TransactionID: origin.TransactionID, Schedule: origin.Schedule,
	}
	if f.OrderKey == "" && !topic.Priority {
		f.OrderKey = origin.OrderKey
	}
	d := Draft{Topic: topic, Timer: f.Timer, Seq: origin.Now.UnixMicro() + r.made}
	r.made++
	body, err := l.body(in)
	if err != nil {
		return d, err
	}
	if err := l.checkLabels(f); err != nil {
		return d, err
	}
	f.TTLMillis, err = parseTTL(in.TTL)
	if err != nil {
		return d, err
	}
	d.Due, err = l.timerDue(in, origin.Now)
	if err != nil {
		return d, err
	}
	d.Queue, err = queueFor(topic, f.OrderKey, Deref(in.Priority))
	if err != nil {
		return d, err
	}
	d.ID, err = uuid.NewV7()
	if err != nil {
		return d, fmt.Errorf("make an id: %w", err)
	}

	if topic.Priority {
		f.Priority = new(d.Queue)
	}
	f.Properties = l.withEvent(f.Properties, origin.Event)
	f.Properties = l.withTrace(f.Properties, origin.Trace)
	d.Message = &room.message
	d.Message.ID = d.ID
	d.Message.Meta = noteSpaces(f.encode(room.meta[:0], r.publishedAt), origin.SentJSON, body)
	d.Message.Body = body
	d.Message.fields.Store(f)
	return d, nil
}

// body returns the bytes to store. JSON loses its whitespace only if it has a line break.
func (l *Limits) body(in *api.NewMessage) ([]byte, error) {
	field := "body"
	body := []byte(in.Body)
	switch {
	case in.Body != nil && in.BodyBase64 != nil:
		return nil, Invalid("body_base64", "cannot be sent with body; send one of them")
	case in.BodyBase64 != nil:
		field = "body_base64"
		body = in.BodyBase64
	case in.Body == nil:
		return nil, Invalid("body", `is missing; send {"body": <any JSON>} or {"body_base64": "..."}, or post the bytes to .../raw`)
	case HasLineBreak(body): // an SSE event is one line
		line, err := jsontext.AppendFormat(nil, body, jsontext.PreserveRawStrings(true), jsontext.AllowDuplicateNames(true))
		if err != nil {
			return nil, Invalid("body", "is not JSON: %v", err)
		}
		body = line
	}
	if len(body) > l.BodyBytes {
		return nil, TooLarge(field, "%d bytes are over the limit of %d; store the data elsewhere and send a reference",
			len(body), l.BodyBytes)
	}
	return body, nil
}

// HasLineBreak reports whether JSON must be compacted before it is stored.
func HasLineBreak(body []byte) bool {
	return bytes.IndexByte(body, '\n') >= 0 || bytes.IndexByte(body, '\r') >= 0
}

func (l *Limits) checkLabels(f *Fields) error {
	for _, label := range [...][2]string{{"content_type", f.ContentType}, {"tag", f.Tag}, {"order_key", f.OrderKey}} {
		if err := CheckText(label[0], label[1], l.LabelBytes); err != nil {
			return err
		}
	}
	if len(f.Keys) > l.Keys {
		return TooLarge("keys", "%d keys are over the limit of %d; send fewer", len(f.Keys), l.Keys)
	}
	for _, key := range f.Keys {
		if key == "" {
			return Invalid("keys", "has an empty key; leave it out")
		}
		if err := CheckText("keys", key, l.LabelBytes); err != nil {
			return err
		}
	}
	return l.checkProperties(f.Properties)
}

func (l *Limits) checkProperties(properties map[string]string) error {
	size := 0
	for name, value := range properties {
		if name == "" {
			return Invalid("properties", "has an empty name; name it or leave it out")
		}
		for _, text := range [...]string{name, value} {
			if err := CheckText("properties", text, l.PropertyBytes); err != nil {
				return err
			}
			size += len(text)
		}
	}
	if len(properties) > l.Properties || size > l.PropertyBytes {
		return TooLarge("properties", "%d properties of %d bytes are over the limit of %d and %d bytes; move some to the body",
			len(properties), size, l.Properties, l.PropertyBytes)
	}
	return nil
}

// timerDue returns when a message is due, or zero if it goes straight to the log.
func (l *Limits) timerDue(in *api.NewMessage, now time.Time) (time.Time, error) {
	delay := in.Delay
	if in.DelayLevel != nil {
		if delay != nil || in.DeliverAt != nil {
			return time.Time{}, Invalid("delay_level", "cannot be sent with delay or deliver_at; send one of them")
		}
		if err := CheckRange("delay_level", *in.DelayLevel, 0, len(DelayLevels)-1); err != nil {
			return time.Time{}, err
		}
		delay = &DelayLevels[*in.DelayLevel]
	}
	if delay == nil && in.DeliverAt == nil {
		if in.Timer != nil {
			return time.Time{}, Invalid("timer", "names a delayed message; add delay, deliver_at or delay_level")
		}
		return time.Time{}, nil
	}
	due, err := l.Due(delay, in.DeliverAt, now)
	switch {
	case err != nil:
		return due, err
	case in.Timer != nil:
		return due, CheckName("timer", *in.Timer)
	case delay != nil && due.Equal(CeilMilli(now)):
		return time.Time{}, nil
	}
	return due, nil
}

// Due turns a delay or a time into a due time, which is never in the past.
func (l *Limits) Due(delay *string, at *time.Time, now time.Time) (time.Time, error) {
	switch {
	case (delay == nil) == (at == nil):
		return time.Time{}, Invalid("delay", "send exactly one of delay and deliver_at")
	case delay != nil:
		d, err := ParseDuration("delay", *delay, 0, l.Delay)
		return CeilMilli(now.Add(d)), err
	case at.After(now.Add(l.Delay)):
		return time.Time{}, Invalid("deliver_at", "is more than %s ahead; send an earlier time", FormatDuration(l.Delay))
	case at.Before(now):
		return CeilMilli(now), nil
	}
	return CeilMilli(*at), nil
}

// queueFor returns the queue that a message must go to, or AnyQueue. Stored order keys depend on the hash, so it
// cannot change.
func queueFor(topic TopicRef, orderKey string, priority int) (int, error) {
	switch {
	case topic.Priority && orderKey != "":
		return 0, Invalid("order_key", "topic %q has priority levels, which do not keep order; leave it out", topic.Name)
	case topic.Priority:
		return priority, CheckRange("priority", priority, 0, topic.Queues-1)
	case priority != 0:
		return 0, Invalid("priority", "topic %q has no priority levels; create a topic with priority_levels", topic.Name)
	case orderKey != "":
		return int(xxhash.Sum64String(orderKey) % uint64(topic.Queues)), nil
	}
	return AnyQueue, nil
}

// TimerName is the name under which a delayed draft is pending.
func (d *Draft) TimerName() string {
	if d.Timer != "" {
		return d.Timer
	}
	return d.ID.String()
}
