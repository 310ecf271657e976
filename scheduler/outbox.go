package scheduler

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/halfpast/halfpast/internal/cadence"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/repo"
)

// The outbox is polled, because a NOTIFY from halfpast.publish would make the application's commits queue for one lock.
const (
	outboxIdle = 100 * time.Millisecond
	outboxBusy = 5 * time.Millisecond // for outboxWarm after a row was last moved
	outboxWarm = 10 * time.Second
	// outboxWatched takes the place of outboxIdle outside the default namespace. There each publish leaves a wakeup, and
	// one poll of those stands for all the outboxes. This finds the rest: rows that are put back by hand, and on Citus
	// one that commits after its wakeup.
	outboxWatched = time.Second
)

// outbox moves what SQL has published to its topics.
type outbox struct {
	repo      repo.Outbox
	jobs      *runner
	lastMoved atomic.Int64 // Unix nanoseconds
	lookNow   signal
}

func newOutbox(r repo.Outbox, jobs *runner) *outbox {
	o := &outbox{repo: r, jobs: jobs, lookNow: newSignal()}
	jobs.add(mq.JobOutbox, kind{step: o.move, workers: sharedWorkers})
	return o
}

func (o *outbox) run(ctx context.Context) {
	polls := cadence.Of(o.repo.Namespace())
	sweeps := pace{every: sweepEvery}
	for {
		topics, err := o.repo.Topics(ctx, sweeps.due())
		o.jobs.trouble.Report(string(mq.JobOutbox), err)
		for _, topic := range topics {
			o.jobs.ensure(mq.Job{Kind: mq.JobOutbox, Name: topic}, o.repo.Now())
		}
		select {
		case <-ctx.Done():
			return
		case <-o.lookNow:
		case <-polls.Next(o.pause(err != nil, len(topics) > 0)):
		}
	}
}

func (o *outbox) pause(failed, foundRows bool) time.Duration {
	switch {
	case failed:
		return outboxIdle
	case time.Since(time.Unix(0, o.lastMoved.Load())) < outboxWarm:
		return outboxBusy
	case foundRows || o.repo.Namespace() == mq.DefaultNamespace:
		return outboxIdle
	}
	return outboxWatched
}

func (o *outbox) move(ctx context.Context, job mq.Job) (time.Time, error) {
	moved, err := o.repo.Move(ctx, job.Name)
	if err != nil || moved == 0 {
		return time.Time{}, err
	}
	o.lastMoved.Store(time.Now().UnixNano())
	const gather = time.Millisecond // so that a trickle of rows shares commits
	return o.repo.Now().Add(gather), nil
}
