// Package budget bounds the memory that replies and streams hold while their clients read them.
//
// A request claims its bytes before it reads them. A small claim is always granted, so it never waits behind a large
// one. A large claim waits in line for room, and room is made by dropping the readers that have stalled for longest.
package budget

import (
	"container/list"
	"errors"
	"sync"
	"time"
)

const (
	// Small is the largest claim that never waits.
	Small = 256 << 10
	// maxWait is how long a large claim waits for room. It is less than a stopping node gives its requests.
	maxWait = 5 * time.Second
	// stalledAfter is how long one write must have been blocked before its reader may be dropped. Without it, readers
	// on slow links would only drop each other, and none would finish.
	stalledAfter = time.Second
	// checkEvery is how often stalled readers are looked for while room is short.
	checkEvery = 100 * time.Millisecond
)

// ErrFull means that a claim waited for as long as it may.
var ErrFull = errors.New("no room came free")

// Budget is shared by all the requests of a node.
type Budget struct {
	limit   int
	dropped func()

	mu       sync.Mutex
	used     int
	large    int       // how many claims are over Small
	line     list.List // of *waiter, first come first
	writes   list.List // of *write, longest blocked first
	checking bool      // a call of dropStalled is due
}

// waiter is a claim that waits in line.
type waiter struct {
	claim   *Claim
	bytes   int
	granted chan struct{}
}

// write is a write to a client that has not returned yet.
type write struct {
	claim     *Claim
	began     time.Time
	interrupt func()
}

// New returns a budget of so many bytes. It calls dropped for each reader that it drops.
func New(limit int, dropped func()) *Budget { return &Budget{limit: limit, dropped: dropped} }

// Used returns how much of the budget is taken.
func (b *Budget) Used() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.used
}

// cost is what a claim takes of the budget: its bytes, and the buffer through which they are written.
func cost(bytes int) int { return bytes + min(bytes, Small) }

// The methods below are called with b.mu held.

// fits reports whether there is room to change a claim. A large claim that is alone always fits, so that no size is
// refused for ever.
func (b *Budget) fits(c *Claim, bytes int) bool {
	alone := b.large == 0 || b.large == 1 && c.bytes > Small
	return alone || b.used-cost(c.bytes)+cost(bytes) <= b.limit
}

// resize changes a claim, whether or not there is room, and passes on the room that this frees.
func (b *Budget) resize(c *Claim, bytes int) {
	b.record(c, bytes)
	b.advance()
}

func (b *Budget) record(c *Claim, bytes int) {
	if c.bytes > Small {
		b.large--
	}
	if bytes > Small {
		b.large++
	}
	b.used += cost(bytes) - cost(c.bytes)
	c.bytes = bytes
	c.lapses = false
}

// advance grants the claims at the front of the line that fit. If room is still short, it has stalled readers looked for.
func (b *Budget) advance() {
	for b.line.Len() > 0 {
		first := b.line.Front().Value.(*waiter)
		if !b.fits(first.claim, first.bytes) {
			break
		}
		b.line.Remove(b.line.Front())
		b.record(first.claim, first.bytes)
		close(first.granted)
	}
	if !b.checking && (b.line.Len() > 0 || b.used > b.limit) {
		b.checking = true
		time.AfterFunc(checkEvery, b.dropStalled)
	}
}

// shortage returns how many bytes must come free for all that is held or waited for to fit.
func (b *Budget) shortage() int {
	if b.line.Len() == 0 && b.large == 1 && b.writes.Len() == 1 {
		return 0 // A reader that is alone harms nobody, whatever its size.
	}
	short := b.used - b.limit
	for e := b.line.Front(); e != nil; e = e.Next() {
		short += cost(e.Value.(*waiter).bytes)
	}
	return short
}

// dropStalled interrupts stalled writes, the longest blocked first, until their claims cover the shortage. Each
// request then fails its write and releases its claim.
func (b *Budget) dropStalled() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for short := b.shortage(); short > 0 && b.writes.Len() > 0; {
		slowest := b.writes.Front().Value.(*write)
		if time.Since(slowest.began) < stalledAfter {
			break
		}
		b.writes.Remove(b.writes.Front())
		slowest.interrupt()
		b.dropped()
		short -= cost(slowest.claim.bytes)
	}
	b.checking = false
	b.advance()
}
