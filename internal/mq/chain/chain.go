// Package chain decides when transactions that share an order key take effect.
//
// A chain is those of them that have neither taken effect nor been rolled back, in the order in which their prepares
// were stored. A rollback leaves it at once, and a commit leaves it only from the front. The package has no clock and
// does no I/O: the caller locks a chain, reads its front, calls Step, and stores all of the outcome in one commit.
package chain

import (
	"cmp"
	"slices"
	"time"
)

// HurriedCheck is how long after its prepare a transaction is first checked if a commit waits for it. Sooner could roll
// back a healthy local transaction that has not begun.
const HurriedCheck = 5 * time.Second

// Link is one transaction of a chain.
type Link struct {
	Place     int64 // above that of every link before it, and above zero
	ID        string
	Bytes     int  // what it takes to load its half messages
	Committed bool // by an earlier step; if not, it is undecided
	Hurried   bool // an earlier step has moved its first check up
}

// Chain is as much of a chain as one step needs.
type Chain struct {
	// Front is the first links: as many as Budget.Window says, or all if there are fewer.
	Front []Link
	// LastCommit is that of the last step's Outcome.
	LastCommit int64
}

// Decision is a new commit or rollback of an undecided link, which may be anywhere in the chain.
type Decision struct {
	Place  int64
	Commit bool
}

// Budget bounds the waiting commits that steps release. Steps that are stored together share one. A commit that is
// among a step's own decisions costs nothing, as the caller has loaded it already.
type Budget struct {
	Links int
	Bytes int // the link that passes it is the last
}

// Window returns how many links a step with some decisions must be shown. It is one more than can leave the chain, so
// the step always learns which link is first afterwards.
func (b *Budget) Window(decisions int) int { return b.Links + decisions + 1 }

// spend takes a link out of the budget, and reports whether any was left for it.
func (b *Budget) spend(link Link) bool {
	if b.Links <= 0 || b.Bytes <= 0 {
		return false
	}
	b.Links--
	b.Bytes -= link.Bytes
	return true
}

// Outcome is what a step does. Besides, each of its rollbacks leaves the chain, and each of its commits that is not
// released waits for First.
type Outcome struct {
	// Released is the commits that take effect and leave the chain, in order.
	Released []Link
	// Hurry is the undecided links whose first checks move up, because a commit waits behind them.
	Hurry []Link
	// First is the id of the link that is now first, if any is left.
	First string
	// LastCommit is the highest place of a commit that waits, or zero if none does.
	LastCommit int64
	// Unfinished says that the budget ran out before the commits at the front did. Another step must follow, and no
	// timer of their topics may fire until one has finished.
	Unfinished bool
}

// Step takes in new decisions, if any, and releases the commits that have nothing undecided before them.
func (c Chain) Step(decisions []Decision, budget *Budget) Outcome {
	out := Outcome{LastCommit: c.LastCommit}
	commits := make(map[int64]bool, len(decisions)) // false for a rollback
	for _, d := range decisions {
		commits[d.Place] = d.Commit
		if d.Commit {
			out.LastCommit = max(out.LastCommit, d.Place)
		}
	}
	rest := slices.DeleteFunc(slices.Clone(c.Front), func(link Link) bool {
		commit, decided := commits[link.Place]
		return decided && !commit
	})

	for len(rest) > 0 && (commits[rest[0].Place] || rest[0].Committed && budget.spend(rest[0])) {
		out.Released = append(out.Released, rest[0])
		rest = rest[1:]
	}
	if len(rest) == 0 {
		out.LastCommit = 0
		return out
	}

	out.First = rest[0].ID
	out.Unfinished = rest[0].Committed
	if out.LastCommit < rest[0].Place {
		out.LastCommit = 0
	}
	for _, link := range rest {
		undecided := !link.Committed && !commits[link.Place]
		if undecided && !link.Hurried && link.Place < out.LastCommit {
			out.Hurry = append(out.Hurry, link)
		}
	}
	return out
}

// Releases reports whether the link at a place is among those released.
func (o *Outcome) Releases(place int64) bool {
	_, found := slices.BinarySearchFunc(o.Released, place, func(link Link, place int64) int { return cmp.Compare(link.Place, place) })
	return found
}
