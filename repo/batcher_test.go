package repo

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/halfpast/halfpast/internal/mq"
)

func TestAPanicFailsItsFlushAndKeepsTheLane(t *testing.T) {
	t.Parallel()
	b := newBatcher(func(_ context.Context, jobs []string) error {
		if slices.Contains(jobs, "panic") {
			panic("boom")
		}
		return nil
	})
	for range 2 * maxLanes {
		if err := b.do(t.Context(), "panic", 0); !mq.Transient(err) {
			t.Fatalf("got %v, want an unknown outcome", err)
		}
	}
	if err := b.do(t.Context(), "sound", 0); err != nil || b.lanes != 0 {
		t.Errorf("got %v, with %d lanes left open", err, b.lanes)
	}
}

func TestOneJobCannotFailTheOthersOfItsFlush(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		errBad, widest := errors.New("bad"), 0
		b := newBatcher(func(_ context.Context, jobs []string) error {
			time.Sleep(time.Millisecond)
			widest = max(widest, len(jobs))
			if slices.Contains(jobs, "bad") {
				return errBad
			}
			return nil
		})
		var callers sync.WaitGroup
		for _, job := range []string{"first", "a", "bad", "b"} {
			callers.Go(func() {
				if err := b.do(t.Context(), job, 0); (err != nil) != (job == "bad") {
					t.Errorf("%s: got %v", job, err)
				}
			})
			synctest.Wait()
		}
		callers.Wait()
		if widest != 3 {
			t.Errorf("the widest flush had %d jobs, want the 3 that waited", widest)
		}
	})
}

func TestGatheringKeepsSteadyCallersInOneFlushAndALoneOneWaitsForNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const callers, rounds = 16, 20
		flushes := 0
		b := newBatcher(func(context.Context, []int) error {
			flushes++
			time.Sleep(time.Millisecond)
			return nil
		})
		b.gathers = true
		call := func(i int) {
			for range rounds {
				if err := b.do(t.Context(), i, 0); err != nil {
					t.Error(err)
				}
				time.Sleep(100 * time.Microsecond)
			}
		}
		began := time.Now()
		call(0)
		if took := time.Since(began); took != rounds*1100*time.Microsecond {
			t.Errorf("a lone caller took %s", took)
		}

		flushes = 0
		var running sync.WaitGroup
		for i := range callers {
			running.Go(func() { call(i) })
		}
		running.Wait()
		time.Sleep(2 * maxGather)
		b.mu.Lock()
		defer b.mu.Unlock()
		if flushes > rounds*3/2 || b.lanes != 0 {
			t.Errorf("%d rounds took %d flushes, and left %d lanes open", rounds, flushes, b.lanes)
		}
	})
}

func TestAStuckFlushHoldsUpNobodyForLongThoughNoOtherCallerComes(t *testing.T) {
	for _, callers := range []int{1, 2 * leastGather} {
		synctest.Test(t, func(t *testing.T) {
			b := newBatcher(func(_ context.Context, jobs []time.Duration) error {
				time.Sleep(slices.Max(jobs))
				return nil
			})
			b.gathers = true
			call := func(takes time.Duration) time.Duration {
				began := time.Now()
				if err := b.do(t.Context(), takes, 0); err != nil {
					t.Error(err)
				}
				return time.Since(began)
			}
			var running sync.WaitGroup
			running.Go(func() { call(time.Second) })
			synctest.Wait()
			for range callers {
				running.Go(func() {
					for range 5 {
						if took := call(time.Millisecond); took > 3*lanePatience {
							t.Errorf("one of %d callers waited %s", callers, took)
						}
					}
				})
			}
			running.Wait()
		})
	}
}
