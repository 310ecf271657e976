package mq

import (
	"crypto/sha256"

	"github.com/google/uuid"

	"github.com/halfpast/halfpast/internal/api"
)

// Idempotency is a request's idempotency key, with what tells a repeat from another use of that key.
type Idempotency struct {
	Digest      uuid.UUID // of the path and the key; zero if the request has no key
	Fingerprint int64
	Caller      string // the API key's id; empty for the admin token
}

// KeyDigest returns what is stored of an idempotency key that was sent to a path.
func KeyDigest(path, key string) uuid.UUID {
	digest := sha256.Sum256([]byte(path + "\x00" + key))
	return uuid.UUID(digest[:16])
}

// Sent reports whether the request has a key.
func (k *Idempotency) Sent() bool { return k.Digest != uuid.Nil }

// ErrIdempotencyMismatch refuses a request whose key belongs to another.
var ErrIdempotencyMismatch = FieldErrorf(api.ProblemCodeIdempotencyMismatch, "Idempotency-Key",
	"was used with another body or query; send the same request again, or use a new key")
