package scheduler

import (
	"context"
	"sync"
	"time"

	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/repo"
)

const (
	// maxAbsence is how long the node may go without hearing from the database before that counts as downtime.
	maxAbsence = 2 * time.Second
	// maxCatchUp is how late a run may be and still be published for itself.
	maxCatchUp = time.Minute
)

// schedules publishes for cron schedules. A run that falls due while the node is up is published however busy it is.
// Those of a downtime are missed, and one message stands for them all.
type schedules struct {
	repo repo.Schedules
	jobs *runner

	mu         sync.Mutex
	awakeSince time.Time // the end of the last downtime
	lastAwake  time.Time
}

func newSchedules(r repo.Schedules, jobs *runner) *schedules {
	s := &schedules{repo: r, jobs: jobs}
	jobs.add(mq.JobSchedule, kind{step: s.fire, workers: sharedWorkers})
	return s
}

// announce takes in that a topic has a schedule that is due soon.
func (s *schedules) announce(due repo.Due) {
	s.jobs.at(mq.Job{Kind: mq.JobSchedule, ID: due.ID}, due.At)
}

// noteAwake takes in that the database has just answered.
func (s *schedules) noteAwake(now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if now.Sub(s.lastAwake) > maxAbsence {
		s.awakeSince = now
	}
	s.lastAwake = now
}

// missedBefore returns the time before which a run counts as missed.
func (s *schedules) missedBefore(now time.Time) time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case now.Sub(s.lastAwake) > maxAbsence:
		return now
	case now.Sub(s.awakeSince) > maxCatchUp:
		return now.Add(-maxCatchUp)
	}
	return s.awakeSince
}

func (s *schedules) fire(ctx context.Context, job mq.Job) (time.Time, error) {
	next, err := s.repo.Fire(ctx, job.ID, s.missedBefore(s.repo.Now()))
	return near(next, s.repo.Now()), err
}
