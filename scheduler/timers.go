package scheduler

import (
	"context"
	"sync"
	"time"

	"github.com/halfpast/halfpast/internal/wake"
	"github.com/halfpast/halfpast/repo"
)

// timers fires delayed messages.
type timers struct {
	*Scheduler
	due signal

	mu        sync.Mutex
	announced time.Time // the earliest timer heard of since the last firing began; zero if none
}

func (t *timers) announce(due time.Time) {
	t.mu.Lock()
	t.announced = earlier(t.announced, due)
	t.mu.Unlock()
	t.near(due, wake.Key{Kind: wake.Timers})
}

// earlier returns the earlier of a time that may be unset and one that is not.
func earlier(known, t time.Time) time.Time {
	if known.IsZero() || t.Before(known) {
		return t
	}
	return known
}

func (t *timers) run(ctx context.Context) {
	var from repo.TimerMark // no timer that this node knows of is before it
	for t.due.wait(ctx) {
		t.mu.Lock()
		if !t.announced.IsZero() && !t.announced.After(from.Due) {
			from = repo.TimerMark{Due: t.announced}
		}
		t.announced = time.Time{}
		t.mu.Unlock()

		started := t.repo.Now()
		firing, err := t.repo.Timers.Fire(ctx, from)
		if t.failed("fire timers", err) {
			continue // the loader will say when to try again
		}
		t.Fired(firing.Lateness)
		from = repo.TimerMark{Due: started.Add(-lateCommit)}
		if next := firing.Next; !next.Due.IsZero() {
			if next.Due.Before(from.Due) {
				from = next
			}
			t.near(next.Due, wake.Key{Kind: wake.Timers})
		}
	}
}
