package logcache

import (
	"context"
	"errors"
	"slices"

	"github.com/halfpast/halfpast/internal/mq"
)

const (
	// smallLoadBytes bounds what a merge loads at once when room is short. The log has no larger row, except of a
	// single message.
	smallLoadBytes = 256 << 10
	// readAheadMessages bounds every load, unless the reader asks for more at a time.
	readAheadMessages = 512
	// A merge knows of about so many rows ahead, over all queues. It is more for a reader that takes more at a time.
	minIndexRows, maxIndexRows = 128, 1024
)

// ErrNoRoom means that the caller did not let a load go ahead.
var ErrNoRoom = errors.New("no room for the next messages")

// Index is a store that can also list rows without reading their messages.
type Index interface {
	Store
	// Rows lists the first so many rows of each range, in order. A range has none if its first offset is gone.
	Rows(topicID int64, ranges []mq.Range, counts []int32) (rows []mq.Row, era int64, err error)
}

// Merge goes through all the queues of a topic together, by stored_at. To do so it needs to know when each queue's
// next message was stored, but not the message itself. So it keeps a short index of the rows ahead, and loads only
// those that come next, with one query for all queues. It keeps no message, so a reader that stalls costs little.
//
// A merge is for one goroutine and one era, and its offsets only move forward.
type Merge struct {
	cache      *Cache
	topic, era int64
	atOnce     int // how many messages the reader takes at a time
	queues     []mergeQueue
}

type mergeQueue struct {
	// storedAt is that of the message at offset, which is -1 until one is known.
	offset, storedAt int64
	rows             []mq.Row // the index: consecutive rows, from the reader's on
	passed           int      // how many rows the reader has left behind since the index was last filled
}

// Pass is what one call of Merge.Next works with.
type Pass struct {
	Index   Index
	Offsets []int64 // where the reader is
	Heads   []int64
	// Reserve is asked before rows of so many bytes are loaded, and ReserveLarge before a single large message is.
	Reserve, ReserveLarge func(bytes int) bool
}

// Merge starts a merge for a reader that takes so many messages at a time.
func (c *Cache) Merge(topic mq.TopicRef, era int64, atOnce int) *Merge {
	queues := slices.Repeat([]mergeQueue{{offset: -1}}, topic.Queues)
	return &Merge{cache: c, topic: topic.ID, era: era, atOnce: atOnce, queues: queues}
}

// Next returns the oldest messages that the reader has not passed, or nil at the end of the log. They are consecutive
// ones of one queue, stored at the same time.
func (m *Merge) Next(ctx context.Context, pass *Pass) ([]*mq.Message, error) {
	queue, unknown := m.oldest(pass)
	if len(unknown) > 0 {
		if err := m.lookAt(ctx, pass, unknown); err != nil {
			return nil, err
		}
		queue, unknown = m.oldest(pass)
	}
	if len(unknown) > 0 {
		return nil, ErrMoved
	}
	if queue < 0 {
		return nil, nil
	}

	at := m.place(queue, pass.Offsets[queue])
	messages := m.cache.Peek(at)
	if messages == nil {
		loaded, err := m.load(ctx, pass, at)
		if err != nil {
			return nil, err
		}
		messages = loaded
	}
	messages = messages[:min(int64(len(messages)), pass.Heads[queue]-at.Offset)]
	for i, message := range messages {
		if !message.StoredAt.Equal(messages[0].StoredAt) {
			return messages[:i], nil
		}
	}
	return messages, nil
}

func (m *Merge) place(queue int, offset int64) Place {
	return Place{Topic: m.topic, Era: m.era, Queue: queue, Offset: offset}
}

// oldest returns the queue whose next message was stored first, or -1. It also returns what is left to read of the
// queues about which neither the index nor the cache can tell; if there are any, the first result means nothing.
func (m *Merge) oldest(pass *Pass) (oldest int, unknown []mq.Range) {
	oldest = -1
	for queue, offset := range pass.Offsets {
		q := &m.queues[queue]
		switch {
		case offset >= pass.Heads[queue]:
		case q.offset != offset && !m.learn(queue, offset):
			unknown = append(unknown, mq.Range{Queue: queue, From: offset, To: pass.Heads[queue]})
		case oldest < 0 || q.storedAt < m.queues[oldest].storedAt:
			oldest = queue
		}
	}
	return oldest, unknown
}

// learn finds out when the message at an offset was stored, if that needs no I/O.
func (m *Merge) learn(queue int, offset int64) bool {
	q := &m.queues[queue]
	q.dropRowsBefore(offset)
	if len(q.rows) > 0 {
		q.storedAt = q.rows[0].StoredAt
	} else if cached := m.cache.Peek(m.place(queue, offset)); cached != nil {
		q.storedAt = cached[0].StoredAt.UnixMicro()
	} else {
		return false
	}
	q.offset = offset
	return true
}

func (q *mergeQueue) dropRowsBefore(offset int64) {
	for len(q.rows) > 0 && q.rows[0].To <= offset {
		q.rows = q.rows[1:]
		q.passed++
	}
}

