package mq

import (
	"encoding/base64"
	"encoding/binary"
	"slices"
	"time"
)

// Cursor is a reader's place in a topic. It also proves which history it comes from, because after a failover to an
// asynchronous standby the same offsets may lie past messages that the reader has never seen.
type Cursor struct {
	TopicID int64
	Offsets []int64
	// Eras starts with the era in which the cursor was last checked. It also has, for each queue, the era in which the
	// message before its offset was written. One PostgreSQL never gives an offset out twice, so if that message is now
	// of another era, the log was rewritten. Eras are only compared for equality, so no clock has to be right.
	// The first release gave out cursors without them.
	Eras []int64
	// Stamp is the latest stored_at before Offsets. A newer message before them also shows that the log was rewritten.
	Stamp time.Time
}

// Clone returns a cursor that can be moved apart from this one.
func (c *Cursor) Clone() Cursor {
	return Cursor{TopicID: c.TopicID, Offsets: slices.Clone(c.Offsets), Eras: slices.Clone(c.Eras), Stamp: c.Stamp}
}

// CheckedIn reports whether the cursor is known to belong to the log as it is in an era.
func (c *Cursor) CheckedIn(era int64) bool { return len(c.Eras) > 0 && c.Eras[0] == era }

// Pass moves the cursor to just after a message.
func (c *Cursor) Pass(m *Message) {
	c.Offsets[m.Queue] = m.Offset + 1
	c.note(m.StoredAt, m.WrittenIn)
}

// Vouch records that the cursor belongs to the log of an era. The marks are those at its offsets.
func (c *Cursor) Vouch(era int64, marks []Mark) {
	c.Eras = []int64{era}
	for _, mark := range marks {
		c.note(mark.StoredAt, mark.WrittenIn)
	}
}

func (c *Cursor) note(storedAt time.Time, writtenIn int64) {
	if storedAt.After(c.Stamp) {
		c.Stamp = storedAt
	}
	if writtenIn != 0 && !slices.Contains(c.Eras, writtenIn) {
		c.Eras = append(c.Eras, writtenIn)
	}
}

// Foreign reports whether a mark's message was written in an era that the cursor does not know.
func (c *Cursor) Foreign(mark Mark) bool {
	return len(c.Eras) > 0 && mark.WrittenIn != 0 && !slices.Contains(c.Eras, mark.WrittenIn)
}

// Append appends the cursor as users see it: varints, in base64. They are the topic, the stamp, a zero, the number of
// queues, the number of eras, the eras and the offsets. A stream sends a cursor with every message, so each offset is
// given as its difference from the one before, which is short.
//
// The first release wrote the topic, the stamp, the number of queues, and the offsets themselves.
func (c *Cursor) Append(dst []byte) []byte {
	raw := make([]byte, 0, 256)
	raw = appendNumbers(raw, c.TopicID, max(c.Stamp.UnixMilli(), 0), 0, int64(len(c.Offsets)), int64(len(c.Eras)))
	raw = appendNumbers(raw, c.Eras...)
	var previous int64
	for _, offset := range c.Offsets {
		raw = binary.AppendVarint(raw, offset-previous)
		previous = offset
	}
	return base64.RawURLEncoding.AppendEncode(dst, raw)
}

// ParseCursor reads a cursor, of this release or an earlier one.
func ParseCursor(field, text string) (Cursor, error) {
	c, ok := readCursor(text)
	if !ok {
		return Cursor{}, Invalid(field, "%s is not a cursor; send one from a reply or an event, whole, or leave it out", Quote(text))
	}
	return c, nil
}

func readCursor(text string) (c Cursor, ok bool) {
	const lastStamp = 1 << 47 // This is in the year 6429, so it can still be written as a time.
	var head [3]int64
	rest, ok := readToken(text, head[:])
	topic, stamp, queues := head[0], head[1], head[2]
	if !ok || stamp >= lastStamp || queues > MaxQueues {
		return c, false
	}
	c = Cursor{TopicID: topic, Stamp: time.UnixMilli(stamp)}
	if queues > 0 { // It is from the first release.
		c.Offsets = make([]int64, queues)
		rest, ok = readNumbers(rest, c.Offsets)
		return c, ok && len(rest) == 0
	}

	var counts [2]int64
	rest, ok = readNumbers(rest, counts[:])
	queues, eras := counts[0], counts[1]
	if !ok || queues == 0 || queues > MaxQueues || eras > int64(len(rest)) {
		return c, false
	}
	if eras > 0 {
		c.Eras = make([]int64, eras)
	}
	c.Offsets = make([]int64, queues)
	rest, ok = readNumbers(rest, c.Eras)
	return c, ok && readOffsets(rest, c.Offsets)
}

// readOffsets reads offsets from their differences, and reports whether raw was exactly those.
func readOffsets(raw []byte, offsets []int64) bool {
	var offset int64
	for i := range offsets {
		difference, size := binary.Varint(raw)
		offset += difference
		if size <= 0 || offset < 0 || offset > maxTokenNumber {
			return false
		}
		offsets[i] = offset
		raw = raw[size:]
	}
	return len(raw) == 0
}
