// Package trouble is where the server's own failures go: each is counted, and its cause is logged once, however often
// it comes.
package trouble

import (
	"fmt"
	"log/slog"
	"sync"
	"time"
)

const (
	// repeatAfter is how long a cause that keeps coming stays out of the log.
	repeatAfter = time.Minute
	// maxCauses bounds what is remembered. Past it all are forgotten, and may be logged again.
	maxCauses = 1024
)

// Reporter takes failures. It is safe for concurrent use.
type Reporter struct {
	log   *slog.Logger
	count func(source string)

	mu     sync.Mutex
	logged map[string]time.Time
}

// New returns a reporter that calls count for every failure.
func New(log *slog.Logger, count func(source string)) *Reporter {
	return &Reporter{log: log, count: count, logged: map[string]time.Time{}}
}

// Report takes a failure. source is one of a few fixed words, as it becomes a metric's label; attrs are pairs for the
// log, such as the topic.
func (r *Reporter) Report(source string, err error, attrs ...any) {
	r.count(source)
	if r.isNews(fmt.Sprint(source, attrs, err)) {
		r.log.With(attrs...).Error("work failed", "source", source, "error", err)
	}
}

func (r *Reporter) isNews(cause string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.logged[cause]) < repeatAfter {
		return false
	}
	if len(r.logged) >= maxCauses {
		clear(r.logged)
	}
	r.logged[cause] = time.Now()
	return true
}
