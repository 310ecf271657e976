//go:build unix

package faults

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/halfpast/halfpast/e2e/faults/history"
)

var (
	soakFaults  = flag.Int("faults", 0, "run TestSoak for at least this many faults")
	soakSystems = flag.Int("systems", 2, "how many systems share the faults of TestSoak, side by side")
	seed        = flag.Uint64("seed", 0, "seed of the faults and the traffic (default: 1 in TestFaults, random in TestSoak)")
	replay      = flag.String("history", "", "a saved history for TestSavedHistory to check again")
)

const (
	// maxExplained is how many anomalies of each kind are shown with their history.
	maxExplained = 3
	// soakDecks is how often a round of the soak injects each kind of fault.
	soakDecks = 2
)

func TestFaults(t *testing.T) {
	t.Parallel()
	pooled := hasPgBouncer() || os.Getenv("CI") != ""
	if !pooled {
		t.Log("pgbouncer is not installed, so every node connects directly")
	}
	total := newFigures()
	total.add(t, startSystem(t, max(*seed, 1), pooled).runRound(1))
	t.Log(total)
}

func hasPgBouncer() bool {
	return slices.ContainsFunc([]string{"pgbouncer", "/usr/sbin/pgbouncer"}, func(name string) bool {
		_, err := exec.LookPath(name)
		return err == nil
	})
}

// TestSoak keeps each system's processes and data throughout. It checks and drops the histories
// after each round, which bounds its memory and stops it at the first anomaly.
func TestSoak(t *testing.T) {
	if *soakFaults == 0 {
		t.Skip("runs only with -faults, such as -faults 1000 -timeout 60m")
	}
	if *seed == 0 {
		*seed = rand.Uint64()
	}
	began, total := time.Now(), newFigures()
	var planned atomic.Int64
	anotherRound := func() bool {
		inARound := int64(soakDecks * faultsInADeck())
		return !t.Failed() && planned.Add(inARound)-inARound < int64(*soakFaults)
	}
	t.Run("systems", func(t *testing.T) {
		for i := range *soakSystems {
			t.Run(fmt.Sprint(i), func(t *testing.T) {
				t.Parallel()
				s := startSystem(t, *seed+uint64(i), true)
				for anotherRound() {
					total.add(t, s.runRound(soakDecks))
					t.Logf("after %v: %s", time.Since(began).Round(time.Second), total.progress())
				}
			})
		}
	})
	t.Logf("seed %d, %v\n%v", *seed, time.Since(began).Round(time.Second), total)
	if total.faultCount() < *soakFaults {
		t.Errorf("injected %d faults, want at least %d", total.faultCount(), *soakFaults)
	}
	if total.events[standbyServed] == 0 {
		t.Errorf("there was no %s", standbyServed)
	}
}

func TestSavedHistory(t *testing.T) {
	if *replay == "" {
		t.Skip("runs only with -history")
	}
	data, err := os.ReadFile(*replay)
	must(t, err)
	var h history.History
	must(t, json.Unmarshal(data, &h))
	check(t, *replay, h)
}

// check runs the checker on a history, explains what it finds, and returns how many anomalies there are.
func check(t testing.TB, name string, h history.History) int {
	t.Helper()
	anomalies := history.Check(h)
	byFlaw := map[history.Flaw]int{}
	for _, a := range anomalies {
		byFlaw[a.Flaw]++
		if byFlaw[a.Flaw] <= maxExplained {
			t.Errorf("%s: %s", name, h.Explain(a))
		}
	}
	if len(anomalies) > 0 {
		t.Errorf("%s: all anomalies: %v", name, byFlaw)
	}
	return len(anomalies)
}

// save keeps a history past the end of the test, since no seed brings the same one back.
func save(t testing.TB, name string, h history.History) {
	t.Helper()
	file, err := os.CreateTemp("", "halfpast-"+name+"-*.json")
	must(t, err)
	must(t, errors.Join(json.NewEncoder(file).Encode(h), file.Close()))
	t.Logf("to check %s again: go test ./e2e/faults -run TestSavedHistory -history %s", name, file.Name())
}
