// Package trouble is where the server's own failures go: each is counted, and its cause is logged once, however often
// it comes.
package trouble

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"log/slog"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// repeatAfter is how long a cause that keeps coming stays out of the log.
	repeatAfter = time.Minute
	// maxPlaces is for how many different attrs one cause is logged in that time. When the database is away, every topic
	// fails alike.
	maxPlaces = 5
	// maxCauses bounds both what is remembered and what is logged. Past it, new causes are only counted.
	maxCauses = 256
	// maxErrorBytes cuts an error that quotes a large value.
	maxErrorBytes = 4 << 10
)

// Reporter takes failures. It is safe for concurrent use.
type Reporter struct {
	log       *slog.Logger
	namespace string // empty for the node itself, and for the default namespace
	*memory
}

// memory is what the reporters of one node share.
type memory struct {
	count func(source string)
	seed  maphash.Seed

	mu       sync.Mutex
	causes   map[uint64]*cause
	overflow time.Time // when the log last said that there are too many causes
}

// cause is one kind of failure of one source.
type cause struct {
	logged  time.Time
	places  []uint64 // hashes of the attrs that it has been logged with since then
	repeats int      // failures that have not been logged
}

// New returns a reporter that calls count for every failure.
func New(log *slog.Logger, count func(source string)) *Reporter {
	return &Reporter{log: log, memory: &memory{count: count, seed: maphash.MakeSeed(), causes: map[uint64]*cause{}}}
}

// In returns the reporter for the failures of a namespace.
func (r *Reporter) In(namespace string) *Reporter {
	if namespace == "default" {
		return r
	}
	return &Reporter{log: r.log.With("ns", namespace), namespace: namespace, memory: r.memory}
}

// Log returns the reporter's log, whose lines name its namespace.
func (r *Reporter) Log() *slog.Logger { return r.log }

// Report takes a failure. source is one of a few fixed words, as it becomes a metric's label; attrs are pairs for the
// log, such as the topic. A nil error is no failure, and nor is work that was cancelled, as it is when the node stops.
func (r *Reporter) Report(source string, err error, attrs ...any) {
	if err == nil || errors.Is(err, context.Canceled) {
		return
	}
	r.count(source)
	text := err.Error()
	if len(text) > maxErrorBytes {
		text = strings.ToValidUTF8(text[:maxErrorBytes], "") + "..."
	}
	key := maphash.String(r.seed, source+" "+gist(text))
	news, repeats := r.note(key, maphash.String(r.seed, r.namespace+fmt.Sprintln(attrs...)))
	if !news {
		return
	}
	log := r.log.With("source", source).With(attrs...).With("error", text)
	if repeats > 0 {
		log = log.With("repeats", repeats)
	}
	if p, ok := errors.AsType[*panicError](err); ok {
		log = log.With("stack", string(p.stack))
	}
	log.Error("work failed")
}

// gist leaves out the digits of an error's text. Ports, process ids and offsets differ from one failure to the next,
// while the cause stays the same.
func gist(text string) string {
	return strings.Map(func(r rune) rune {
		if '0' <= r && r <= '9' {
			return -1
		}
		return r
	}, text)
}

// note reports whether a failure is to be logged and, if so, how many like it have not been.
func (r *Reporter) note(key, place uint64) (news bool, repeats int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	c := r.causes[key]
	if c == nil {
		if !r.makeRoom(now) {
			return false, 0
		}
		c = new(cause)
		r.causes[key] = c
	}
	if now.Sub(c.logged) >= repeatAfter {
		c.logged = now
		c.places = c.places[:0]
	}
	if len(c.places) == maxPlaces || slices.Contains(c.places, place) {
		c.repeats++
		return false, 0
	}
	c.places = append(c.places, place)
	repeats = c.repeats
	c.repeats = 0
	return true, repeats
}

// makeRoom forgets old causes if it must, and reports whether one more can be remembered.
func (r *Reporter) makeRoom(now time.Time) bool {
	if len(r.causes) < maxCauses {
		return true
	}
	for key, c := range r.causes {
		if now.Sub(c.logged) >= repeatAfter {
			delete(r.causes, key)
		}
	}
	if len(r.causes) < maxCauses {
		return true
	}
	if now.Sub(r.overflow) >= repeatAfter {
		r.overflow = now
		r.log.Error("too many kinds of failure; new ones are counted, and not logged, for up to a minute")
	}
	return false
}

type panicError struct {
	value any
	stack []byte
}

func (p *panicError) Error() string { return fmt.Sprint("panic: ", p.value) }

// Panic turns what recover returned into an error that Report logs with its stack. Call it in the deferred function.
func Panic(value any) error { return &panicError{value: value, stack: debug.Stack()} }
