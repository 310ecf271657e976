package scheduler

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/trouble"
	"github.com/halfpast/halfpast/repo"
)

// rig is a runner with one kind of job, on synctest's clock.
type rig struct {
	*runner
	began time.Time

	mu       sync.Mutex
	steps    []string // the name of each job that ran
	times    []time.Duration
	shown    map[string]string
	reported int
}

func job(name string) mq.Job { return mq.Job{Kind: mq.JobOutbox, Name: name} }

func startRig(t *testing.T, workers int, run step) *rig {
	r := &rig{began: time.Now(), shown: map[string]string{}}
	r.runner = newRunner(time.Now, r, trouble.New(slog.New(slog.DiscardHandler), func(string) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.reported++
	}))
	r.add(mq.JobOutbox, kind{workers: workers, step: func(ctx context.Context, job mq.Job) (time.Time, error) {
		r.mu.Lock()
		r.steps = append(r.steps, job.Name)
		r.times = append(r.times, time.Since(r.began))
		r.mu.Unlock()
		return run(ctx, job)
	}})
	go r.run(t.Context())
	return r
}

func (r *rig) ShowError(_ context.Context, job mq.Job, cause string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.shown[job.Name] = cause
	return nil
}

func (r *rig) ClearError(_ context.Context, job mq.Job) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.shown, job.Name)
	return nil
}

func (r *rig) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func want[T comparable](t *testing.T, what string, got []T, want ...T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

const ms = time.Millisecond

func TestAFloodTakesTurnsWithATrickle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		left := map[string]int{"flood": 4, "trickle": 1}
		r := startRig(t, 1, func(_ context.Context, job mq.Job) (next time.Time, _ error) {
			time.Sleep(10 * ms)
			left[job.Name]--
			if left[job.Name] > 0 {
				next = time.Now()
			}
			return next, nil
		})
		r.at(job("flood"), time.Now())
		r.at(job("trickle"), time.Now().Add(15*ms))
		r.pass(time.Second)
		want(t, "steps", r.steps, "flood", "flood", "trickle", "flood", "flood")
		if len(r.jobs) > 0 {
			t.Errorf("finished jobs are remembered: %v", r.jobs)
		}
	})
}

func TestAJobRunsAtItsEarliestTimeAndNeverTwiceAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startRig(t, 4, func(context.Context, mq.Job) (time.Time, error) {
			time.Sleep(100 * ms)
			return time.Time{}, nil
		})
		r.at(job("a"), time.Now().Add(50*ms))
		r.at(job("a"), time.Now().Add(20*ms))
		r.ensure(job("a"), time.Now())
		r.pass(30 * ms)
		r.at(job("a"), time.Now()) // while it runs
		r.pass(time.Second)
		want(t, "starts", r.times, 20*ms, 120*ms)
	})
}

func TestAFailingJobBacksOffAloneAndShowsItsError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var mended atomic.Bool
		r := startRig(t, 1, func(_ context.Context, job mq.Job) (time.Time, error) {
			if job.Name == "bad" && !mended.Load() {
				panic("broken")
			}
			return time.Time{}, nil
		})
		r.at(job("bad"), time.Now())
		r.pass(100 * ms)
		r.at(job("bad"), time.Now())
		r.at(job("good"), time.Now())
		r.pass(time.Second)
		r.mu.Lock() // the job goes on failing
		want(t, "steps", r.steps, "bad", "good", "bad", "bad")
		want(t, "starts", r.times, 0, 100*ms, 250*ms, 750*ms)
		if r.shown["bad"] != "panic: broken" || len(r.shown) != 1 || r.reported != 3 {
			t.Errorf("shown %v, and reported %d times", r.shown, r.reported)
		}
		r.mu.Unlock()

		r.pass(time.Hour)
		mended.Store(true)
		r.pass(maxBackoff)
		if len(r.shown)+len(r.jobs) > 0 {
			t.Errorf("after the mend: shown %v, jobs %v", r.shown, r.jobs)
		}
	})
}

func TestAnOutageIsRetriedSoonAndARowSetAsideAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		away := mq.Unavailable(errors.New("refused"), "away")
		results := []error{away, away, away, away, away, &repo.SetAsideError{Cause: errors.New("bad")}, nil}
		r := startRig(t, 1, func(context.Context, mq.Job) (time.Time, error) {
			err := results[0]
			results = results[1:]
			return time.Time{}, err
		})
		r.at(job("a"), time.Now())
		r.pass(time.Minute)
		want(t, "starts", r.times, 0, 250*ms, 750*ms, 1750*ms, 2750*ms, 3750*ms, 3750*ms)
	})
}

func TestAnErrorLeftByADeadNodeIsCleared(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startRig(t, 1, func(context.Context, mq.Job) (time.Time, error) { return time.Time{}, nil })
		r.shown["a"] = "old"
		r.adopt(job("a"))
		r.adopt(mq.Job{Kind: "from a later release"})
		r.pass(ms)
		if len(r.shown)+len(r.jobs) > 0 {
			t.Errorf("shown %v, jobs %v", r.shown, r.jobs)
		}
	})
}

func TestOnlyRunsFromADowntimeAreMissed(t *testing.T) {
	start := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	at := func(seconds int) time.Time { return start.Add(time.Duration(seconds) * time.Second) }
	var s schedules
	for second := range 10 {
		s.noteAwake(at(second))
	}
	want(t, "up, and then unheard from", []time.Time{s.missedBefore(at(10)), s.missedBefore(at(20))}, at(0), at(20))
	for second := 30; second < 200; second++ {
		s.noteAwake(at(second))
		if second == 40 {
			want(t, "after a downtime", []time.Time{s.missedBefore(at(40))}, at(30))
		}
	}
	want(t, "long after", []time.Time{s.missedBefore(at(200))}, at(140))
}
