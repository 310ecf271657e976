// Package load drives a system, times it, and checks what it delivers.
package load

import (
	"sync/atomic"
	"time"

	"github.com/halfpast/halfpast/bench/internal/body"
	"github.com/halfpast/halfpast/bench/internal/ledger"
	"github.com/halfpast/halfpast/bench/internal/rig"
	"github.com/halfpast/halfpast/bench/internal/system"
)

// Shape is how many clients publish at once, and how many messages each sends in a request.
type Shape struct{ Clients, Batch int }

// The shapes of the workloads. Bulk only loads data.
var (
	Singles = Shape{64, 1}
	Batches = Shape{8, 100}
	Bulk    = Shape{4, 1000}
)

const (
	// Consumers is how many consume in a throughput workload, and Listeners how many in a latency one.
	Consumers = 8
	Listeners = 4
	// TimerDelay is how far ahead the timers of a latency workload are due.
	TimerDelay = time.Second

	// WarmUp is left out of a measurement: connections open and statements are prepared.
	WarmUp = 300 * time.Millisecond
	// patience is how long nothing may arrive before the missing messages count as lost.
	patience = 20 * time.Second
)

// Run is a system under load.
type Run struct {
	System system.System
	Ledger ledger.Ledger
	// Held is how many messages, outside the ledger, are meant to stay unsettled.
	Held int
	// MaxBacklog, if set, makes publishers wait while consumers are this far behind.
	MaxBacklog int
	// LongerWarmUp is added to [WarmUp] before a latency is measured.
	LongerWarmUp time.Duration
	// Cost is the processor time for one message during the last measurement.
	Cost rig.Usage

	t         *rig.Turn
	bodies    *body.Pool
	published atomic.Int64
}

// New starts an empty ledger for a system.
func New(t *rig.Turn, s system.System, bodies *body.Pool) *Run {
	return &Run{System: s, t: t, bodies: bodies}
}

// Beside returns a run that expects, from another group, all that this one has published so far.
func (r *Run) Beside(t *rig.Turn, s system.System) *Run {
	other := New(t, s, r.bodies)
	other.Ledger.Issue(r.Ledger.Issued(), time.Time{})
	return other
}

// PublishRate returns the messages a second that the system confirms.
func (r *Run) PublishRate(shape Shape, d time.Duration) float64 {
	stop := r.Flood(shape)
	rate := r.rate(d, func() int { return int(r.published.Load()) })
	stop()
	return rate
}

// LiveRate returns the messages a second that get from single publishes to consumers, and checks them.
func (r *Run) LiveRate(d time.Duration) float64 {
	finish := r.Consume(Consumers)
	stop := r.Flood(Singles)
	rate := r.rate(d, r.Ledger.Received)
	stop()
	finish()
	return rate
}

func (r *Run) rate(d time.Duration, count func() int) float64 {
	// The warm-up starts with the first message, as some systems are slow to accept connections.
	for first, start := count(), time.Now(); count() == first; r.t.Sleep(5 * time.Millisecond) {
		if time.Since(start) > patience {
			r.t.Failf("no message got through in %s", patience)
		}
	}
	r.t.Sleep(WarmUp)
	meter := r.t.Meter()
	start, before := time.Now(), count()
	r.t.Sleep(d)
	n := count() - before
	elapsed := time.Since(start)
	if n == 0 {
		r.t.Failf("no message got through in %s", d)
	}
	r.Cost = meter().Per(n)
	return float64(n) / elapsed.Seconds()
}

// DrainRate consumes and checks all that is waiting. It returns the messages a second over the first n of them.
func (r *Run) DrainRate(n int) float64 {
	meter := r.t.Meter()
	before := r.Ledger.Received()
	reached, start := r.Ledger.Await(before+n), time.Now()
	finish := r.Consume(Consumers)
	rate := float64(n) / r.await(reached).Sub(start).Seconds()
	drained := r.Ledger.Received() - before
	r.Cost = meter().Per(drained)
	finish()
	return rate
}

// WarmDrainRate is DrainRate for all that is waiting, leaving out a first part in which connections open.
func (r *Run) WarmDrainRate(warmUp int) float64 {
	warm := r.Ledger.Await(warmUp)
	finish := r.Consume(Consumers)
	start := r.await(warm)
	meter := r.t.Meter()
	n := r.Ledger.Issued() - warmUp
	rate := float64(n) / r.await(r.Ledger.Await(r.Ledger.Issued())).Sub(start).Seconds()
	r.Cost = meter().Per(n)
	finish()
	return rate
}

// Drain consumes and checks all that is waiting.
func (r *Run) Drain() { r.Consume(Consumers)() }

// Lateness publishes at an even rate for d, each message due after a delay, and checks them. It returns the
// milliseconds from each one's publish, or due time, to its arrival.
func (r *Run) Lateness(perSecond int, delay, d time.Duration) []float64 {
	finish := r.Probe(perSecond, delay)
	r.t.Sleep(d)
	return finish()
}

// Probe is Lateness for as long as the caller likes. It returns after [WarmUp] and the delay, when the first message
// that counts is due.
func (r *Run) Probe(perSecond int, delay time.Duration) (finish func() []float64) {
	check := r.Consume(Listeners)
	stop := r.Pace(perSecond, 1, delay)
	r.t.Sleep(WarmUp + r.LongerWarmUp)
	from := r.Ledger.Issued()
	// The cost is taken once timers fire as fast as they are set, so that it covers the whole life of each.
	r.t.Sleep(delay)
	meter := r.t.Meter()
	before := r.Ledger.Issued()
	return func() []float64 {
		for r.Ledger.Issued() == before {
			r.t.Sleep(time.Millisecond)
		}
		sent := r.Ledger.Issued() - before
		r.Cost = meter().Per(sent)
		stop()
		check()
		return r.Ledger.Lateness(from)
	}
}

// Consume starts consumers. The function returned waits until all that was published has arrived and the system says
// that it is settled, stops them, and fails the turn if anything was lost, doubled or early.
func (r *Run) Consume(consumers int) (finish func()) {
	task := r.t.Start(func(t *rig.Turn) {
		r.System.Consume(t, consumers, func(data []byte) { r.Ledger.Receive(body.ID(data)) })
	})
	return func() {
		r.await(r.Ledger.Await(r.Ledger.Issued()))
		for start := time.Now(); ; r.t.Sleep(20 * time.Millisecond) {
			left := r.System.Unsettled(r.t)
			if left == r.Held {
				break
			}
			if time.Since(start) > patience {
				r.t.Failf("%d messages are unsettled, and %d should be", left, r.Held)
			}
		}
		task.Stop()
		r.t.Must(r.Ledger.Check())
	}
}

func (r *Run) await(reached <-chan time.Time) time.Time {
	for {
		before := r.Ledger.Received()
		select {
		case at := <-reached:
			return at
		case <-r.t.Ctx.Done():
			r.t.Must(r.t.Ctx.Err())
		case <-time.After(patience):
			if r.Ledger.Received() == before {
				r.t.Failf("nothing arrived for %s: %v", patience, r.Ledger.Check())
			}
		}
	}
}
