// Package ledger numbers the messages of a run and checks that each arrives once, and not before it is due.
package ledger

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"
)

// Ledger is ready to use as its zero value, from many goroutines.
type Ledger struct {
	mu       sync.Mutex
	issued   int
	received int
	seen     []uint64 // a bit for each id
	due      map[int]time.Time
	late     map[int]time.Duration

	doubled, early, unknown int

	goal    int
	reached chan time.Time
}

// Issue reserves n ids and returns the first. Unless due is zero, their arrival is timed against it.
func (l *Ledger) Issue(n int, due time.Time) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	first := l.issued
	l.issued += n
	for len(l.seen)*64 < l.issued {
		l.seen = append(l.seen, 0)
	}
	if !due.IsZero() {
		if l.due == nil {
			l.due, l.late = map[int]time.Time{}, map[int]time.Duration{}
		}
		for id := first; id < l.issued; id++ {
			l.due[id] = due
		}
	}
	return first
}

// Receive records that a message has just arrived.
func (l *Ledger) Receive(id int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if id < 0 || id >= l.issued {
		l.unknown++
		return
	}
	word, bit := &l.seen[id/64], uint64(1)<<(id%64)
	if *word&bit != 0 {
		l.doubled++
		return
	}
	*word |= bit
	if due, ok := l.due[id]; ok {
		if l.late[id] = time.Since(due); l.late[id] < 0 {
			l.early++
		}
	}
	l.received++
	l.announce()
}

// Await returns a channel that gets the time at which n different messages have arrived. It replaces an earlier call.
func (l *Ledger) Await(n int) <-chan time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	reached := make(chan time.Time, 1)
	l.goal, l.reached = n, reached
	l.announce()
	return reached
}

func (l *Ledger) announce() {
	if l.reached != nil && l.received >= l.goal {
		l.reached <- time.Now()
		l.reached = nil
	}
}

// Issued is how many ids were given out.
func (l *Ledger) Issued() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.issued
}

// Received is how many different messages have arrived.
func (l *Ledger) Received() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.received
}

// Lateness returns the milliseconds by which each timed message was late, in the order of issue, from an id on.
func (l *Ledger) Lateness(from int) []float64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	var millis []float64
	for _, id := range slices.Sorted(maps.Keys(l.late)) {
		if id >= from {
			millis = append(millis, float64(l.late[id])/float64(time.Millisecond))
		}
	}
	return millis
}

// Check reports what went wrong, once everything should have arrived.
func (l *Ledger) Check() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	lost := l.issued - l.received
	if lost+l.doubled+l.early+l.unknown == 0 {
		return nil
	}
	return fmt.Errorf("of %d messages, %d lost, %d doubled, %d early, %d unexpected",
		l.issued, lost, l.doubled, l.early, l.unknown)
}
