package mq

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/uuid"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/filter"
)

// Message is a message in the form in which it is stored. Meta and Body are spliced into replies as they are, so
// the read path decodes nothing unless a filter or an order key asks for it.
type Message struct {
	ID   uuid.UUID
	Meta []byte // Fields, as a JSON object; see also ttl.go for its start, and raw.go for its end
	Body []byte // one line of JSON, or any bytes if Fields.Binary

	// Set once the message is in the log.
	Queue    int
	Offset   int64
	StoredAt time.Time
	// WrittenIn is the era of its append. It is 0 in a message that this node has just appended.
	WrittenIn int64

	fields atomic.Pointer[Fields]
}

// Fields is all that a message carries besides its id and body. Its JSON is a storage format.
type Fields struct {
	PublishedAt   time.Time         `json:"published_at"`
	DeliverAt     *time.Time        `json:"deliver_at"`
	ContentType   string            `json:"content_type"`
	Tag           string            `json:"tag"`
	Keys          []string          `json:"keys"`
	OrderKey      string            `json:"order_key"`
	Properties    map[string]string `json:"properties"`
	Priority      *int              `json:"priority"`
	Timer         string            `json:"timer"`
	Schedule      string            `json:"schedule"`
	Producer      string            `json:"producer"`
	TransactionID string            `json:"transaction_id"`
	Binary        bool              `json:"binary"`
	TTLMillis     int64             `json:"ttl_ms"`
}

// binaryMark ends the Meta of a binary message. Users' text is always inside a string, so it cannot imitate this.
const binaryMark = `,"binary":true}`

// encode appends the fields that are set, given PublishedAt as JSON. It is by hand because it runs for every published
// message.
func (f *Fields) encode(out, publishedAt []byte) []byte {
	out = openMeta(out, f.TTLMillis)
	out = append(append(out, `"published_at":`...), publishedAt...)
	for _, member := range [...][2]string{
		{`,"content_type":`, f.ContentType}, {`,"tag":`, f.Tag}, {`,"order_key":`, f.OrderKey}, {`,"timer":`, f.Timer},
		{`,"schedule":`, f.Schedule}, {`,"producer":`, f.Producer}, {`,"transaction_id":`, f.TransactionID},
	} {
		if member[1] != "" {
			out = appendString(append(out, member[0]...), member[1])
		}
	}
	if len(f.Keys) > 0 {
		out = append(out, `,"keys":[`...)
		for _, key := range f.Keys {
			out = append(appendString(out, key), ',')
		}
		out[len(out)-1] = ']'
	}
	if len(f.Properties) > 0 {
		out = append(out, `,"properties":{`...)
		for name, value := range f.Properties {
			out = append(appendString(append(appendString(out, name), ':'), value), ',')
		}
		out[len(out)-1] = '}'
	}
	if f.Priority != nil {
		out = strconv.AppendInt(append(out, `,"priority":`...), int64(*f.Priority), 10)
	}
	if f.Binary {
		return append(out, binaryMark...)
	}
	return append(out, '}')
}

func appendString(dst []byte, text string) []byte {
	dst, _ = jsontext.AppendQuote(dst, text) // fails only on invalid UTF-8, which validation has refused
	return dst
}

func appendTime(dst []byte, t time.Time) []byte {
	return append(t.UTC().AppendFormat(append(dst, '"'), time.RFC3339Nano), '"')
}

// Fields decodes Meta, once.
func (m *Message) Fields() *Fields {
	f := m.fields.Load()
	if f == nil {
		f = new(Fields)
		_ = json.Unmarshal(m.Meta, f) // Meta is only ever written by encode
		m.fields.Store(f)
	}
	return f
}

