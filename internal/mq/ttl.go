package mq

import (
	"bytes"
	"strconv"
	"time"
)

// A message's ttl is the first member of its Meta, in milliseconds, so that a delivery finds it, or that there is
// none, without decoding anything:
//
//	{"ttl_ms":60000,"published_at":...
//
// It is a storage format, which the view messages reads too. Replies show expires_at in its place.
const ttlOpening = `{"ttl_ms":`

// expiresAtBytes is the most that showing expires_at adds to a message.
const expiresAtBytes = len(`"expires_at":"2006-01-02T15:04:05.000Z",`)

// parseTTL returns a request's ttl in milliseconds, or 0 if it has none.
func parseTTL(text *string) (int64, error) {
	if text == nil {
		return 0, nil
	}
	ttl, err := ParseDuration("ttl", *text, time.Millisecond, Forever)
	return ttl.Milliseconds(), err
}

// openMeta appends the opening brace of a Meta, and the ttl if there is one.
func openMeta(dst []byte, ttlMillis int64) []byte {
	if ttlMillis == 0 {
		return append(dst, '{')
	}
	dst = append(dst, ttlOpening...)
	return append(strconv.AppendInt(dst, ttlMillis, 10), ',')
}

func (m *Message) hasTTL() bool {
	return len(m.Meta) > len(ttlOpening) && string(m.Meta[:len(ttlOpening)]) == ttlOpening
}

// cutTTL returns the ttl in milliseconds, or 0, and where in Meta the other members begin.
func (m *Message) cutTTL() (ttlMillis int64, rest int) {
	if !m.hasTTL() {
		return 0, len("{")
	}
	digits, others, _ := bytes.Cut(m.Meta[len(ttlOpening):], []byte(","))
	ttlMillis, _ = strconv.ParseInt(string(digits), 10, 64) // only openMeta writes it
	return ttlMillis, len(m.Meta) - len(others)
}

func (m *Message) expiresAt(ttlMillis int64) time.Time {
	return m.StoredAt.Add(time.Duration(ttlMillis) * time.Millisecond).UTC()
}

// PastTTL reports whether a message of the log has a ttl that has ended by a time in Unix milliseconds.
func (m *Message) PastTTL(now int64) bool {
	ttlMillis, _ := m.cutTTL()
	return ttlMillis != 0 && now >= m.StoredAt.UnixMilli()+ttlMillis
}
