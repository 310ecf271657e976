package logcache

import (
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/halfpast/halfpast/internal/mq"
)

const (
	testEra     = 7
	rowMessages = 4
)

// fakeStore holds the same rows in every queue.
type fakeStore struct {
	floor, head int64
	bodyBytes   int
	locked      bool
	hold        chan struct{} // if set, a read of a row waits until it closes
	reads       atomic.Int64  // that returned a row
}

func (s *fakeStore) Locked() bool { return s.locked }

func (s *fakeStore) Log(topic int64, ranges []mq.Range, maxBytes int) (rows []mq.Batch, err error) {
	for _, r := range ranges {
		bytes := 0
		for first := r.From - r.From%rowMessages; first >= s.floor && first < min(r.To, s.head); first += rowMessages {
			bytes += rowMessages * s.bodyBytes
			if bytes <= maxBytes {
				rows = append(rows, batch(topic, r.Queue, first, rowMessages, s.bodyBytes))
			}
		}
	}
	if len(rows) > 0 {
		s.reads.Add(1)
		if s.hold != nil {
			<-s.hold
		}
	}
	return rows, nil
}

func batch(topic int64, queue int, first int64, count, bodyBytes int) mq.Batch {
	b := mq.Batch{TopicID: topic, Era: testEra}
	for i := range int64(count) {
		b.Messages = append(b.Messages, &mq.Message{Queue: queue, Offset: first + i, Body: make([]byte, bodyBytes)})
	}
	return b
}

func place(queue int, offset int64) Place { return Place{Era: testEra, Queue: queue, Offset: offset} }

func TestPeekGivesConsecutiveMessagesFromThePlace(t *testing.T) {
	t.Parallel()
	const maxBytes = 40_000
	random := rand.New(rand.NewPCG(1, 2))
	c := New(maxBytes)
	for range 2000 {
		queue, first, count := random.IntN(2), random.Int64N(100), 1+random.IntN(20)
		c.Add(batch(0, queue, first, count, 0))
		if c.bytes > maxBytes || c.Peek(place(queue, first+int64(count)-1)) == nil {
			t.Fatalf("holds %d bytes, or not what was just added", c.bytes)
		}
		at := place(random.IntN(2), random.Int64N(120))
		for i, m := range c.Peek(at) {
			if m.Queue != at.Queue || m.Offset != at.Offset+int64(i) {
				t.Fatalf("message %d from %+v is at %d/%d", i, at, m.Queue, m.Offset)
			}
		}
		at.Era++
		if c.Peek(at) != nil {
			t.Fatal("served a message from another era")
		}
	}
}

func TestOldMessagesExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := New(1 << 20)
		c.Add(batch(0, 0, 0, 1, 0))
		time.Sleep(maxAge + time.Second)
		c.Add(batch(0, 0, 1, 1, 0))
		c.Expire()
		if c.Peek(place(0, 0)) != nil || c.Peek(place(0, 1)) == nil {
			t.Error("want only the newer message")
		}
	})
}

func TestALoadKeepsToItsLimitsAndHasAtLeastOneRow(t *testing.T) {
	t.Parallel()
	for limit, want := range map[Limit]int{{Messages: 10}: 11, {Messages: 50, Bytes: 800}: 7, {Messages: 50, Bytes: 1}: 3} {
		got, loaded, err := New(0).Load(t.Context(), &fakeStore{head: 100, bodyBytes: 100}, place(0, 1), limit)
		if err != nil || len(got) != want || got[0].Offset != 1 || loaded != sizeOf(got) {
			t.Errorf("%+v: got %d messages, %d bytes, %v; want %d from offset 1", limit, len(got), loaded, err, want)
		}
	}
}

func TestALoadSaysWhenTheLogHasMoved(t *testing.T) {
	t.Parallel()
	for _, at := range []Place{place(0, 3), place(0, 8), {Era: testEra + 1, Offset: 4}} {
		if _, _, err := New(0).Load(t.Context(), &fakeStore{floor: 4, head: 8}, at, Limit{}); !errors.Is(err, ErrMoved) {
			t.Errorf("at %+v: got %v", at, err)
		}
	}
}

func TestWhoWaitsForWhoseLoad(t *testing.T) {
	for name, test := range map[string]struct {
		store *fakeStore
		apart int64
		want  int64
	}{
		"readers at one place share a read":   {store: &fakeStore{}, want: 1},
		"one with a connection never waits":   {store: &fakeStore{locked: true, bodyBytes: 10}, want: 5},
		"large rows come only a few at once":  {store: &fakeStore{bodyBytes: 10}, apart: rowMessages, want: maxLargeLoads},
		"small rows at other places all come": {store: &fakeStore{}, apart: rowMessages, want: 5},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c, store := New(0), test.store
				store.head = 100
				store.hold = make(chan struct{})
				var readers sync.WaitGroup
				for i := range int64(5) {
					readers.Go(func() {
						got, _, err := c.Load(t.Context(), store, place(0, i*test.apart), Limit{Bytes: 1})
						if err != nil || got[0].Offset != i*test.apart {
							t.Errorf("got %v, %v", got, err)
						}
					})
				}
				synctest.Wait()
				if got := store.reads.Load(); got != test.want {
					t.Errorf("%d reads are under way, want %d", got, test.want)
				}
				close(store.hold)
				readers.Wait()
			})
		})
	}
}

func TestLoadRangesCachesEveryQueueWithOneRead(t *testing.T) {
	t.Parallel()
	c, store := New(1<<20), &fakeStore{head: 100}
	got, err := c.LoadRanges(t.Context(), store, place(1, 6), []mq.Range{{Queue: 0, To: 4}, {Queue: 1, From: 6, To: 12}}, 1)
	if err != nil || len(got) != 6 || len(c.Peek(place(0, 0))) != 4 || store.reads.Load() != 1 {
		t.Errorf("got %d messages, %v, in %d reads", len(got), err, store.reads.Load())
	}
}

func TestALoadSharesAPrefetchAndPrefetchesAreBounded(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		c := New(1 << 20)
		store := &fakeStore{head: 100, hold: make(chan struct{})}
		limit := Limit{Messages: rowMessages, Bytes: MaxLoadBytes}
		for queue := range 2 * maxPrefetches {
			c.Prefetch(store, place(queue, 0), limit)
			c.Prefetch(store, place(queue, 0), limit)
		}
		go func() {
			if messages, _, err := c.Load(t.Context(), store, place(0, 0), limit); err != nil || len(messages) != rowMessages {
				t.Errorf("the load got %d messages and %v", len(messages), err)
			}
		}()
		synctest.Wait()
		close(store.hold)
		synctest.Wait()
		if reads := store.reads.Load(); reads != maxPrefetches || c.prefetches != 0 || c.Peek(place(1, 0)) == nil {
			t.Errorf("%d reads, with %d prefetches left under way; want %d, all cached", reads, c.prefetches, maxPrefetches)
		}
	})
}
