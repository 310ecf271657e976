package repo

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/halfpast/halfpast/internal/mq"
)

const (
	maxFlushJobs  = 256
	maxFlushBytes = 1 << 20 // past the first job
	maxLanes      = 4
	// Another flush starts beside the running ones only when waiting would gain little: enough has queued up to be
	// worth a commit of its own, or the last one is slow to return.
	laneBytes    = 192 << 10
	lanePatience = 8 * time.Millisecond
	maxRaces     = 4
)

// batcher is group commit: a flush takes whatever queued up while the last one ran, with no fixed wait.
type batcher[T any] struct {
	flush func(context.Context, []T) error

	mu        sync.Mutex
	queue     []*waiter[T]
	bytes     int
	lanes     int
	lastFlush time.Time
}

type waiter[T any] struct {
	ctx      context.Context
	job      T
	bytes    int
	queuedAt time.Time
	done     chan error
}

func newBatcher[T any](flush func(context.Context, []T) error) *batcher[T] {
	return &batcher[T]{flush: flush}
}

// do returns when the job's flush has ended. A job whose context ends before its flush starts is not run.
func (b *batcher[T]) do(ctx context.Context, job T, bytes int) error {
	w := &waiter[T]{ctx: ctx, job: job, bytes: bytes, queuedAt: time.Now(), done: make(chan error, 1)}
	b.mu.Lock()
	b.queue, b.bytes = append(b.queue, w), b.bytes+bytes
	lead := b.lanes == 0 || b.lanes < maxLanes && b.pressing(w.queuedAt)
	if lead {
		b.lanes++
		b.lastFlush = w.queuedAt
	}
	b.mu.Unlock()
	// The caller makes the lane's first flush itself, which spares a quiet node two goroutine switches.
	if lead && b.run(b.take(true)) {
		if waiters := b.take(false); len(waiters) > 0 {
			go func() {
				for b.run(waiters) {
					waiters = b.take(false)
				}
			}()
		}
	}
	return <-w.done
}

func (b *batcher[T]) pressing(now time.Time) bool {
	return b.bytes >= laneBytes || now.Sub(b.lastFlush) > lanePatience
}

// run makes one flush, and reports whether there was anything to flush.
func (b *batcher[T]) run(waiters []*waiter[T]) bool {
	if len(waiters) == 0 {
		return false
	}
	jobs := make([]T, len(waiters))
	for i, w := range waiters {
		jobs[i] = w.job
	}
	ctx, shared := withProof(context.Background())
	err := b.flush(ctx, jobs)
	// The transaction rolled back, perhaps over one job: the others must not fail with it.
	alone := errors.Is(err, errRace) || err != nil && !mq.Transient(err) && len(jobs) > 1
	for _, w := range waiters {
		if alone {
			proofOf(w.ctx).set(false)
			w.done <- b.flushAlone(w.job)
		} else {
			shared.handTo(w.ctx)
			w.done <- err
		}
	}
	return true
}

func (b *batcher[T]) flushAlone(job T) error {
	return retry(errRace, func() error { return b.flush(context.Background(), []T{job}) })
}

// retry runs fn again, a few times, while it fails with the given error.
func retry(again error, fn func() error) (err error) {
	for range maxRaces {
		if err = fn(); !errors.Is(err, again) {
			return err
		}
	}
	return unavailable(err)
}

// take returns the next flush. If there is none it ends the lane, as it does when another lane can do the work.
func (b *batcher[T]) take(first bool) (waiters []*waiter[T]) {
	b.mu.Lock()
	defer b.mu.Unlock()
	now, bytes := time.Now(), 0
	wanted := first || b.lanes == 1 || b.pressing(now)
	for wanted && len(b.queue) > 0 && len(waiters) < maxFlushJobs && (len(waiters) == 0 || bytes+b.queue[0].bytes <= maxFlushBytes) {
		w := b.queue[0]
		b.queue[0], b.queue, b.bytes = nil, b.queue[1:], b.bytes-w.bytes
		switch {
		case w.ctx.Err() != nil:
			w.done <- unavailable(w.ctx.Err())
		case now.Sub(w.queuedAt) > callTimeout:
			w.done <- unavailable(context.DeadlineExceeded)
		default:
			waiters, bytes = append(waiters, w), bytes+w.bytes
		}
	}
	if len(waiters) == 0 {
		b.lanes--
	} else {
		b.lastFlush = now
	}
	return waiters
}
