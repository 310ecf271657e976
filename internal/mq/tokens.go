package mq

import (
	"encoding/base64"
	"encoding/binary"
	"math"
	"strings"
	"time"
)

// Receipt names one delivery of one message. Token comes from the clock and is never used twice, so a receipt
// cannot settle another message that a failover has put at the same offset.
type Receipt struct {
	GroupID  int64
	Queue    int
	Offset   int64
	Token    int64
	Consumer string // only in a broadcast group
}

// Append appends the receipt as users see it.
func (r Receipt) Append(dst []byte) []byte {
	raw := appendNumbers(make([]byte, 0, 64), r.GroupID, int64(r.Queue), r.Offset, r.Token)
	return base64.RawURLEncoding.AppendEncode(dst, append(raw, r.Consumer...))
}

func (r Receipt) String() string { return string(r.Append(nil)) }

// ParseReceipts reads receipts. One that is sent twice counts once.
func (l *Limits) ParseReceipts(field string, texts []string) ([]Receipt, error) {
	if err := l.CheckCount(field, len(texts)); err != nil {
		return nil, err
	}
	receipts, seen := make([]Receipt, 0, len(texts)), make(map[Receipt]bool, len(texts))
	for _, text := range texts {
		var n [4]int64
		rest, ok := readToken(text, n[:])
		r := Receipt{GroupID: n[0], Queue: int(n[1]), Offset: n[2], Token: n[3], Consumer: string(rest)}
		if !ok || n[1] >= MaxQueues || r.Token == 0 || r.Consumer != "" && CheckName(field, r.Consumer) != nil {
			return nil, Invalid(field, "%s is not a receipt; send the receipt of a delivery, whole", Quote(text))
		}
		if !seen[r] {
			seen[r], receipts = true, append(receipts, r)
		}
	}
	return receipts, nil
}

// Cursor is a reader's place in a topic.
type Cursor struct {
	TopicID int64
	// Stamp is the latest stored_at before Offsets. A message before them that is newer shows that a failover has
	// rewritten the log.
	Stamp   time.Time
	Offsets []int64
}

// Append appends the cursor as users see it.
func (c *Cursor) Append(dst []byte) []byte {
	raw := appendNumbers(make([]byte, 0, 64), c.TopicID, max(c.Stamp.UnixMilli(), 0), int64(len(c.Offsets)))
	return base64.RawURLEncoding.AppendEncode(dst, appendNumbers(raw, c.Offsets...))
}

// ParseCursor reads a cursor.
func ParseCursor(field, text string) (Cursor, error) {
	var n [3]int64
	if rest, ok := readToken(text, n[:]); ok && n[2] > 0 && n[2] <= MaxQueues && n[1] < 1<<47 {
		c := Cursor{TopicID: n[0], Stamp: time.UnixMilli(n[1]), Offsets: make([]int64, n[2])}
		if rest, ok = readNumbers(rest, c.Offsets); ok && len(rest) == 0 {
			return c, nil
		}
	}
	return Cursor{}, Invalid(field, "%s is not a cursor; send one from a reply or an event, whole, or leave it out", Quote(text))
}

func appendNumbers(dst []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		dst = binary.AppendUvarint(dst, uint64(n))
	}
	return dst
}

func readToken(text string, numbers []int64) (rest []byte, ok bool) {
	raw, err := base64.RawURLEncoding.DecodeString(strings.TrimSpace(text))
	if err != nil {
		return nil, false
	}
	return readNumbers(raw, numbers)
}

func readNumbers(raw []byte, numbers []int64) (rest []byte, ok bool) {
	const most = math.MaxInt64 >> 10 // 2^53: above any id, offset or time, and safe to do sums on
	for i := range numbers {
		n, size := binary.Uvarint(raw)
		if size <= 0 || n > most {
			return nil, false
		}
		numbers[i], raw = int64(n), raw[size:]
	}
	return raw, true
}
