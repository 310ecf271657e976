// Package suite holds the benchmarks: Halfpast beside its peers, against itself at scale, against another build, and
// under a held snapshot.
package suite

import (
	"context"
	"regexp"
	"slices"
	"time"

	"github.com/halfpast/halfpast/bench/internal/report"
	"github.com/halfpast/halfpast/bench/internal/rig"
)

// Options select and size the benchmarks.
type Options struct {
	Only            *regexp.Regexp // workloads and cases, by name
	Systems, Bodies []string
	Runs            int
	Scale           float64       // multiplies counts of messages, timers and streams
	Duration        time.Duration // of a timed measurement
	Used            int           // messages that a system has carried before a workload starts
	Against         string        // the old build: a path or a git revision
	Hold            time.Duration // of the snapshot
	RabbitMQ, PGMQ  string        // URLs; a peer without one is left out
}

// Suite measures what the options select, into a report. It stops early when ctx ends.
type Suite func(ctx context.Context, r *rig.Rig, o Options, out *report.Report)

// count scales a number of things.
func (o Options) count(n int) int { return max(int(float64(n)*o.Scale), 1) }

// span scales a long wait, but never lengthens it or makes it too short to hold a few of the server's upkeep rounds.
func (o Options) span(d time.Duration) time.Duration {
	return min(max(time.Duration(float64(d)*o.Scale), 3*time.Second), d)
}

// latencySpan is longer than other measurements, as a 99th percentile needs many samples.
func (o Options) latencySpan() time.Duration { return o.Duration * 3 / 2 }

func (o Options) wants(system string) bool { return slices.Contains(o.Systems, system) }