// Clone returns a copy that keeps no other message, and no request, in memory.
func (m *Message) Clone() *Message {
	own := slices.Clip(bytes.Join([][]byte{m.Meta, m.Body}, nil))
	clone := &Message{
		ID: m.ID, Meta: own[:len(m.Meta):len(m.Meta)], Body: own[len(m.Meta):],
		Queue: m.Queue, Offset: m.Offset, StoredAt: m.StoredAt, WrittenIn: m.WrittenIn,
	}
	if f := m.fields.Load(); f != nil {
		clone.fields.Store(new(*f))
	}
	return clone
}

// HasProperties spares a caller the decoding of a message that has none. As with binaryMark, users' text cannot imitate
// the member's name.
func (m *Message) HasProperties() bool { return bytes.Contains(m.Meta, []byte(`,"properties":{`)) }

// Specimen returns a message that is in no log, for a test request. Its body is one line of JSON.
func Specimen(id uuid.UUID, tag string, body []byte, now time.Time) *Message {
	now = now.Truncate(time.Millisecond)
	fields := Fields{Tag: tag}
	return &Message{ID: id, Meta: fields.encode(nil, appendTime(nil, now)), Body: body, StoredAt: now}
}

// Fired returns the message of a timer as it enters the log. A pending timer keeps its due time apart, as it may move.
func (m *Message) Fired(due time.Time) *Message {
	ttlMillis, rest := m.cutTTL()
	meta := openMeta(make([]byte, 0, len(m.Meta)+48), ttlMillis)
	meta = appendTime(append(meta, `"deliver_at":`...), due)
	return &Message{ID: m.ID, Body: m.Body, Meta: append(append(meta, ','), m.Meta[rest:]...)}
}

func (m *Message) binary() bool { return bytes.HasSuffix(m.Meta, []byte(binaryMark)) }

// Size is an upper bound on the bytes that the message takes in a reply.
func (m *Message) Size() int {
	const envelope = 560 // the longest topic, id, offset, time, receipt and epoch, with their names
	size := envelope + len(m.Meta)
	if m.hasTTL() {
		size += expiresAtBytes
	}
	if m.binary() {
		return size + base64.StdEncoding.EncodedLen(len(m.Body))
	}
	return size + len(m.Body)
}

// Matches reports whether a filter accepts the message.
func (m *Message) Matches(f *filter.Filter) bool {
	if f == nil {
		return true
	}
	fields := m.Fields()
	return f.Match(fields.Tag, fields.Properties)
}

// OrderHash stands for the order key, and is 0 if there is none. Hashes are stored, so the function cannot change.
func (m *Message) OrderHash() uint64 {
	if key := m.Fields().OrderKey; key != "" {
		return max(xxhash.Sum64String(key), 1)
	}
	return 0
}

// KeyHash is what the lookup index holds for a key, an order key or a timer's name.
func KeyHash(key string) int32 { return int32(xxhash.Sum64String(key) >> 33) }

// IDHash is what the lookup index holds for an id.
func IDHash(id uuid.UUID) int32 { return int32(xxhash.Sum64(id[:]) >> 33) }

// AppendKeyHashes appends the KeyHash of each key and of the order key.
func (m *Message) AppendKeyHashes(dst []int32) []int32 {
	f := m.Fields()
	for _, key := range f.Keys {
		dst = append(dst, KeyHash(key))
	}
	if f.OrderKey != "" {
		dst = append(dst, KeyHash(f.OrderKey))
	}
	return dst
}

// AppendLookupHashes is AppendKeyHashes with the name of the message's timer too. Only a pending timer can do without
// that, as its name is its row's key.
func (m *Message) AppendLookupHashes(dst []int32) []int32 {
	if name := m.Fields().Timer; name != "" {
		dst = append(dst, KeyHash(name))
	}
	return m.AppendKeyHashes(dst)
}

// AppendMembers appends a stored message as the members of a JSON object, without the braces.
func (m *Message) AppendMembers(dst []byte, topic string) []byte {
	return m.AppendBody(m.AppendHead(dst, topic), 0, len(m.Body))
}

// BodyPart is a length at which a body may be cut for AppendBody: base64 has no padding there.
const BodyPart = 3 << 16

