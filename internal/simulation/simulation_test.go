package simulation

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/halfpast/halfpast/internal/pgtest"
)

var (
	wantedFaults = flag.Int("faults", 6000, "run seeds until this many faults have been injected")
	onlySeed     = flag.Uint64("seed", 0, "run this seed alone, and tell its story")
)

// maxFailures ends a simulation that fails often.
const maxFailures = 5

func TestMain(m *testing.M) { pgtest.Main(m) }

// play runs a world to its end, and returns the promise that was broken, if any.
func play(w *world) (broken violation) {
	defer func() {
		switch p := recover().(type) {
		case nil:
		case violation:
			broken = p
		default:
			panic(fmt.Sprintf("%v, in a run of %+v", p, w.config))
		}
	}()
	w.run()
	return ""
}

func (c counts) faults() (total int) {
	for name, n := range c {
		if strings.HasPrefix(name, "fault: ") {
			total += n
		}
	}
	return total
}

func TestSimulation(t *testing.T) {
	t.Parallel()
	if *onlySeed != 0 {
		w := newWorld(*onlySeed)
		w.narrate = t.Logf
		if broken := play(w); broken != "" {
			t.Fatalf("%s\n%+v", broken, w.config)
		}
		return
	}
	total := counts{}
	var failures int
	for seed := uint64(1); total.faults() < *wantedFaults && failures < maxFailures; seed++ {
		w := newWorld(seed)
		if broken := play(w); broken != "" {
			failures++
			t.Errorf("-seed %d: %s\n%+v", seed, broken, w.config)
		}
		total["runs"]++
		for name, n := range w.counts {
			total[name] += n
		}
	}
	t.Logf("%9d faults", total.faults())
	for _, name := range slices.Sorted(maps.Keys(total)) {
		t.Logf("%9d %s", total[name], name)
	}
	// A simulation that never gets somewhere proves nothing about it.
	for _, name := range []string{
		"conflicts", "locks", "lingers", "reads of a log that had moved", "streams replaced", "dead letters",
		"redriven deliveries", "seeks", "messages expired", "messages past their ttl", "commits at max_in_flight", "commits at the rate",
		"probes", "429s", "rides", "rides at the wrong offset", "fault: failover that loses commits",
	} {
		if total[name] == 0 && !t.Failed() {
			t.Errorf("there were no %s", name)
		}
	}
}

func TestASeedAlwaysTellsTheSameStory(t *testing.T) {
	t.Parallel()
	for seed := range uint64(12) {
		first, second := newWorld(seed), newWorld(seed)
		play(first)
		play(second)
		if first.story.Sum64() != second.story.Sum64() || !maps.Equal(first.counts, second.counts) {
			t.Errorf("seed %d ran in two ways", seed)
		}
	}
}
