// Package system puts Halfpast and each of its peers behind one interface.
package system

import (
	"time"

	"github.com/halfpast/halfpast/bench/internal/rig"
)

const (
	// receiveMax is how many messages a consumer asks for, and settles, at once.
	receiveMax = 100
	// prefetch is the window of a consumer to which messages are pushed: one batch in hand and one on its way.
	prefetch = 2 * receiveMax
	// pollInterval is the pause of a polling consumer that has found nothing.
	pollInterval = 10 * time.Millisecond
)

// System is one empty, durable queue, whose consumers share its messages.
type System interface {
	// Publisher connects one client, for as long as t lasts.
	Publisher(t *rig.Turn) Publish
	// Consume runs consumers that pass each body to the sink and then settle it, until t is stopped.
	Consume(t *rig.Turn, consumers int, sink Sink)
	// Unsettled is how many messages the system says are left.
	Unsettled(t *rig.Turn) int
}

// Publish returns once the bodies are durable. Unless due is zero, they are to be delivered then.
type Publish func(bodies [][]byte, due time.Time)

// Sink takes a body, which is valid only during the call.
type Sink func(body []byte)

// Analyser is a peer whose query plans depend on PostgreSQL's statistics.
type Analyser interface {
	// Analyse refreshes them, as autovacuum would soon do.
	Analyse(t *rig.Turn)
}
