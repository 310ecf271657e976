package scheduler

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/halfpast/halfpast/internal/cadence"
	"github.com/halfpast/halfpast/internal/trouble"
	"github.com/halfpast/halfpast/repo"
)

// loadEvery is a multiple of outboxIdle, so that an idle node wakes once for both in the default namespace.
const loadEvery = 2 * outboxIdle

// loader feeds the wheel from the database. It finds the timers, schedules and checks that other nodes accepted or
// left, and this node's own as they come within the horizon.
type loader struct {
	repo      repo.Upkeep
	trouble   *trouble.Reporter
	timers    *timers
	schedules *schedules
	checks    *checks

	sweepWanted atomic.Bool // the next look is to go all the way back
}

func (l *loader) run(ctx context.Context) {
	polls := cadence.Of(l.repo.Namespace())
	sweeps := pace{every: sweepEvery}
	for {
		sweep := l.sweepWanted.Swap(false)
		if err := l.load(ctx, sweeps.due() || sweep); err != nil {
			l.trouble.Report("loader", err)
			l.sweepWanted.Store(true) // an outage may outlast the horizon
		}
		if !polls.Wait(ctx, loadEvery) {
			return
		}
	}
}

func (l *loader) load(ctx context.Context, sweep bool) error {
	now := l.repo.Now()
	from := now.Add(-horizon)
	if sweep {
		from = time.Time{}
	}
	due, err := l.repo.NextDue(ctx, from, now.Add(horizon))
	if err != nil {
		return err
	}
	l.schedules.noteAwake(l.repo.Now())
	for _, timer := range due.Timers {
		l.timers.announce(timer)
	}
	for _, schedule := range due.Schedules {
		l.schedules.announce(schedule)
	}
	for _, check := range due.Checks {
		l.checks.announce(check)
	}
	return nil
}

// near returns a time if it is within the horizon, and otherwise zero, which leaves it to the loader.
func near(due, now time.Time) time.Time {
	if due.Sub(now) > horizon {
		return time.Time{}
	}
	return due
}
