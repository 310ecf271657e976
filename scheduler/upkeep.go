package scheduler

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/halfpast/halfpast/internal/cadence"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/repo"
)

const (
	surveyEvery = time.Second
	// surveyTopics is how many unchanged topics a survey looks at, in turn, for what another node left when it died.
	surveyTopics = 100
	// roundEvery is how often those turns start again, if one survey does not reach the end.
	roundEvery = time.Minute
	// retainHorizon is how near a message's expiry must be for retention to plan for it.
	retainHorizon = 10 * time.Minute
	// heldBackRetry is how long retention leaves a topic that a group holds back, unless the group moves.
	heldBackRetry = 5 * time.Minute
)

// upkeep keeps the tables small and searchable. It looks only at the topics that have changed, and at a few others,
// so a topic in which nothing happens costs next to nothing.
type upkeep struct {
	repo repo.Upkeep
	jobs *runner

	mu      sync.Mutex
	changed map[int64]struct{} // topics, since the last survey

	surveyedAll atomic.Bool // every topic has been looked at once, and its jobs planned

	// Only run uses these.
	surveyed  int64     // the last of the unchanged topics that was looked at, or 0 between rounds
	nextRound time.Time // the earliest start of the next round
}

func newUpkeep(r repo.Upkeep, jobs *runner) *upkeep {
	u := &upkeep{repo: r, jobs: jobs, changed: map[int64]struct{}{}}
	sweep := func(ctx context.Context, _ int64) (bool, error) { return r.Sweep(ctx) }
	jobs.add(mq.JobRetain, kind{step: u.retain, workers: upkeepWorkers})
	jobs.add(mq.JobIndex, kind{step: u.untilDone(r.Index), workers: upkeepWorkers})
	jobs.add(mq.JobForget, kind{step: u.untilDone(r.ForgetConsumers), workers: 1})
	jobs.add(mq.JobIndexHalf, kind{step: u.untilDone(r.IndexHalf), workers: 1})
	jobs.add(mq.JobRelease, kind{step: u.untilDone(r.ReleaseChain), workers: upkeepWorkers})
	jobs.add(mq.JobFree, kind{step: u.untilDone(r.Free), workers: 1})
	jobs.add(mq.JobSweep, kind{step: u.untilDone(sweep), workers: 1})
	return u
}

// untilDone makes the step of a job that is needed for as long as it reports that there is more.
func (u *upkeep) untilDone(work func(ctx context.Context, id int64) (more bool, err error)) step {
	return func(ctx context.Context, job mq.Job) (time.Time, error) {
		more, err := work(ctx, job.ID)
		if !more {
			return time.Time{}, err
		}
		return u.repo.Now(), err
	}
}

func (u *upkeep) noteAppend(batches []mq.Batch) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, batch := range batches {
		u.changed[batch.TopicID] = struct{}{}
	}
}

func (u *upkeep) noteChange(topicID int64) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.changed[topicID] = struct{}{}
}

// noteRelease goes on with a release at once. The survey of chores finds one whose node has died.
func (u *upkeep) noteRelease(chainID int64) {
	u.jobs.at(mq.Job{Kind: mq.JobRelease, ID: chainID}, u.repo.Now())
}

func (u *upkeep) takeChanged() []int64 {
	u.mu.Lock()
	defer u.mu.Unlock()
	ids := slices.Collect(maps.Keys(u.changed))
	clear(u.changed)
	return ids
}

// behind reports whether some topic may need a job that it does not have yet.
func (u *upkeep) behind() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return len(u.changed) > 0 || !u.surveyedAll.Load()
}

func (u *upkeep) run(ctx context.Context) {
	polls := cadence.Of(u.repo.Namespace()).In(cadence.Survey)
	sweeps := pace{every: sweepEvery}
	for polls.Wait(ctx, surveyEvery) {
		surveys := []func(context.Context) error{u.surveyChanged, u.surveyChores, u.surveyUnchanged}
		if sweeps.due() {
			surveys = append(surveys, u.surveyFailing)
			u.jobs.ensure(mq.Job{Kind: mq.JobSweep}, u.repo.Now())
		}
		for _, survey := range surveys {
			u.jobs.trouble.Report("survey", survey(ctx))
		}
	}
}

func (u *upkeep) surveyChanged(ctx context.Context) error {
	ids := u.takeChanged()
	if len(ids) == 0 {
		return nil
	}
	needs, err := u.repo.Needs(ctx, ids)
	if err != nil {
		for _, id := range ids {
			u.noteChange(id)
		}
		return err
	}
	u.plan(needs, u.jobs.at)
	return nil
}

func (u *upkeep) surveyUnchanged(ctx context.Context) error {
	first := u.surveyed == 0
	if first && time.Now().Before(u.nextRound) {
		return nil
	}
	needs, err := u.repo.NeedsAfter(ctx, u.surveyed, surveyTopics)
	if err != nil {
		return err
	}
	u.plan(needs, u.jobs.ensure)
	if len(needs) < surveyTopics {
		u.surveyed = 0
		u.surveyedAll.Store(true)
		return nil
	}
	if first {
		u.nextRound = time.Now().Add(roundEvery)
	}
	u.surveyed = needs[len(needs)-1].ID
	return nil
}

// plan gives topics the jobs that they need.
func (u *upkeep) plan(needs []repo.TopicNeeds, at func(mq.Job, time.Time)) {
	now := u.repo.Now()
	for _, topic := range needs {
		if topic.ExpiresAt != nil && topic.ExpiresAt.Sub(now) < retainHorizon {
			at(mq.Job{Kind: mq.JobRetain, ID: topic.ID}, *topic.ExpiresAt)
		}
		if topic.Index {
			at(mq.Job{Kind: mq.JobIndex, ID: topic.ID}, now)
		}
	}
}

func (u *upkeep) surveyChores(ctx context.Context) error {
	jobs, err := u.repo.Chores(ctx)
	for _, job := range jobs {
		u.jobs.ensure(job, u.repo.Now())
	}
	return err
}

func (u *upkeep) surveyFailing(ctx context.Context) error {
	jobs, err := u.repo.FailingJobs(ctx)
	for _, job := range jobs {
		u.jobs.adopt(job)
	}
	return err
}

func (u *upkeep) retain(ctx context.Context, job mq.Job) (next time.Time, err error) {
	left, err := u.repo.Retain(ctx, job.ID)
	now := u.repo.Now()
	if left.More {
		return now, err
	}
	if left.HeldBack {
		next = now.Add(heldBackRetry).Truncate(time.Minute) // so that a busy topic's alarms fall together
	}
	if left.ExpiresAt != nil && left.ExpiresAt.Sub(now) < retainHorizon {
		// Messages of a busy topic expire all the time, and go a survey's worth at once.
		next = earlier(next, left.ExpiresAt.Add(surveyEvery))
	}
	return next, err
}
