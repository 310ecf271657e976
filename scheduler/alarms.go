package scheduler

import (
	"context"
	"sync"
	"time"

	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/scheduler/wheel"
)

// maxAlarms bounds a wheel. Past it a far alarm is dropped, and a poll finds its work a little late.
const maxAlarms = 200_000

type alarm[K comparable] struct {
	key K
	at  int64
}

// alarms turns a wheel. It holds references only: a key and a millisecond, however many timers share them.
type alarms[K comparable] struct {
	now     func() time.Time
	changed signal

	mu    sync.Mutex
	wheel *wheel.Wheel[alarm[K]]
	armed map[alarm[K]]struct{}
	wakes time.Time // when run will next look, or zero if it waits for a change
}

func newAlarms[K comparable](now func() time.Time) *alarms[K] {
	return &alarms[K]{now: now, changed: newSignal(), wheel: wheel.New[alarm[K]](now()), armed: map[alarm[K]]struct{}{}}
}

func (a *alarms[K]) set(due time.Time, key K) {
	due = mq.CeilMilli(due)
	entry := alarm[K]{key, due.UnixMilli()}
	a.mu.Lock()
	defer a.mu.Unlock()
	_, armed := a.armed[entry]
	if armed || len(a.armed) >= maxAlarms && due.Sub(a.now()) > horizon {
		return
	}
	a.armed[entry] = struct{}{}
	a.wheel.Add(due, entry)
	if a.wakes.IsZero() || due.Before(a.wakes) {
		a.wakes = due
		a.changed.raise()
	}
}

// run calls ring with each key as it falls due, until ctx ends.
func (a *alarms[K]) run(ctx context.Context, ring func(K)) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
		case <-a.changed:
		}
		keys, next := a.advance()
		if !next.IsZero() {
			timer.Reset(next.Sub(a.now()))
		}
		for _, key := range keys {
			ring(key)
		}
	}
}

// advance takes the keys that are due off the wheel, and returns when to look again, or zero.
func (a *alarms[K]) advance() (keys []K, next time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.wheel.Advance(a.now(), func(entry alarm[K]) {
		delete(a.armed, entry)
		keys = append(keys, entry.key)
	})
	a.wakes = time.Time{}
	if at, ok := a.wheel.Next(); ok {
		a.wakes = at
	}
	return keys, a.wakes
}
