package rig

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"
)

// Turn is one measurement, or a task within one. As with testing.T, a failure ends the calling goroutine: any error
// spoils the whole measurement, so nothing on the way up could handle it.
type Turn struct {
	Rig *Rig
	Ctx context.Context

	cancel context.CancelFunc
	fail   func(error)
	done   chan struct{}

	mu       sync.Mutex
	cleanups []func()
}

// Turn runs f, cleans up after it, and returns its first failure.
func (r *Rig) Turn(ctx context.Context, f func(*Turn)) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	<-begin(ctx, r, fail, f).done
	return context.Cause(ctx)
}

func begin(ctx context.Context, r *Rig, fail func(error), f func(*Turn)) *Turn {
	t := &Turn{Rig: r, fail: fail, done: make(chan struct{})}
	t.Ctx, t.cancel = context.WithCancel(ctx)
	go func() {
		defer t.end()
		f(t)
	}()
	return t
}

func (t *Turn) end() {
	t.cancel()
	t.mu.Lock()
	cleanups := t.cleanups
	t.mu.Unlock()
	for _, cleanup := range slices.Backward(cleanups) {
		cleanup()
	}
	close(t.done)
}

// Defer runs f when t ends, the last first. f must not call Must.
func (t *Turn) Defer(f func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.cleanups = append(t.cleanups, f)
}

// Must ends the goroutine on an error. That fails the measurement, unless t had already been told to stop.
func (t *Turn) Must(err error) {
	if err == nil {
		return
	}
	if t.Ctx.Err() == nil {
		t.fail(err)
	}
	runtime.Goexit()
}

// Failf is Must with a new error.
func (t *Turn) Failf(format string, args ...any) { t.Must(fmt.Errorf(format, args...)) }

// Sleep ends the goroutine if t is stopped meanwhile.
func (t *Turn) Sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-t.Ctx.Done():
	}
	t.Must(t.Ctx.Err())
}

// Task is work that runs beside its parent, and ends with it at the latest.
type Task struct{ parent, turn *Turn }

// Start runs f as a task.
func (t *Turn) Start(f func(*Turn)) Task {
	child := begin(t.Ctx, t.Rig, t.fail, f)
	t.Defer(func() { <-child.done })
	return Task{t, child}
}

// Wait returns when the task has ended, unless the measurement has failed.
func (k Task) Wait() {
	<-k.turn.done
	k.parent.Must(k.parent.Ctx.Err())
}

// Stop interrupts the task and waits for it.
func (k Task) Stop() {
	k.turn.cancel()
	k.Wait()
}

// Do runs f as a task and waits, so that what f started is gone afterwards.
func (t *Turn) Do(f func(*Turn)) { t.Start(f).Wait() }

// Each runs n tasks at once and waits for them all.
func (t *Turn) Each(n int, f func(t *Turn, i int)) {
	tasks := make([]Task, n)
	for i := range tasks {
		tasks[i] = t.Start(func(t *Turn) { f(t, i) })
	}
	for _, task := range tasks {
		task.Wait()
	}
}
