package group_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/group"
)

// inEachMode runs a test on a world of each mode, which has one queue with a backlog.
func inEachMode(t *testing.T, backlog int, test func(w *world)) {
	t.Helper()
	t.Parallel()
	for _, mode := range []mq.Mode{mq.ModeCluster, mq.ModeBroadcast, mq.ModeShared, mq.ModeOrdered} {
		t.Run(string(mode), func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, mode, 1)
			for range backlog {
				w.publish(0, "", "")
			}
			test(w)
		})
	}
}

// consume receives and acks as much as the group allows, on a node that has just loaded the state.
func (w *world) consume() int {
	w.restart()
	got := w.take(group.Request{Consumer: "a", Max: 1000})
	w.step(func(m *group.Machine) { m.Ack(w.receipts(got...)) })
	return len(got)
}

func (w *world) wantConsumed(want int, when string) {
	w.t.Helper()
	got := w.consume()
	w.must(got == want, "%d are delivered %s, want %d", got, when, want)
}

// wakeIn returns in how many milliseconds a waiter would be woken.
func (w *world) wakeIn() int64 {
	at, ok := w.step(func(*group.Machine) {}).Wake(true)
	w.must(ok, "a waiter would never be woken")
	return at.UnixMilli() - w.now
}

func TestRateGivesOneBurstAndThenWakesForEachDelivery(t *testing.T) {
	inEachMode(t, 20, func(w *world) {
		w.group.Rate = 3
		w.wantConsumed(3, "at first")
		for _, want := range []int64{334, 333, 333} {
			w.must(w.wakeIn() == want, "the wait is %d ms, want %d", w.wakeIn(), want)
			w.now += want - 1
			w.wantConsumed(0, "just before the wake")
			w.now++
			w.wantConsumed(1, "at the wake")
		}
		w.now += time.Hour.Milliseconds()
		w.wantConsumed(3, "after a long rest")
		w.step(func(m *group.Machine) { m.Seek(0, 0) })
		w.wantConsumed(0, "after a seek")
	})
}

func TestNoSpanPassesTheRateAndLittleOfItIsLost(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	for _, rate := range []float64{0.001, 0.7, 1, 2.5, 7, 300} {
		w := newWorld(t, mq.ModeShared, 1)
		w.group.Rate = rate
		for range 1000 {
			w.publish(0, "", "")
		}
		var times []int64
		for range 300 {
			w.now += random.Int64N(int64(200/rate) + 3)
			for range w.consume() {
				times = append(times, w.now)
			}
		}
		for i := range times {
			for j := i; j < len(times); j++ {
				most := rate*float64(times[j]-times[i])/1000 + max(rate, 1)
				w.must(float64(j-i+1) <= most+1e-9, "at rate %v, %d came in %d ms", rate, j-i+1, times[j]-times[i])
			}
		}
		due := rate * float64(w.now-firstDay) / 1000
		w.must(float64(len(times)) > 0.85*due, "at rate %v, only %d of %v came", rate, len(times), due)
	}
}

func TestChangingTheRateNeitherRefillsNorIndebts(t *testing.T) {
	inEachMode(t, 300, func(w *world) {
		w.group.Rate = 100
		w.wantConsumed(100, "at first")
		w.group.Rate = 1
		w.now += 1000
		w.wantConsumed(1, "a second after the rate fell")
		w.group.Rate = 100
		w.wantConsumed(0, "as the rate rises")
		w.group.Rate = 0.001
		w.must(w.wakeIn() == 1_000_000, "the wait is %d ms", w.wakeIn())
		w.group.Rate = 100
		w.now += 50
		w.wantConsumed(5, "50 ms after the rate rose")
		w.group.Rate = 0
		w.wantConsumed(194, "with no rate")
	})
}

func TestRateOutlastsAClockThatIsSetBack(t *testing.T) {
	inEachMode(t, 50, func(w *world) {
		w.group.Rate = 5
		w.wantConsumed(5, "at first")
		hour := time.Hour.Milliseconds()
		for range 3 { // only one of two nodes has learnt of the step
			w.now -= hour
			w.wantConsumed(0, "on the node that is behind")
			w.now += hour + 200
			w.wantConsumed(1, "on the node that is ahead")
		}
		w.now -= hour
		start := w.now
		for w.consume() == 0 {
			w.now += w.wakeIn()
		}
		w.must(w.now-start == 2200, "the group stood still for %d ms", w.now-start)
	})
}

func TestRepeatsCountAgainstTheRateButNotMaxInFlight(t *testing.T) {
	t.Parallel()
	w := newWorld(t, mq.ModeCluster, 1)
	w.group.Rate = 5
	w.group.MaxInFlight = 2
	for range 10 {
		w.publish(0, "", "")
	}
	for _, want := range []int{2, 2, 1, 0} {
		got := w.take(group.Request{Consumer: "a", Max: 10})
		w.must(len(got) == want, "%d are delivered, want %d", len(got), want)
	}
	got := w.take(group.Request{Consumer: "a", Max: 10, Counted: 2})
	w.must(len(got) == 2, "a poll that is filled in two goes gets %d", len(got))
}

func TestMaxInFlightCountsOverStreamsAndFollowsAChange(t *testing.T) {
	inEachMode(t, 10, func(w *world) {
		w.group.MaxInFlight = 3
		stream := group.Request{Consumer: "a", Max: 10, Stream: 1}
		got := w.take(stream)
		w.must(len(got) == 3, "%d are delivered", len(got))
		w.must(len(w.take(group.Request{Consumer: "b", Max: 10, Stream: 2})) == 0, "a second stream passes the limit")
		w.group.MaxInFlight = 2
		w.step(func(m *group.Machine) { m.Ack(w.receipts(got[0])) })
		w.must(len(w.take(stream)) == 0, "the lower limit is passed")
		w.step(func(m *group.Machine) { m.Ack(w.receipts(got[1])) })
		w.must(len(w.take(stream)) == 1, "an ack does not make room for one")
	})
}

func TestALeaseThatRanOutIsRestoredOnlyUnderMaxInFlight(t *testing.T) {
	inEachMode(t, 4, func(w *world) {
		w.group.MaxInFlight = 4
		got := w.take(group.Request{Consumer: "a", Max: 10, Stream: 1})
		w.now += lease.Milliseconds() + 1
		w.group.MaxInFlight = 1
		w.step(func(m *group.Machine) {
			stale := m.Extend(w.receipts(got...), 0)
			w.must(len(stale) == 3 && m.Counts().InFlight == 1, "extend leaves %d stale, and %+v", len(stale), m.Counts())
			m.Ack(w.receipts(got[0]))
			w.must(m.Counts().InFlight <= 1, "an ack restores %d", m.Counts().InFlight)
			w.must(len(m.Ack(w.receipts(got[1:]...))) == 0, "a late ack is refused")
		})
	})
}
