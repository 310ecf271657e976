package chain_test

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/halfpast/halfpast/internal/mq/chain"
)

type state int

const (
	undecided state = iota
	waiting
	inEffect
	rolledBack
)

// world stores what steps return, as repo does, beside the plain truth about every transaction.
type world struct {
	t   *testing.T
	rng *rand.Rand

	links      []chain.Link
	lastCommit int64
	unfinished bool

	states  []state // of the transaction at place i + 1
	hurried []bool
}

func (w *world) prepare() {
	w.states = append(w.states, undecided)
	w.hurried = append(w.hurried, false)
	place := len(w.states)
	w.links = append(w.links, chain.Link{Place: int64(place), ID: strconv.Itoa(place), Bytes: 1 + w.rng.IntN(10)})
}

// decide picks outcomes for up to n undecided transactions, from anywhere in the chain.
func (w *world) decide(n int) (decisions []chain.Decision) {
	for _, i := range w.rng.Perm(len(w.states)) {
		if w.states[i] == undecided && len(decisions) < n {
			decisions = append(decisions, chain.Decision{Place: int64(i + 1), Commit: w.rng.IntN(4) > 0})
		}
	}
	return decisions
}

// step runs a step. One that crashes stores nothing.
func (w *world) step(decisions []chain.Decision, budget chain.Budget, crash bool) {
	window := min(budget.Window(len(decisions)), len(w.links))
	left := budget
	out := chain.Chain{Front: w.links[:window], LastCommit: w.lastCommit}.Step(decisions, &left)
	if crash {
		return
	}
	for _, d := range decisions {
		w.states[d.Place-1] = map[bool]state{true: waiting, false: rolledBack}[d.Commit]
	}
	w.release(out, budget)
	for _, link := range out.Hurry {
		i := link.Place - 1
		if w.hurried[i] || w.states[i] != undecided || !slices.Contains(w.states[i:], waiting) {
			w.t.Fatalf("%s is hurried for no reason: %v", link.ID, w.states)
		}
		w.hurried[i] = true
	}

	w.links = slices.DeleteFunc(w.links, func(link chain.Link) bool { return w.states[link.Place-1] >= inEffect })
	for i := range w.links {
		w.links[i].Committed = w.states[w.links[i].Place-1] == waiting
		w.links[i].Hurried = w.hurried[w.links[i].Place-1]
	}
	w.lastCommit = out.LastCommit
	w.unfinished = out.Unfinished
	w.checkFront(out, left)
}

func (w *world) release(out chain.Outcome, budget chain.Budget) {
	for _, link := range out.Released {
		i := link.Place - 1
		if w.states[i] != waiting || slices.ContainsFunc(w.states[:i], func(s state) bool { return s < inEffect }) {
			w.t.Fatalf("%s takes effect out of turn: %v", link.ID, w.states)
		}
		if !out.Releases(link.Place) {
			w.t.Fatalf("%s is released, and Releases denies it", link.ID)
		}
		w.states[i] = inEffect
		if !link.Committed {
			continue
		}
		if budget.Links <= 0 || budget.Bytes <= 0 {
			w.t.Fatalf("%s is past the budget", link.ID)
		}
		budget.Links--
		budget.Bytes -= link.Bytes
	}
}

// checkFront checks that nothing waits without a cause that somebody will remove.
func (w *world) checkFront(out chain.Outcome, left chain.Budget) {
	var first chain.Link
	if len(w.links) > 0 {
		first = w.links[0]
	}
	waits := slices.Contains(w.states, waiting)
	switch {
	case out.First != first.ID:
		w.t.Fatalf("the first is %q, and not %q", first.ID, out.First)
	case out.Unfinished != first.Committed:
		w.t.Fatalf("unfinished is %t: %v", out.Unfinished, w.states)
	case out.Unfinished && left.Links > 0 && left.Bytes > 0:
		w.t.Fatalf("it stopped with %+v left", left)
	case waits != (out.LastCommit != 0):
		w.t.Fatalf("the last commit is %d: %v", out.LastCommit, w.states)
	case waits && !first.Committed && !first.Hurried:
		w.t.Fatalf("a commit waits for %s, which is not hurried", first.ID)
	}
}

func TestAnyOrderOfDecisionsTakesEffectInTheOrderOfPrepares(t *testing.T) {
	t.Parallel()
	var unfinished int
	for seed := range uint64(300) {
		w := &world{t: t, rng: rand.New(rand.NewPCG(seed, 0))}
		for range 60 {
			for range w.rng.IntN(4) {
				w.prepare()
			}
			w.step(w.decide(w.rng.IntN(4)), chain.Budget{Links: w.rng.IntN(5), Bytes: w.rng.IntN(30)}, w.rng.IntN(5) == 0)
			if w.unfinished {
				unfinished++
			}
		}

		w.step(w.decide(len(w.states)), chain.Budget{}, false)
		for range len(w.states) {
			if w.unfinished {
				w.step(nil, chain.Budget{Links: 3, Bytes: 1}, false)
			}
		}
		if len(w.links) > 0 {
			t.Fatalf("seed %d: all are decided, and the chain is stuck: %v", seed, w.states)
		}
	}
	if unfinished == 0 {
		t.Error("no step ran out of budget")
	}
}
