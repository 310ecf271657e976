// Package scheduler is the server's own clock-driven work: timers, checks, schedules, the outbox and upkeep.
//
// Every node runs all of it, with no leader. The database's clock decides what is due and its locks decide who does
// it; the wheel only wakes this node at the right moment. Each kind of work has a file, with its step and with what
// finds its jobs. The runner takes them from there.
package scheduler

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/trouble"
	"github.com/halfpast/halfpast/internal/wake"
	"github.com/halfpast/halfpast/internal/webhook"
	"github.com/halfpast/halfpast/repo"
)

const (
	// horizon is how near work must be to go on the wheel. The loader finds the rest as it comes closer.
	horizon = 2 * time.Second
	// lateCommit is how far behind the clock a scan of due rows starts, for rows that were slow to commit.
	lateCommit = 250 * time.Millisecond
	// sweepEvery is how often a look with a moving lower bound goes all the way back, for whatever the bound has passed.
	sweepEvery = 5 * time.Second

	// sharedWorkers is how many jobs of a kind run at once if their steps share commits, and so connections.
	sharedWorkers = 64
	// upkeepWorkers is how many run at once if each takes a connection of its own.
	upkeepWorkers = 2
)

// Options are a scheduler's settings.
type Options struct {
	ChecksPerProducer int
	Log               *slog.Logger
	Trouble           *trouble.Reporter
	Fired             func(lateness time.Duration)
	Checked           func(mq.Check)
}

// Scheduler does one node's share of a namespace's clock-driven work.
type Scheduler struct {
	alarms *alarms[wake.Key]
	jobs   *runner
	outbox *outbox
	upkeep *upkeep
	checks *checks
	loops  []func(context.Context)
}

// New returns a scheduler.
func New(r *repo.Repo, hub *wake.Hub, client *webhook.Client, opts Options) *Scheduler {
	alarms := newAlarms[wake.Key](r.Now)
	jobs := newRunner(r.Now, r.Upkeep, opts.Trouble)
	timers := newTimers(r.Timers, jobs, opts.Fired)
	schedules := newSchedules(r.Schedules, jobs)
	outbox := newOutbox(r.Outbox, jobs)
	upkeep := newUpkeep(r.Upkeep, jobs)
	checks := newChecks(r.Checks, client, alarms, opts)
	loader := &loader{repo: r.Upkeep, trouble: opts.Trouble, timers: timers, schedules: schedules, checks: checks}

	events := r.Events()
	events.TimerSet.Subscribe(timers.announce)
	events.CheckSet.Subscribe(checks.announce)
	events.Appended.Subscribe(upkeep.noteAppend)
	events.TopicChanged.Subscribe(upkeep.noteChange)
	events.ReleaseLeft.Subscribe(upkeep.noteRelease)
	events.SetAside.Subscribe(func(e *repo.SetAsideError) { opts.Trouble.Report("set_aside", e) })
	hub.On(wake.Checks, func(key wake.Key) { checks.want(key.ID) })
	hub.On(wake.Resync, func(wake.Key) { loader.sweepWanted.Store(true) })

	ring := func(ctx context.Context) { alarms.run(ctx, hub.WakeLocal) }
	loops := []func(context.Context){ring, jobs.run, loader.run, outbox.run, upkeep.run, checks.run}
	return &Scheduler{alarms: alarms, jobs: jobs, outbox: outbox, upkeep: upkeep, checks: checks, loops: loops}
}

// Busy reports whether it has work in hand or due within a time, or has yet to look for some.
func (s *Scheduler) Busy(within time.Duration) bool {
	return s.upkeep.behind() || s.jobs.busy(within) || s.checks.busy()
}

// LookAtOutbox says that SQL may have published.
func (s *Scheduler) LookAtOutbox() { s.outbox.lookNow.raise() }

// Alarm wakes a key on this node at a time.
func (s *Scheduler) Alarm(at time.Time, key wake.Key) { s.alarms.set(at, key) }

// Run works until ctx ends, and returns when all of its work has stopped.
func (s *Scheduler) Run(ctx context.Context) {
	var all sync.WaitGroup
	for _, run := range s.loops {
		all.Go(func() { run(ctx) })
	}
	all.Wait()
}
