package scheduler

import (
	"context"
	"sync"
	"time"

	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/wake"
	"github.com/halfpast/halfpast/scheduler/wheel"
)

// maxAlarms bounds the wheel. Past it a far alarm is dropped, and a poll finds its work a little late.
const maxAlarms = 200_000

type alarm struct {
	key wake.Key
	at  int64
}

// alarms turns the wheel. It holds references only: a key and a millisecond, however many timers share them.
type alarms struct {
	now     func() time.Time
	ring    func(wake.Key)
	changed signal

	mu    sync.Mutex
	wheel *wheel.Wheel[alarm]
	armed map[alarm]struct{}
	wakes time.Time // when run will next look, or zero if it waits for a change
}

func newAlarms(now func() time.Time, ring func(wake.Key)) *alarms {
	return &alarms{now: now, ring: ring, changed: newSignal(), wheel: wheel.New[alarm](now()), armed: map[alarm]struct{}{}}
}

func (a *alarms) set(due time.Time, key wake.Key) {
	due = mq.CeilMilli(due)
	entry := alarm{key, due.UnixMilli()}
	a.mu.Lock()
	defer a.mu.Unlock()
	if _, armed := a.armed[entry]; armed || len(a.armed) >= maxAlarms && due.Sub(a.now()) > horizon {
		return
	}
	a.armed[entry] = struct{}{}
	a.wheel.Add(due, entry)
	if a.wakes.IsZero() || due.Before(a.wakes) {
		a.wakes = due
		a.changed.raise()
	}
}

func (a *alarms) run(ctx context.Context) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	var rung []wake.Key
	for {
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
		case <-a.changed:
		}
		a.mu.Lock()
		rung = rung[:0]
		a.wheel.Advance(a.now(), func(entry alarm) {
			delete(a.armed, entry)
			rung = append(rung, entry.key)
		})
		a.wakes = time.Time{}
		if next, ok := a.wheel.Next(); ok {
			a.wakes = next
			timer.Reset(next.Sub(a.now()))
		}
		a.mu.Unlock()
		for _, key := range rung {
			a.ring(key)
		}
	}
}
