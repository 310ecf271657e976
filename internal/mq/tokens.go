package mq

import (
	"encoding/base64"
	"encoding/binary"
	"strings"
)

// maxTokenNumber is above any id, offset or time, and is safe to do sums on.
const maxTokenNumber = 1<<53 - 1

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
	receipts := make([]Receipt, 0, len(texts))
	seen := make(map[Receipt]bool, len(texts))
	for _, text := range texts {
		var n [4]int64
		rest, ok := readToken(text, n[:])
		r := Receipt{GroupID: n[0], Queue: int(n[1]), Offset: n[2], Token: n[3], Consumer: string(rest)}
		if !ok || n[1] >= MaxQueues || r.Token == 0 || r.Consumer != "" && CheckName(field, r.Consumer) != nil {
			return nil, Invalid(field, "%s is not a receipt; send the receipt of a delivery, whole", Quote(text))
		}
		if !seen[r] {
			seen[r] = true
			receipts = append(receipts, r)
		}
	}
	return receipts, nil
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
	for i := range numbers {
		n, size := binary.Uvarint(raw)
		if size <= 0 || n > maxTokenNumber {
			return nil, false
		}
		numbers[i] = int64(n)
		raw = raw[size:]
	}
	return raw, true
}
