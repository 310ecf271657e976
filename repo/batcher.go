package repo

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/trouble"
)

const (
	maxFlushJobs  = 256
	maxFlushBytes = 1 << 20 // past the first job
	// maxLanes is how many flushes of one batcher may run at once. Another starts beside the running ones only when
	// waiting would gain little: laneBytes have queued up, or the last flush has been out for lanePatience.
	maxLanes     = 4
	laneBytes    = 192 << 10
	lanePatience = 8 * time.Millisecond
	// A batcher that gathers waits up to maxGather after a flush of at least leastGather jobs, so a lone caller never waits.
	maxGather   = 5 * time.Millisecond
	leastGather = 8
	// maxRaces is how often a transaction is run if it keeps losing to others.
	maxRaces = 4
)

// batcher is group commit: a flush takes whatever jobs queued up while the last one ran, and stores them in one
// transaction.
type batcher[T any] struct {
	flush   func(context.Context, []T) error
	maxJobs int // of one flush
	// gathers is for flushes that cost about the same however many jobs they have. After a large one, the next waits for
	// those callers to come again, or they would split into two halves that take turns.
	gathers   bool
	gathering atomic.Int32 // lanes that are waiting for that

	mu        sync.Mutex
	queue     []*waiter[T]
	bytes     int // of the queue
	lanes     int // goroutines that are flushing
	lastFlush time.Time
	watched   bool          // a call of watch is on its way
	wanted    int           // the length of the queue at which a lane stops gathering
	gathered  chan struct{} // closes then; nil unless a lane is gathering
}

// waiter is a job whose caller waits for its flush.
type waiter[T any] struct {
	ctx      context.Context
	job      T
	bytes    int
	queuedAt time.Time
	done     chan error
}

func newBatcher[T any](flush func(context.Context, []T) error) *batcher[T] {
	return &batcher[T]{flush: flush, maxJobs: maxFlushJobs}
}

// do returns when the job's flush has ended. A job whose context ends before its flush starts is not run.
func (b *batcher[T]) do(ctx context.Context, job T, bytes int) error {
	w := &waiter[T]{ctx: ctx, job: job, bytes: bytes, queuedAt: time.Now(), done: make(chan error, 1)}
	if b.enqueue(w) {
		b.lead()
	}
	return <-w.done
}

// enqueue reports whether the caller is to open a lane.
func (b *batcher[T]) enqueue(w *waiter[T]) (leads bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.queue = append(b.queue, w)
	b.bytes += w.bytes
	if b.gathered != nil && len(b.queue) >= b.wanted {
		close(b.gathered)
		b.gathered = nil
	}
	leads = b.openLane(w.queuedAt)
	if !leads && !b.watched {
		b.watched = true
		time.AfterFunc(lanePatience, b.watch)
	}
	return leads
}

// openLane counts a lane in, if the queue calls for another.
func (b *batcher[T]) openLane(now time.Time) bool {
	opens := b.lanes == 0 || b.lanes < maxLanes && b.pressing(now)
	if opens {
		b.lanes++
		b.lastFlush = now
	}
	return opens
}

// watch opens a lane for jobs that wait behind a stuck flush, as no other caller may come to do so. It repeats until
// the queue is empty.
func (b *batcher[T]) watch() {
	b.mu.Lock()
	b.watched = len(b.queue) > 0
	leads := b.watched && b.openLane(time.Now())
	if b.watched {
		time.AfterFunc(lanePatience, b.watch)
	}
	b.mu.Unlock()
	if leads {
		b.lead()
	}
}

func (b *batcher[T]) pressing(now time.Time) bool {
	return b.bytes >= laneBytes || now.Sub(b.lastFlush) > lanePatience
}

// lead makes a lane's first flush on the caller's own goroutine, which spares a quiet node two switches. Whatever has
// queued up by then goes to a new goroutine, so that the caller can answer.
func (b *batcher[T]) lead() {
	waiters := b.take(true)
	if len(waiters) == 0 {
		return
	}
	b.run(waiters)
	if rest := b.take(false); len(rest) > 0 {
		go b.runLane(rest)
	}
}

// gather waits for the callers of the flush that has just ended to queue up again.
func (b *batcher[T]) gather(flushed int) {
	if !b.gathers || flushed < leastGather {
		return
	}
	b.mu.Lock()
	if b.gathered == nil {
		b.gathered = make(chan struct{})
	}
	b.lastFlush = time.Now() // or another lane would take this one for stuck, and split the callers
	b.wanted = min(len(b.queue)+flushed, b.maxJobs)
	gathered := b.gathered
	full := len(b.queue) >= b.wanted
	b.mu.Unlock()
	if full {
		return
	}
	b.gathering.Add(1)
	defer b.gathering.Add(-1)
	select {
	case <-gathered:
	case <-time.After(maxGather):
	}
}

func (b *batcher[T]) runLane(waiters []*waiter[T]) {
	for len(waiters) > 0 {
		b.run(waiters)
		b.gather(len(waiters))
		waiters = b.take(false)
	}
}

// run makes one flush, and answers its waiters.
func (b *batcher[T]) run(waiters []*waiter[T]) {
	ctx, shared := withProof(context.Background())
	err := b.flushSafely(ctx, mapSlice(waiters, func(w *waiter[T]) T { return w.job }))
	// The transaction rolled back, perhaps over one job: the others must not fail with it.
	oneToBlame := err != nil && !mq.Transient(err) && len(waiters) > 1
	for _, w := range waiters {
		if oneToBlame || errors.Is(err, errRace) {
			proofOf(w.ctx).set(false)
			w.done <- retry(errRace, func() error { return b.flushSafely(ctx, []T{w.job}) })
		} else {
			shared.handTo(w.ctx)
			w.done <- err
		}
	}
}

// flushSafely turns a panic into an error, so that the lane lives on. The panic may have come after the commit.
func (b *batcher[T]) flushSafely(ctx context.Context, jobs []T) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = mq.OutcomeUnknown(trouble.Panic(cause),
				"the server failed during the commit, which may have happened; repeat it with the same idempotency key or id")
		}
	}()
	return b.flush(ctx, jobs)
}

// take returns a lane's next flush. It ends the lane if there is none, or if another lane can do the work in time.
func (b *batcher[T]) take(first bool) (waiters []*waiter[T]) {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	if first || b.lanes == 1 || b.pressing(now) {
		waiters = b.dequeue(now)
	}
	if len(waiters) == 0 {
		b.lanes--
	} else {
		b.lastFlush = now
	}
	return waiters
}

// dequeue takes as many waiters as fit one flush, and fails those that have waited too long.
func (b *batcher[T]) dequeue(now time.Time) (waiters []*waiter[T]) {
	bytes := 0
	for len(b.queue) > 0 && len(waiters) < b.maxJobs {
		w := b.queue[0]
		if len(waiters) > 0 && bytes+w.bytes > maxFlushBytes {
			break
		}
		b.queue[0] = nil
		b.queue = b.queue[1:]
		b.bytes -= w.bytes
		switch {
		case w.ctx.Err() != nil:
			w.done <- unavailable(w.ctx.Err())
		case now.Sub(w.queuedAt) > callTimeout:
			w.done <- unavailable(context.DeadlineExceeded)
		default:
			waiters = append(waiters, w)
			bytes += w.bytes
		}
	}
	return waiters
}

// retry runs fn again, a few times, while it fails with the given error.
func retry(again error, fn func() error) (err error) {
	for range maxRaces {
		err = fn()
		if !errors.Is(err, again) {
			return err
		}
	}
	return unavailable(err)
}
