package mq

import (
	"encoding/base64"
	"time"
)

// Range is the offsets of a queue from From up to, and not including, To.
type Range struct {
	Queue    int
	From, To int64
}

// Row describes a row of the log, without its messages.
type Row struct {
	Range
	StoredAt int64 // in Unix microseconds
	Bytes    int   // as stored
}

// Mark describes a queue at a reader's offset, for the reader to check its cursor against.
type Mark struct {
	Floor, Head int64
	// These are of the last message before the offset, or else of the last that retention took. WrittenIn is the era
	// of its append, and is 0 if there is no such message or its era was not recorded.
	StoredAt  time.Time
	WrittenIn int64
}

// SizeOfStored is an upper bound on the Size of a message that takes so many bytes in the log.
func SizeOfStored(bytes int) int { return new(Message).Size() + base64.StdEncoding.EncodedLen(bytes) }
