package mq

import (
	"encoding/json"
	"strconv"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/halfpast/halfpast/internal/api"
)

// storedMessage is a request's message, where that is itself stored or hashed: in a schedule, in the outbox and in a
// fingerprint. Its JSON is a storage format, down to the order of the fields.
//
// It is converted to and from the generated type, so a change to openapi.yaml stops the build here and never changes
// the format unseen. A new field must be left out of the JSON when it is not set.
type storedMessage struct {
	Body        json.RawMessage   `json:"body,omitzero"`
	BodyBase64  []byte            `json:"body_base64,omitzero"`
	ContentType *string           `json:"content_type,omitempty"`
	Delay       *string           `json:"delay,omitempty"`
	DelayLevel  *int              `json:"delay_level,omitempty"`
	DeliverAt   *time.Time        `json:"deliver_at,omitempty"`
	Keys        []string          `json:"keys,omitempty"`
	OrderKey    *string           `json:"order_key,omitempty"`
	Priority    *int              `json:"priority,omitempty"`
	Properties  map[string]string `json:"properties,omitempty"`
	Tag         *string           `json:"tag,omitempty"`
	Timer       *string           `json:"timer,omitempty"`
	Topic       *string           `json:"topic,omitempty"`
	TTL         *string           `json:"ttl,omitempty"`
}

// storedTimerRef is to a request's cancel what storedMessage is to its message.
type storedTimerRef struct {
	Timer string `json:"timer"`
	Topic string `json:"topic"`
}

// EncodeMessage returns a request's message as a schedule stores it.
func EncodeMessage(m *api.NewMessage) ([]byte, error) { return Marshal(storedMessage(*m)) }

// DecodeMessage reads what EncodeMessage or halfpast.publish wrote.
func DecodeMessage(data []byte) (api.NewMessage, error) {
	var m storedMessage
	err := Unmarshal(data, &m)
	return api.NewMessage(m), err
}

// PublishFingerprint tells a repeat of a publish from another request.
func PublishFingerprint(messages []api.NewMessage, cancels []api.TimerRef, receipts []string) (int64, error) {
	return fingerprint(messages, storedTimerRefs(cancels), receipts)
}

// OrderedFingerprint is PrepareFingerprint for a prepare that may have an order key. Without one they are the same.
func OrderedFingerprint(messages []api.NewMessage, cancels []api.TimerRef, orderKey string) (int64, error) {
	if orderKey == "" {
		return PrepareFingerprint(messages, cancels)
	}
	return fingerprint(messages, storedTimerRefs(cancels), orderKey)
}

// PrepareFingerprint tells a repeat of a prepare from another request.
func PrepareFingerprint(messages []api.NewMessage, cancels []api.TimerRef) (int64, error) {
	return fingerprint(messages, storedTimerRefs(cancels))
}

func storedTimerRefs(cancels []api.TimerRef) (refs []storedTimerRef) {
	for _, c := range cancels {
		refs = append(refs, storedTimerRef(c))
	}
	return refs
}

// fingerprint hashes the bodies, and then one JSON list of the rest and of the messages without their bodies.
func fingerprint(messages []api.NewMessage, rest ...any) (int64, error) {
	hash := xxhash.New()
	bare := make([]storedMessage, len(messages))
	var sizes []byte
	for i, m := range messages {
		sizes = append(strconv.AppendInt(sizes[:0], int64(len(m.Body)), 10), ' ')
		sizes = append(strconv.AppendInt(sizes, int64(len(m.BodyBase64)), 10), ';')
		_, _ = hash.Write(sizes)
		_, _ = hash.Write(m.Body)
		_, _ = hash.Write(m.BodyBase64)
		m.Body, m.BodyBase64 = nil, nil // hashing them is much cheaper than encoding them
		bare[i] = storedMessage(m)
		rest = append(rest, &bare[i])
	}
	encoded, err := Marshal(rest)
	_, _ = hash.Write(encoded)
	return int64(hash.Sum64()), err
}
