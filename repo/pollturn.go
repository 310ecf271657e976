package repo

import "time"

// pollPatience is how long a poll waits for its turn. Past it, it runs beside the one that is slow.
const pollPatience = 3 * time.Millisecond

// pollTurn makes a namespace's periodic reads run one after another when they wake at the same instant. They then
// share one connection, whose plans and caches are warm, and an idle node needs no more than that one.
type pollTurn chan struct{}

func newPollTurn() pollTurn { return make(pollTurn, 1) }

// take returns when the caller may poll. The caller then calls done.
func (p pollTurn) take() (done func()) {
	release := func() { <-p }
	select {
	case p <- struct{}{}:
		return release
	default:
	}
	select {
	case p <- struct{}{}:
		return release
	case <-time.After(pollPatience):
		return func() {}
	}
}