// lookAt reads enough to tell when the first message of each range was stored.
func (m *Merge) lookAt(ctx context.Context, pass *Pass, unknown []mq.Range) error {
	var behind int64
	for queue, offset := range pass.Offsets {
		behind += pass.Heads[queue] - offset
	}
	indexed := slices.ContainsFunc(m.queues, func(q mergeQueue) bool { return len(q.rows) > 0 })
	// Live readers are a few messages behind what another node has appended. Loading those at once saves a query, and
	// all the readers share it.
	if behind <= readAheadMessages && !indexed {
		first := m.place(unknown[0].Queue, unknown[0].From)
		if _, err := m.cache.LoadRanges(ctx, pass.Index, first, unknown, smallLoadBytes/len(unknown)); err != nil {
			return err
		}
		if _, still := m.oldest(pass); len(still) == 0 {
			return nil
		}
	}
	return m.fillIndex(pass)
}

// fillIndex tops up the index of every queue, so that the queues do not each run out in turn. A queue's share follows
// how fast the reader has been going through it.
func (m *Merge) fillIndex(pass *Pass) error {
	total := min(max(m.atOnce, minIndexRows), maxIndexRows)
	passed := 0
	for queue, offset := range pass.Offsets {
		m.queues[queue].dropRowsBefore(offset)
		passed += m.queues[queue].passed
	}

	var ranges []mq.Range
	var counts []int32
	for queue, from := range pass.Offsets {
		q := &m.queues[queue]
		share := 1 + total/2/len(m.queues) + total*q.passed/max(passed, 1)
		q.rows = slices.Clone(q.rows[:min(len(q.rows), share)])
		q.passed = 0
		if len(q.rows) > 0 {
			from = q.rows[len(q.rows)-1].To
		}
		if len(q.rows) < share && from < pass.Heads[queue] {
			ranges = append(ranges, mq.Range{Queue: queue, From: from, To: pass.Heads[queue]})
			counts = append(counts, int32(share-len(q.rows)))
		}
	}

	rows, era, err := pass.Index.Rows(m.topic, ranges, counts)
	if err != nil {
		return err
	}
	if len(rows) > 0 && era != m.era {
		return ErrMoved
	}
	for _, row := range rows {
		q := &m.queues[row.Queue]
		q.rows = append(q.rows, row)
	}
	return nil
}

// load fetches the row at a place, and the rows of all queues that come next.
func (m *Merge) load(ctx context.Context, pass *Pass, at Place) ([]*mq.Message, error) {
	q := &m.queues[at.Queue]
	if len(q.rows) == 0 { // The row was cached when the merge last looked.
		if err := m.fillIndex(pass); err != nil {
			return nil, err
		}
	}
	if len(q.rows) == 0 {
		return nil, ErrMoved
	}

	if bytes := q.rows[0].Bytes; bytes > smallLoadBytes {
		if !pass.ReserveLarge(bytes) {
			return nil, ErrNoRoom
		}
		messages, _, err := m.cache.Load(ctx, pass.Index, at, Limit{Messages: 1})
		return messages, err
	}
	for _, maxBytes := range [...]int{MaxLoadBytes, smallLoadBytes} {
		ranges, bytes := m.plan(at.Queue, maxBytes)
		if !pass.Reserve(bytes) {
			continue
		}
		messages, err := m.cache.LoadRanges(ctx, pass.Index, at, ranges, maxBytes)
		if err == nil && messages == nil {
			return nil, ErrMoved
		}
		return messages, err
	}
	return nil, ErrNoRoom
}

// plan picks the rows of the next load from the index, oldest first, starting with the first of a queue. It leaves out
// those at the front of other queues that are cached already.
func (m *Merge) plan(queue, maxBytes int) (ranges []mq.Range, bytes int) {
	skipped := make([]int, len(m.queues))
	for other := range m.queues {
		if other != queue {
			skipped[other] = m.cachedRows(other)
		}
	}
	taken := slices.Clone(skipped)
	for messages := 0; queue >= 0 && messages < max(m.atOnce, readAheadMessages); {
		row := m.queues[queue].rows[taken[queue]]
		if bytes+row.Bytes > maxBytes {
			break
		}
		taken[queue]++
		bytes += row.Bytes
		messages += int(row.To - row.From)
		queue = m.oldestNotTaken(taken)
	}
	for queue := range m.queues {
		if rows := m.queues[queue].rows[skipped[queue]:taken[queue]]; len(rows) > 0 {
			ranges = append(ranges, mq.Range{Queue: queue, From: rows[0].From, To: rows[len(rows)-1].To})
		}
	}
	return ranges, bytes
}

// cachedRows counts the rows at the front of a queue's index that are cached.
func (m *Merge) cachedRows(queue int) int {
	rows := m.queues[queue].rows
	for i, row := range rows {
		if m.cache.Peek(m.place(queue, row.To-1)) == nil {
			return i
		}
	}
	return len(rows)
}

// oldestNotTaken returns the queue with the oldest row past the first so many of each index, or -1.
func (m *Merge) oldestNotTaken(taken []int) int {
	oldest := -1
	var storedAt int64
	for queue, n := range taken {
		rows := m.queues[queue].rows
		if n < len(rows) && (oldest < 0 || rows[n].StoredAt < storedAt) {
			oldest = queue
			storedAt = rows[n].StoredAt
		}
	}
	return oldest
}
