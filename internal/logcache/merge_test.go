package logcache

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/halfpast/halfpast/internal/mq"
)

// fakeLog is a topic whose rows are of any size, in any queue. It counts what is asked of it.
type fakeLog struct {
	rows             [][]mq.Row // by queue
	heads            []int64
	queries, fetched int
}

// newFakeLog appends so many rows, each to the queue and of the size that next gives.
func newFakeLog(queues, rows int, next func(row int) (queue, messages, bytes int)) *fakeLog {
	l := &fakeLog{rows: make([][]mq.Row, queues), heads: make([]int64, queues)}
	for i := range rows {
		queue, messages, bytes := next(i)
		r := mq.Range{Queue: queue, From: l.heads[queue], To: l.heads[queue] + int64(messages)}
		l.rows[queue] = append(l.rows[queue], mq.Row{Range: r, StoredAt: int64(i / 2), Bytes: bytes})
		l.heads[queue] = r.To
	}
	return l
}

func (*fakeLog) Locked() bool { return false }

func (l *fakeLog) within(r mq.Range) []mq.Row {
	return slices.DeleteFunc(slices.Clone(l.rows[r.Queue]), func(row mq.Row) bool { return row.To <= r.From || row.From >= r.To })
}

func (l *fakeLog) Rows(_ int64, ranges []mq.Range, counts []int32) (rows []mq.Row, era int64, err error) {
	l.queries++
	for i, r := range ranges {
		within := l.within(r)
		rows = append(rows, within[:min(len(within), int(counts[i]))]...)
	}
	return rows, testEra, nil
}

func (l *fakeLog) Log(_ int64, ranges []mq.Range, maxBytes int) (batches []mq.Batch, err error) {
	l.queries++
	for _, r := range ranges {
		bytes := 0
		for _, row := range l.within(r) {
			bytes += row.Bytes
			if bytes > maxBytes {
				break
			}
			b := batch(0, row.Queue, row.From, int(row.To-row.From), 0)
			for _, m := range b.Messages {
				m.StoredAt = time.UnixMicro(row.StoredAt)
			}
			batches = append(batches, b)
			l.fetched += row.Bytes
		}
	}
	return batches, nil
}

func (l *fakeLog) merge(c *Cache) (*Merge, *Pass) {
	always := func(int) bool { return true }
	pass := &Pass{Index: l, Offsets: make([]int64, len(l.heads)), Heads: l.heads, Reserve: always, ReserveLarge: always}
	return c.Merge(mq.TopicRef{Queues: len(l.heads)}, testEra, 1000), pass
}

// replay reads the whole log, taking only some of what it is given each time, and checks the order.
func (l *fakeLog) replay(t *testing.T, c *Cache, random *rand.Rand) {
	t.Helper()
	merge, pass := l.merge(c)
	last := new(mq.Message)
	for {
		messages, err := merge.Next(t.Context(), pass)
		if err != nil {
			t.Fatal(err)
		}
		if messages == nil {
			break
		}
		for _, m := range messages[:1+random.IntN(len(messages))] {
			if m.Offset != pass.Offsets[m.Queue] || cmp.Or(m.StoredAt.Compare(last.StoredAt), m.Queue-last.Queue) < 0 {
				t.Fatalf("%d/%d came after %d/%d", m.Queue, m.Offset, last.Queue, last.Offset)
			}
			pass.Offsets[m.Queue]++
			last = m
		}
	}
	if !slices.Equal(pass.Offsets, l.heads) {
		t.Fatalf("ended at %v, want %v", pass.Offsets, l.heads)
	}
}

func TestAMergeGivesEveryMessageOnceByStoredAt(t *testing.T) {
	t.Parallel()
	for seed := range uint64(40) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			queues := 1 + random.IntN(mq.MaxQueues)
			log := newFakeLog(queues, random.IntN(300), func(int) (queue, messages, bytes int) {
				if random.IntN(10) == 0 {
					return random.IntN(queues), 1, random.IntN(4 << 20)
				}
				return random.IntN(queues), 1 + random.IntN(8), random.IntN(50_000)
			})
			c := New(random.IntN(200_000)) // Often it is too small for what was just loaded.
			log.replay(t, c, random)
			log.replay(t, c, random)
		})
	}
}

func TestAMergeOfManyQueuesReadsAboutAsMuchAsOfOne(t *testing.T) {
	t.Parallel()
	const rows, rowBytes = 6400, 1000
	random := rand.New(rand.NewPCG(1, 0))
	one := newFakeLog(1, rows, func(int) (int, int, int) { return 0, 1, rowBytes })
	one.replay(t, New(2<<20), random)
	for name, queueOf := range map[string]func(row int) int{
		"in turn":   func(row int) int { return row % 64 },
		"at random": func(int) int { return random.IntN(64) },
		"one is hot": func(row int) int {
			if row%10 == 0 {
				return row / 10 % 64
			}
			return 0
		},
	} {
		many := newFakeLog(64, rows, func(row int) (int, int, int) { return queueOf(row), 1, rowBytes })
		many.replay(t, New(2<<20), random)
		if many.queries > 2*one.queries || many.fetched > one.fetched*5/4 {
			t.Errorf("%s: %d bytes in %d queries, against %d in %d", name, many.fetched, many.queries, one.fetched, one.queries)
		}
	}
}

func TestAMergeLoadsOnlyTheLargeMessageThatItWasAllowed(t *testing.T) {
	t.Parallel()
	const large = 4 << 20
	log := newFakeLog(64, 128, func(row int) (int, int, int) { return row % 64, 1, large })
	merge, pass := log.merge(New(0))
	room := 0
	pass.ReserveLarge = func(bytes int) bool { return bytes <= room }
	if _, err := merge.Next(t.Context(), pass); !errors.Is(err, ErrNoRoom) || log.fetched != 0 {
		t.Errorf("with no room: got %v after %d bytes", err, log.fetched)
	}
	room = large
	if _, err := merge.Next(t.Context(), pass); err != nil || log.fetched != large {
		t.Errorf("with room: got %v after %d bytes", err, log.fetched)
	}
}

func TestAMergeReadsLessAheadWhenRoomIsShort(t *testing.T) {
	t.Parallel()
	log := newFakeLog(4, 100, func(row int) (int, int, int) { return row % 4, 1, smallLoadBytes / 2 })
	merge, pass := log.merge(New(0))
	pass.Reserve = func(bytes int) bool { return bytes <= smallLoadBytes }
	if _, err := merge.Next(t.Context(), pass); err != nil || log.fetched != smallLoadBytes {
		t.Errorf("got %v after %d bytes", err, log.fetched)
	}
}
