//go:build unix

package faults

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/halfpast/halfpast/e2e/faults/history"
)

var (
	soak = flag.Duration("soak", 0, "run TestSoak for this long")
	seed = flag.Uint64("seed", 0, "seed of the faults and the traffic (default: 1 in TestFaults, random in TestSoak)")
)

const (
	// maxExplained is how many anomalies of each kind are shown with their history.
	maxExplained = 3
	// soakFaultsPerMinute is the least that makes a soak worth its name.
	soakFaultsPerMinute = 10
	// soakDecks is how often a round of the soak injects each kind of fault.
	soakDecks = 2
)

func TestFaults(t *testing.T) {
	t.Parallel()
	var total figures
	total.check(t, startSystem(t, max(*seed, 1)).runRound((*round).injectAll))
	t.Log(&total)
	total.wantCoverage(t)
}

// TestSoak keeps the same processes and data throughout. It checks and drops the history
// after each round, which bounds its memory and stops it at the first anomaly.
func TestSoak(t *testing.T) {
	if *soak == 0 {
		t.Skip("runs only with -soak, such as -soak 21m -timeout 30m")
	}
	if *seed == 0 {
		*seed = rand.Uint64()
	}
	s, began := startSystem(t, *seed), time.Now()
	var total figures
	defer func() {
		t.Logf("seed %d, %d rounds in %v\n%v", *seed, s.rounds, time.Since(began).Round(time.Second), &total)
	}()
	for time.Since(began) < *soak && !t.Failed() {
		total.check(t, s.runRound(func(r *round) {
			for i := 0; i < soakDecks && time.Since(began) < *soak; i++ {
				r.injectAll()
			}
		}))
		t.Logf("after %v: %d faults, %d messages, %d anomalies", time.Since(began).Round(time.Second), total.faults, total.messages, total.anomalies)
	}
	total.wantCoverage(t)
	if least := int(soak.Minutes() * soakFaultsPerMinute); total.faults < least {
		t.Errorf("injected %d faults, want at least %d", total.faults, least)
	}
}

type tally struct {
	kind    history.Kind
	outcome history.Outcome
}

// figures sums up rounds.
type figures struct {
	faults, messages, deliveries, anomalies int

	faultsByKind map[string]int
	ops          map[tally]int
}

// check runs the checker on a round, and counts it in.
func (f *figures) check(t testing.TB, h history.History) {
	t.Helper()
	anomalies := history.Check(h)
	byFlaw := map[history.Flaw]int{}
	for _, a := range anomalies {
		if byFlaw[a.Flaw]++; byFlaw[a.Flaw] <= maxExplained {
			t.Error(h.Explain(a))
		}
	}
	if len(anomalies) > 0 {
		t.Errorf("all anomalies of the round: %v", byFlaw)
	}
	f.anomalies += len(anomalies)
	if f.ops == nil {
		f.faultsByKind, f.ops = map[string]int{}, map[tally]int{}
	}
	for _, op := range h.Ops {
		switch op.Kind {
		case history.Fault:
			f.faults++
			f.faultsByKind[op.Client]++
		case history.Audit:
			f.messages += len(op.Messages)
		case history.Inquire:
		case history.Receive:
			f.deliveries += len(op.Messages)
			fallthrough
		default:
			f.ops[tally{op.Kind, op.Outcome}]++
		}
	}
}

var traffic = []history.Kind{
	history.Publish, history.Cancel, history.Prepare, history.Commit, history.Rollback,
	history.Read, history.Receive, history.Ack, history.Advance, history.Return,
}

// wantCoverage fails a run that found nothing because nothing happened in it.
func (f *figures) wantCoverage(t testing.TB) {
	t.Helper()
	byOutcome := map[history.Outcome]int{}
	for _, kind := range traffic {
		// Consumers hand back only fresh messages, and a busy machine may leave them few.
		if kind != history.Return && f.ops[tally{kind, history.OK}] == 0 {
			t.Errorf("no %s succeeded", kind)
		}
		byOutcome[history.Failed] += f.ops[tally{kind, history.Failed}]
		byOutcome[history.Unknown] += f.ops[tally{kind, history.Unknown}]
	}
	for outcome, count := range byOutcome {
		if count == 0 {
			t.Errorf("no operation ended as %s, so the faults had no effect", outcome)
		}
	}
	if f.ops[tally{history.Answer, history.Unknown}] == 0 {
		t.Error("no check was answered")
	}
}

func (f *figures) String() string {
	lines := []string{"", "Fault\tCount"}
	for _, name := range slices.Sorted(maps.Keys(f.faultsByKind)) {
		lines = append(lines, fmt.Sprintf("%s\t%d", name, f.faultsByKind[name]))
	}
	lines = append(lines, fmt.Sprintf("all\t%d", f.faults), "", "Operation\tok\tfailed\tunknown")
	var allOK, allFailed, allUnknown int
	for _, kind := range traffic {
		ok, failed, unknown := f.ops[tally{kind, history.OK}], f.ops[tally{kind, history.Failed}], f.ops[tally{kind, history.Unknown}]
		allOK, allFailed, allUnknown = allOK+ok, allFailed+failed, allUnknown+unknown
		lines = append(lines, fmt.Sprintf("%s\t%d\t%d\t%d", kind, ok, failed, unknown))
	}
	lines = append(lines, fmt.Sprintf("all\t%d\t%d\t%d", allOK, allFailed, allUnknown), "",
		fmt.Sprintf("Checks answered\t%d", f.ops[tally{history.Answer, history.Unknown}]),
		fmt.Sprintf("Checks hung or failed\t%d", f.ops[tally{history.Answer, history.Failed}]),
		fmt.Sprintf("Messages in the log\t%d", f.messages),
		fmt.Sprintf("Deliveries to groups\t%d", f.deliveries),
		fmt.Sprintf("Anomalies\t%d", f.anomalies))
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	_, _ = table.Write([]byte(strings.Join(lines, "\n"))) // a Builder takes everything
	_ = table.Flush()
	return text.String()
}