// AppendBody appends part of the body's JSON value.
func (m *Message) AppendBody(dst []byte, from, to int) []byte {
	if !m.binary() {
		return append(dst, m.Body[from:to]...)
	}
	dst = base64.StdEncoding.AppendEncode(dst, m.Body[from:to])
	if to == len(m.Body) {
		dst = append(dst, '"')
	}
	return dst
}

// AppendID appends an id as its String method writes it, with no allocation.
func AppendID(dst []byte, id uuid.UUID) []byte {
	for i, part := range [...][]byte{id[:4], id[4:6], id[6:8], id[8:10], id[10:]} {
		if i > 0 {
			dst = append(dst, '-')
		}
		dst = hex.AppendEncode(dst, part)
	}
	return dst
}

// AppendHead appends the members that come before the body, and the body's name.
func (m *Message) AppendHead(dst []byte, topic string) []byte {
	dst = AppendID(append(dst, `"id":"`...), m.ID)
	dst = append(append(dst, `","topic":"`...), topic...) // a name needs no escapes
	dst = strconv.AppendInt(append(dst, `","queue":`...), int64(m.Queue), 10)
	dst = strconv.AppendInt(append(dst, `,"offset":`...), m.Offset, 10)
	dst = append(appendTime(append(dst, `,"stored_at":`...), m.StoredAt), ',')
	ttlMillis, rest := m.cutTTL()
	if ttlMillis != 0 {
		dst = append(appendTime(append(dst, `"expires_at":`...), m.expiresAt(ttlMillis)), ',')
	}
	if m.binary() {
		return append(append(dst, m.Meta[rest:len(m.Meta)-len(binaryMark)]...), `,"body_base64":"`...)
	}
	shown, _ := m.cutSpaces()
	return append(append(dst, shown[rest:]...), `,"body":`...)
}

// View returns the message as the API shows it, for replies that add to it.
func (m *Message) View(topic string) api.Message {
	f := m.Fields()
	view := api.Message{
		ID: m.ID.String(), Topic: topic, PublishedAt: f.PublishedAt, DeliverAt: f.DeliverAt,
		ContentType: NonZero(f.ContentType), Tag: NonZero(f.Tag), Keys: f.Keys, OrderKey: NonZero(f.OrderKey),
		Properties: f.Properties, Priority: f.Priority, Timer: NonZero(f.Timer), Schedule: NonZero(f.Schedule),
		Producer: NonZero(f.Producer), TransactionID: NonZero(f.TransactionID),
	}
	if f.Binary {
		view.BodyBase64 = append([]byte{}, m.Body...) // never nil, or an empty body would be left out
	} else {
		view.Body = m.Body
	}
	if !m.StoredAt.IsZero() {
		view.Queue = new(m.Queue)
		view.Offset = new(m.Offset)
		view.StoredAt = new(m.StoredAt.UTC())
	}
	switch {
	case f.TTLMillis == 0:
	case m.StoredAt.IsZero():
		view.TTL = new(FormatDuration(time.Duration(f.TTLMillis) * time.Millisecond))
	default:
		view.ExpiresAt = new(m.expiresAt(f.TTLMillis))
	}
	return view
}

var encodeOptions = json.JoinOptions(
	json.Deterministic(true), jsontext.PreserveRawStrings(true), jsontext.AllowDuplicateNames(true),
	jsontext.AllowInvalidUTF8(true), // a detail may echo bad input; it is replaced, not refused
	json.WithMarshalers(json.MarshalToFunc(func(enc *jsontext.Encoder, t time.Time) error {
		return enc.WriteValue(appendTime(enc.AvailableBuffer(), t))
	})),
)

// Marshal encodes a reply: bodies stay as they were sent, and times are in UTC.
func Marshal(v any) ([]byte, error) { return json.Marshal(v, encodeOptions) }

// Unmarshal decodes what Marshal wrote.
func Unmarshal(data []byte, v any) error {
	return json.Unmarshal(data, v, jsontext.AllowDuplicateNames(true))
}
