package load

import (
	"sync/atomic"
	"time"

	"github.com/halfpast/halfpast/bench/internal/body"
	"github.com/halfpast/halfpast/bench/internal/rig"
)

// pacedClients is enough that a slow reply does not hold back the next publish.
const pacedClients = 32

// request is n messages to publish, with ids from first on.
type request struct {
	first, n int
	due      time.Time
}

// publishers runs clients that each publish what next gives them, until that is empty.
func (r *Run) publishers(shape Shape, next func(*rig.Turn) request) rig.Task {
	return r.t.Start(func(t *rig.Turn) {
		t.Each(shape.Clients, func(t *rig.Turn, _ int) {
			publish, bodies := r.System.Publisher(t), make([][]byte, shape.Batch)
			for req := next(t); req.n > 0; req = next(t) {
				for i := range req.n {
					bodies[i] = r.bodies.Stamp(bodies[i], req.first+i)
				}
				publish(bodies[:req.n], req.due)
				r.published.Add(int64(req.n))
			}
		})
	})
}

// Flood publishes as fast as the system confirms. Stopping lets the requests under way finish.
func (r *Run) Flood(shape Shape) (stop func()) {
	var stopped atomic.Bool
	task := r.publishers(shape, func(t *rig.Turn) request {
		for r.MaxBacklog > 0 && !stopped.Load() && r.Ledger.Issued()-r.Ledger.Received() > r.MaxBacklog {
			t.Sleep(20 * time.Millisecond)
		}
		if stopped.Load() {
			return request{}
		}
		return request{first: r.Ledger.Issue(shape.Batch, time.Time{}), n: shape.Batch}
	})
	return func() {
		stopped.Store(true)
		task.Wait()
	}
}

// Fill publishes n messages, due at a time unless that is zero, and returns how many a second.
func (r *Run) Fill(shape Shape, n int, due time.Time) float64 {
	return r.fill(shape, n, func(size int) request { return request{r.Ledger.Issue(size, due), size, due} })
}

// Ballast is Fill with messages that must never arrive.
func (r *Run) Ballast(n int, due time.Time) float64 {
	return r.fill(Bulk, n, func(size int) request { return request{body.NoID - size, size, due} })
}

func (r *Run) fill(shape Shape, n int, issue func(size int) request) float64 {
	var taken atomic.Int64
	start := time.Now()
	r.publishers(shape, func(*rig.Turn) request {
		before := int(taken.Add(int64(shape.Batch))) - shape.Batch
		if before >= n {
			return request{}
		}
		return issue(min(shape.Batch, n-before))
	}).Wait()
	return float64(n) / time.Since(start).Seconds()
}

// Pace sends requests at an even rate, whatever the replies do. A single message is timed from the moment it is handed
// to the clients, so waiting for a free one counts. With a delay it is a timer, and is timed from when it is due.
func (r *Run) Pace(perSecond, batch int, delay time.Duration) (stop func()) {
	requests := make(chan request, 10*perSecond)
	clients := r.publishers(Shape{pacedClients, batch}, func(*rig.Turn) request { return <-requests })
	var stopped atomic.Bool
	r.t.Start(func(t *rig.Turn) {
		defer close(requests)
		for at := time.Now(); !stopped.Load(); at = at.Add(time.Second / time.Duration(perSecond)) {
			t.Sleep(time.Until(at))
			req := request{n: batch}
			var timedFrom time.Time
			switch {
			case delay > 0:
				// PostgreSQL keeps microseconds, and would round the rest down.
				req.due = time.Now().Add(delay).Truncate(time.Microsecond)
				timedFrom = req.due
			case batch == 1:
				timedFrom = time.Now()
			}
			req.first = r.Ledger.Issue(batch, timedFrom)
			select {
			case requests <- req:
			default:
				t.Failf("publishing is 10 seconds behind its pace of %d messages a second", perSecond*batch)
			}
		}
	})
	return func() {
		stopped.Store(true)
		clients.Wait()
	}
}
