package scheduler

import (
	"context"
	"sync"
	"time"

	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/repo"
)

// A firing of fewer than smallFiring timers is the topic's last for firingEvery, so that timers which are close together
// share a commit. With no rest, they take half as much again of PostgreSQL, and the slowest are later.
const (
	smallFiring = 100
	firingEvery = 2 * time.Millisecond
)

// heldRest is how soon a topic whose timers are held looks again.
const heldRest = 50 * time.Millisecond

// timers fires delayed messages.
type timers struct {
	repo  repo.Timers
	jobs  *runner
	fired func(lateness time.Duration)

	mu sync.Mutex
	// marks has, for each topic with a job, the earliest pending timer that this node has heard of.
	marks map[int64]repo.TimerMark
}

func newTimers(r repo.Timers, jobs *runner, fired func(time.Duration)) *timers {
	t := &timers{repo: r, jobs: jobs, fired: fired, marks: map[int64]repo.TimerMark{}}
	jobs.add(mq.JobFire, kind{step: t.fire, workers: sharedWorkers})
	return t
}

// announce takes in that a topic has a timer.
func (t *timers) announce(due repo.Due) {
	if near(due.At, t.repo.Now()).IsZero() {
		return
	}
	t.mark(due.ID, repo.TimerMark{Due: due.At})
	t.jobs.at(mq.Job{Kind: mq.JobFire, ID: due.ID}, due.At)
}

func (t *timers) mark(topicID int64, mark repo.TimerMark) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if known, ok := t.marks[topicID]; !ok || mark.Before(known) {
		t.marks[topicID] = mark
	}
}

// takeMark returns where a firing is to start. With no mark, that is before every timer.
func (t *timers) takeMark(topicID int64) repo.TimerMark {
	t.mu.Lock()
	defer t.mu.Unlock()
	mark := t.marks[topicID]
	delete(t.marks, topicID)
	if recent := (repo.TimerMark{Due: t.repo.Now().Add(-lateCommit)}); recent.Before(mark) {
		return recent
	}
	return mark
}

func (t *timers) fire(ctx context.Context, job mq.Job) (time.Time, error) {
	began := t.repo.Now()
	// It ends on a whole millisecond, as timers fall due, but by this process's clock, which cannot be set back.
	restEnds := time.Now().Add(firingEvery - began.Sub(began.Truncate(time.Millisecond)))
	from := t.takeMark(job.ID)
	firing, err := t.repo.Fire(ctx, job.ID, from)
	if err != nil {
		t.mark(job.ID, from)
		return time.Time{}, err
	}
	now := t.repo.Now()
	for _, due := range firing.Dues {
		t.fired(now.Sub(due))
	}
	next := near(firing.Next.Due, now)
	if !next.IsZero() {
		t.mark(job.ID, firing.Next)
	}
	if firing.Held && !next.IsZero() {
		return now.Add(heldRest), nil
	}
	if len(firing.Dues) < smallFiring {
		sleep(ctx, time.Until(restEnds))
	}
	return next, nil
}
