//go:build unix

package faults

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"text/tabwriter"

	"github.com/halfpast/halfpast/e2e/faults/history"
)

// outcomes counts operations by how they ended.
type outcomes map[history.Outcome]int

func (o outcomes) String() string {
	return fmt.Sprintf("%d\t%d\t%d", o[history.OK], o[history.Failed], o[history.Unknown])
}

// yield is what came of a workload.
type yield struct{ messages, deliveries, expired, anomalies int }

func (y *yield) add(other yield) {
	y.messages += other.messages
	y.deliveries += other.deliveries
	y.expired += other.expired
	y.anomalies += other.anomalies
}

func (y yield) String() string {
	return fmt.Sprintf("%d\t%d\t%d\t%d", y.messages, y.deliveries, y.expired, y.anomalies)
}

// figures sums up rounds.
type figures struct {
	mu     sync.Mutex
	faults map[string]int
	ops    map[history.Kind]outcomes
	events map[event]int
	yields map[string]*yield // by workload
	total  yield
}

func newFigures() *figures {
	f := &figures{faults: map[string]int{}, ops: map[history.Kind]outcomes{}, events: map[event]int{}, yields: map[string]*yield{}}
	for _, w := range workloads {
		f.yields[w.name] = &yield{}
	}
	return f
}

// add checks a round, and counts it in.
func (f *figures) add(t testing.TB, done round) {
	t.Helper()
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, op := range done.faults {
		f.faults[op.Client]++
	}
	for _, r := range done.runs {
		h := history.History{Topic: r.Topic, Ops: slices.Concat(r.recorded(), done.faults)}
		y := yieldOf(h)
		y.anomalies = check(t, r.topic, h)
		if y.anomalies > 0 {
			save(t, r.topic, h)
		}
		f.yields[r.workload.name].add(y)
		f.total.add(y)
		f.countTraffic(r)
	}
	wantFaultsFelt(t, done)
}

func yieldOf(h history.History) (y yield) {
	for _, op := range h.Ops {
		switch op.Kind {
		case history.AuditGroup:
			y.messages = max(y.messages, int(op.Appended))
			y.expired += int(op.ExpiredCount)
		case history.Audit:
			y.messages = max(y.messages, len(op.Messages))
		case history.Receive, history.Pushed:
			y.deliveries += len(op.Messages)
		}
	}
	return y
}

// isTraffic leaves out the audit's own operations, and the endpoints'.
func isTraffic(op history.Op) bool {
	return op.Client != auditorName && op.Kind != history.Answer && op.Kind != history.Pushed
}

func (f *figures) countTraffic(r *run) {
	for _, op := range r.recorded() {
		if !isTraffic(op) {
			continue
		}
		if f.ops[op.Kind] == nil {
			f.ops[op.Kind] = outcomes{}
		}
		f.ops[op.Kind][op.Outcome]++
	}
	for _, e := range append(r.wants(), standbyServed) {
		if f.ops[history.Kind(e)] == nil {
			f.events[e] += r.events[e]
		}
	}
}

// wantFaultsFelt fails a round that found nothing because the faults stopped none of its traffic, or all of it.
func wantFaultsFelt(t testing.TB, done round) {
	t.Helper()
	underFaults := outcomes{}
	for _, r := range done.runs {
		for _, op := range r.recorded() {
			struck := slices.ContainsFunc(done.faults, func(f history.Op) bool { return f.Start.Before(op.End) && op.Start.Before(f.End) })
			if struck && isTraffic(op) {
				underFaults[op.Outcome]++
			}
		}
	}
	for _, outcome := range []history.Outcome{history.OK, history.Failed, history.Unknown} {
		if underFaults[outcome] == 0 {
			t.Errorf("no operation ended as %s during a fault", outcome)
		}
	}
}

func (f *figures) faultCount() (n int) {
	for _, count := range f.faults {
		n += count
	}
	return n
}

func (f *figures) progress() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return fmt.Sprintf("%d faults, %d messages, %d anomalies", f.faultCount(), f.total.messages, f.total.anomalies)
}

func (f *figures) String() string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	row := func(name, cells any) { _, _ = fmt.Fprintf(table, "%v\t%v\n", name, cells) } // a Builder takes everything

	row("\nFault", "Count")
	for _, name := range slices.Sorted(maps.Keys(f.faults)) {
		row(name, f.faults[name])
	}
	row("all", f.faultCount())

	row("\nOperation", "ok\tfailed\tunknown")
	all := outcomes{}
	for _, kind := range slices.Sorted(maps.Keys(f.ops)) {
		row(kind, f.ops[kind])
		for outcome, count := range f.ops[kind] {
			all[outcome] += count
		}
	}
	row("all", all)

	row("\nEvent", "Count")
	for _, e := range slices.Sorted(maps.Keys(f.events)) {
		row(e, f.events[e])
	}

	row("\nWorkload", "Messages\tDeliveries\tExpired\tAnomalies")
	for _, w := range workloads {
		row(w.name, f.yields[w.name])
	}
	row("all", f.total)
	_ = table.Flush()
	return text.String()
}
