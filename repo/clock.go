package repo

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// clock follows a database server's clock, which is the one that all nodes share, from this process's monotonic one.
type clock struct {
	offset atomic.Int64 // the database's Unix nanoseconds at processStart; errs late, so that nothing is due early
	issued atomic.Int64 // the last microsecond that Stamp gave out

	mu      sync.Mutex
	samples []int64
}

var processStart = time.Now()

// observe takes a reading of the database's clock from some instant between two of ours.
func (c *clock) observe(sent, database, received time.Time) {
	const window = 8
	latest := database.UnixNano() - int64(sent.Sub(processStart))
	earliest := database.UnixNano() - int64(received.Sub(processStart))
	c.mu.Lock()
	defer c.mu.Unlock()
	// A sample below what is now the least possible was taken before the clock stepped or drifted.
	c.samples = slices.DeleteFunc(c.samples, func(sample int64) bool { return sample < earliest })
	c.samples = append(c.samples[max(len(c.samples)-window+1, 0):], latest)
	c.offset.Store(slices.Min(c.samples))
}

func (c *clock) now() time.Time {
	return time.Unix(0, c.offset.Load()+int64(time.Since(processStart))).UTC()
}

// Now returns the time by the clock of the namespace's server, which is what now() reads in its SQL. It makes no round trip.
func (r *database) Now() time.Time { return r.server().clock.now() }

// Stamp returns the first of n microseconds, from now, that order this node's publishes.
func (r *Repo) Stamp(n int) time.Time {
	c := &r.server().clock
	for {
		last := c.issued.Load()
		now := c.now().UnixMicro() + 1
		first := max(now, last+1)
		if first-now > time.Second.Microseconds() { // the database's clock was set back: follow it
			first = now
		}
		if c.issued.CompareAndSwap(last, first+int64(n)) {
			return time.UnixMicro(first).UTC()
		}
	}
}

// Clock returns Now as a function that keeps nothing of a namespace in memory.
func (r *Repo) Clock() func() time.Time { return r.server().clock.now }
