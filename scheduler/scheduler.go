// Package scheduler is the server's own clock-driven work: timers, checks, schedules, the outbox and upkeep.
//
// Every node runs all of it, with no leader. The database's clock decides what is due and its locks decide who does
// it; the wheel only wakes this node at the right moment.
package scheduler

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/checkback"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/trouble"
	"github.com/halfpast/halfpast/internal/wake"
	"github.com/halfpast/halfpast/repo"
)

const (
	horizon     = 2 * time.Second        // work this near goes on the wheel
	loadEvery   = 250 * time.Millisecond // the loader finds what other nodes accepted, or left
	sweepEvery  = 5 * time.Second        // and this often it looks all the way back
	lateCommit  = 250 * time.Millisecond // how far behind the clock a scan of due rows starts
	upkeepEvery = time.Second
	outboxIdle  = 100 * time.Millisecond
	outboxBusy  = 5 * time.Millisecond // for outboxWarm after it last had a message
	outboxWarm  = 10 * time.Second
)

// Options are a scheduler's settings.
type Options struct {
	ChecksPerProducer int
	Log               *slog.Logger
	Trouble           *trouble.Reporter
	Fired             func(lateness []time.Duration)
	Checked           func(api.Check)
}

// Scheduler does one node's share of the clock-driven work.
type Scheduler struct {
	Options
	repo   *repo.Repo
	hub    *wake.Hub
	alarms *alarms
	timers *timers
	checks *checks

	schedulesDue signal
	sweepDue     atomic.Bool
}

// New returns a scheduler.
func New(r *repo.Repo, hub *wake.Hub, client *checkback.Client, opts Options) *Scheduler {
	s := &Scheduler{Options: opts, repo: r, hub: hub, alarms: newAlarms(r.Now, hub.WakeLocal), schedulesDue: newSignal()}
	s.timers = &timers{Scheduler: s, due: newSignal()}
	s.checks = &checks{Scheduler: s, client: client, due: newSignal(), lanes: map[int64]*lane{}}
	r.Events().TimerSet.Subscribe(func(due repo.Due) { s.timers.announce(due.At) })
	r.Events().CheckSet.Subscribe(func(due repo.Due) { s.checks.announce(due.ID, due.At) })
	hub.On(wake.Timers, func(wake.Key) { s.timers.due.raise() })
	hub.On(wake.Checks, func(key wake.Key) { s.checks.want(key.ID) })
	hub.On(wake.Schedules, func(wake.Key) { s.schedulesDue.raise() })
	hub.On(wake.Resync, func(wake.Key) { s.sweepDue.Store(true) })
	return s
}

// Alarm wakes a key on this node at a time.
func (s *Scheduler) Alarm(at time.Time, key wake.Key) { s.alarms.set(at, key) }

// Run works until ctx ends, and returns when all of its work has stopped.
func (s *Scheduler) Run(ctx context.Context) {
	var all sync.WaitGroup
	for _, run := range []func(context.Context){
		s.alarms.run, s.timers.run, s.checks.run, s.runLoader, s.runSchedules, s.runOutbox, s.runHeartbeat, s.runUpkeep,
	} {
		all.Go(func() { run(ctx) })
	}
	all.Wait()
}

// near puts work on the wheel if it is due soon; the loader will find the rest in time.
func (s *Scheduler) near(due time.Time, key wake.Key) {
	if due.Sub(s.repo.Now()) <= horizon {
		s.alarms.set(due, key)
	}
}

// failed logs a step's error, and reports whether there was one. The pulse alone logs that the database is away.
func (s *Scheduler) failed(step string, err error) bool {
	if err != nil {
		s.sweepDue.Store(true)
		if !mq.Transient(err) && !mq.IsNotFound(err) {
			s.Log.Error("background work failed", "step", step, "error", err)
		}
	}
	return err != nil
}

func (s *Scheduler) runLoader(ctx context.Context) {
	var swept time.Time
	for ok := true; ok; ok = sleep(ctx, loadEvery) {
		now := s.repo.Now()
		from := now.Add(-horizon)
		if s.sweepDue.Swap(false) || time.Since(swept) > sweepEvery {
			from, swept = time.Time{}, time.Now()
		}
		agenda, err := s.repo.Upkeep.NextDue(ctx, from, now.Add(horizon))
		if s.failed("load the wheel", err) {
			continue
		}
		if agenda.Timer != nil {
			s.timers.announce(*agenda.Timer)
		}
		if agenda.Schedule != nil {
			s.near(*agenda.Schedule, wake.Key{Kind: wake.Schedules})
		}
		for producer, due := range agenda.Checks {
			s.checks.announce(producer, due)
		}
	}
}

func (s *Scheduler) runSchedules(ctx context.Context) {
	for s.schedulesDue.wait(ctx) {
		s.repeat(ctx, "fire schedules", s.repo.Schedules.Fire)
	}
}

// runOutbox polls, because a NOTIFY from halfpast.publish would make the application's commits queue for one lock.
func (s *Scheduler) runOutbox(ctx context.Context) {
	var lastMoved time.Time
	for pause := outboxIdle; sleep(ctx, pause); {
		moved, err := s.repo.Outbox.Move(ctx)
		switch {
		case s.failed("move the outbox", err):
			pause = outboxIdle
		case moved > 0:
			pause, lastMoved = time.Millisecond, time.Now()
		case time.Since(lastMoved) < outboxWarm:
			pause = outboxBusy
		default:
			pause = outboxIdle
		}
	}
}

func (s *Scheduler) runUpkeep(ctx context.Context) {
	steps := map[string]func(context.Context) (bool, error){
		"apply retention": s.repo.Upkeep.Retain, "index": s.repo.Upkeep.Index, "sweep": s.repo.Upkeep.Sweep,
		"forget consumers": s.repo.Upkeep.ForgetConsumers, "free deleted rows": s.repo.Upkeep.FreeGarbage,
	}
	var all sync.WaitGroup
	for name, step := range steps {
		// Each runs on its own, so that a slow one holds up no other, and out of step, so that they share a connection.
		sleep(ctx, upkeepEvery/time.Duration(len(steps)))
		all.Go(func() {
			for sleep(ctx, upkeepEvery) {
				s.repeat(ctx, name, step)
			}
		})
	}
	all.Wait()
}

// repeat runs a bounded step while it has more to do.
func (s *Scheduler) repeat(ctx context.Context, name string, step func(context.Context) (bool, error)) {
	for {
		if more, err := step(ctx); s.failed(name, err) || !more {
			return
		}
	}
}

// signal is a wake-up that is kept until it is taken, and counts once however often it is raised.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

func (s signal) wait(ctx context.Context) bool {
	select {
	case <-s:
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}

func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
