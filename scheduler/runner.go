package scheduler

import (
	"context"
	"sync"
	"time"

	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/trouble"
	"github.com/halfpast/halfpast/repo"
)

// A job that fails waits before its next try: firstBackoff, doubling up to a limit.
const (
	firstBackoff = 250 * time.Millisecond
	maxBackoff   = 30 * time.Second
	// maxOutageBackoff is the limit while the database is away, so that work goes on soon after it is back.
	maxOutageBackoff = time.Second
	// outageFailures is how often a job fails that way before its topic's status shows it. A timeout looks like an
	// outage, but may be this topic's alone.
	outageFailures = 3
)

// step does a bounded part of a job. It returns when the job is next needed: a past time if there is more to do now,
// or zero if nothing is in sight, in which case the runner forgets the job.
type step func(context.Context, mq.Job) (next time.Time, err error)

// kind is how one kind of job is run.
type kind struct {
	step step
	// workers is how many of its jobs may run at once. Each kind has its own, so no kind can hold up another.
	workers int
}

// errorBoard is where a failing job shows in its topic's status.
type errorBoard interface {
	ShowError(ctx context.Context, job mq.Job, cause string) error
	ClearError(ctx context.Context, job mq.Job) error
}

// runner runs background jobs. Due jobs take turns, a step at a time, so a topic with a flood of work shares the
// database with one that has a trickle. A job that fails backs off alone. It never runs one job twice at once.
type runner struct {
	now     func() time.Time
	board   errorBoard
	trouble *trouble.Reporter
	alarms  *alarms[mq.Job]

	mu    sync.Mutex
	lines map[mq.JobKind]*line
	jobs  map[mq.Job]*jobState // those that are due at some time, running or failing
}

// line is the due jobs of one kind, in turn.
type line struct {
	kind
	ready   []mq.Job
	running int
	wake    signal
}

type jobState struct {
	due       time.Time // the earliest that it is wanted; zero from the start of a step until it is wanted again
	notBefore time.Time // the end of its backoff
	busy      bool      // in its line, or running

	// Only the worker that runs the job uses these.
	failures int    // in a row
	shown    string // the error in its topic's status, if there is one
}

func newRunner(now func() time.Time, board errorBoard, troubles *trouble.Reporter) *runner {
	return &runner{
		now: now, board: board, trouble: troubles, alarms: newAlarms[mq.Job](now),
		lines: map[mq.JobKind]*line{}, jobs: map[mq.Job]*jobState{},
	}
}

// add gives the runner a kind of job. All are added before it runs.
func (r *runner) add(name mq.JobKind, k kind) { r.lines[name] = &line{kind: k, wake: newSignal()} }

// at has a job run no later than a time, unless it is backing off.
func (r *runner) at(job mq.Job, due time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.state(job)
	s.due = earlier(s.due, due)
	r.plan(job, s)
}

// ensure is at for a job that the runner does not know. One that it knows has said for itself when it is needed.
func (r *runner) ensure(job mq.Job, due time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.jobs[job] == nil {
		r.state(job).due = due
	}
	r.plan(job, r.jobs[job])
}

// adopt takes on a job whose error some node has shown, so that the error is cleared even if that node is gone.
func (r *runner) adopt(job mq.Job) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.lines[job.Kind] == nil { // a later release knows it
		return
	}
	s := r.state(job)
	if !s.busy && s.failures == 0 {
		s.shown = "by another node"
		s.due = r.now()
		r.plan(job, s)
	}
}

func (r *runner) state(job mq.Job) *jobState {
	if r.jobs[job] == nil {
		r.jobs[job] = new(jobState)
	}
	return r.jobs[job]
}

