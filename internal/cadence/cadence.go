// Package cadence makes a node's periodic work share its wake-ups. Waking a sleeping process costs more than most polls do,
// so an idle node's cost follows how often it wakes, and not how many loops it has.
package cadence

import (
	"context"
	"hash/crc32"
	"time"
)

// origin is when every period of the process began. It is read on the monotonic clock.
var origin = time.Now()

// Cadence gives the instants at which loops wake: the multiples of each one's period. Its zero value is that of the node
// itself, and of the default namespace.
type Cadence struct{ phase time.Duration }

// Of returns a namespace's cadence. Each has its own, or the polls of many would queue for connections all at once.
func Of(namespace string) Cadence {
	if namespace == "default" {
		return Cadence{}
	}
	return Cadence{phase: time.Duration(crc32.ChecksumIEEE([]byte(namespace))) % time.Second}
}

// Slot is the part of each second that a slow loop takes. If all took the same, their queries would hold up a request
// by milliseconds. Each falls between two runs of the wheel's loader. In the default namespace that is on a poll of the
// outbox, so none adds a wake-up.
type Slot time.Duration

// The slots.
const (
	Heartbeat  = Slot(100 * time.Millisecond)
	Survey     = Slot(300 * time.Millisecond)
	Waiters    = Slot(500 * time.Millisecond)
	Namespaces = Slot(700 * time.Millisecond)
	Pushes     = Slot(900 * time.Millisecond)
)

// In returns the cadence of a loop that takes a slot.
func (c Cadence) In(slot Slot) Cadence { return Cadence{phase: c.phase + time.Duration(slot)} }

// Next returns a channel that receives at the next multiple of a period, which is never more than the period away.
func (c Cadence) Next(period time.Duration) <-chan time.Time {
	return time.After(c.Until(period))
}

// Until returns how long it is to the next multiple of a period.
func (c Cadence) Until(period time.Duration) time.Duration {
	return c.until(period, time.Since(origin))
}

func (c Cadence) until(period, elapsed time.Duration) time.Duration {
	return period - (elapsed+c.phase)%period
}

// Wait reports whether the next multiple of a period came before ctx ended.
func (c Cadence) Wait(ctx context.Context, period time.Duration) bool {
	select {
	case <-c.Next(period):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// Node is the cadence of the loops that belong to no namespace.
func Node() Cadence { return Cadence{} }