// plan puts a job in its line if it is due, on the wheel if it will be, and otherwise forgets it.
func (r *runner) plan(job mq.Job, s *jobState) {
	start := s.due
	if start.Before(s.notBefore) {
		start = s.notBefore
	}
	switch {
	case s.busy: // it is planned again when its step ends
	case s.due.IsZero():
		delete(r.jobs, job)
	case start.After(r.now()):
		r.alarms.set(start, job)
	default:
		s.busy = true
		l := r.lines[job.Kind]
		l.ready = append(l.ready, job)
		l.wake.raise()
	}
}

func (r *runner) ring(job mq.Job) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if s := r.jobs[job]; s != nil {
		r.plan(job, s)
	}
}

// run works until ctx ends, and returns when every step has ended.
func (r *runner) run(ctx context.Context) {
	var workers sync.WaitGroup
	defer workers.Wait()
	for _, l := range r.lines {
		workers.Go(func() { r.serve(ctx, l, &workers) })
	}
	r.alarms.run(ctx, r.ring)
}

// serve starts a worker for each job of a line, as far as the line has room. An idle line has none.
func (r *runner) serve(ctx context.Context, l *line, workers *sync.WaitGroup) {
	for l.wake.wait(ctx) {
		r.mu.Lock()
		for len(l.ready) > 0 && l.running < l.workers {
			job := l.ready[0]
			l.ready = l.ready[1:]
			l.running++
			s := r.jobs[job]
			s.due = time.Time{}
			workers.Go(func() { r.work(ctx, l, job, s) })
		}
		r.mu.Unlock()
	}
}

func (r *runner) work(ctx context.Context, l *line, job mq.Job, s *jobState) {
	next, notBefore := r.try(ctx, l.step, job, s)
	r.mu.Lock()
	defer r.mu.Unlock()
	l.running--
	l.wake.raise()
	s.busy = false
	s.due = earlier(s.due, next)
	s.notBefore = notBefore
	r.plan(job, s)
}

// busy reports whether any job is running, failing, or due within a time.
func (r *runner) busy(within time.Duration) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range r.jobs {
		if s.busy || s.due.Sub(r.now()) < within {
			return true
		}
	}
	return false
}

// try runs one step, and returns when the job is next needed and the end of its backoff.
func (r *runner) try(ctx context.Context, run step, job mq.Job, s *jobState) (next, notBefore time.Time) {
	next, err := runSafely(ctx, run, job)
	switch {
	case ctx.Err() != nil:
		return time.Time{}, time.Time{}
	case err == nil:
		s.failures = 0
		r.clearError(ctx, job, s)
		return next, time.Time{}
	case repo.IsSetAside(err): // which has been reported
		return r.now(), time.Time{}
	}
	s.failures++
	r.report(job, err)
	limit := maxBackoff
	if mq.Transient(err) {
		limit = maxOutageBackoff
	}
	if !mq.Transient(err) || s.failures >= outageFailures {
		r.showError(ctx, job, s, err)
	}
	const maxDoublings = 16
	return r.now(), r.now().Add(min(firstBackoff<<min(s.failures-1, maxDoublings), limit))
}

func runSafely(ctx context.Context, run step, job mq.Job) (next time.Time, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = trouble.Panic(cause)
		}
	}()
	return run(ctx, job)
}

func (r *runner) report(job mq.Job, err error) {
	if job.Name != "" {
		r.trouble.Report(string(job.Kind), err, "topic", job.Name)
	} else {
		r.trouble.Report(string(job.Kind), err, "id", job.ID)
	}
}

// showError and clearError are tried again after the next step if they fail.
func (r *runner) showError(ctx context.Context, job mq.Job, s *jobState, err error) {
	cause := mq.CleanText(err.Error(), mq.MaxErrorBytes)
	if cause == s.shown {
		return
	}
	err = r.board.ShowError(ctx, job, cause)
	r.report(job, err)
	if err == nil {
		s.shown = cause
	}
}

func (r *runner) clearError(ctx context.Context, job mq.Job, s *jobState) {
	if s.shown == "" {
		return
	}
	err := r.board.ClearError(ctx, job)
	r.report(job, err)
	if err == nil {
		s.shown = ""
	}
}
