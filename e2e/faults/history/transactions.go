package history

import (
	"maps"
	"slices"
	"time"

	"github.com/halfpast/halfpast/internal/api"
)

// transaction is what was asked of a transaction, and what replies showed.
type transaction struct {
	commitAsked, rollbackAsked time.Time // first; never if nobody asked
	decided                    time.Time // when a reply first showed an outcome
	lastOpen                   time.Time // the start of the last request that found it undecided
	prepared                   bool
	committed, rolledBack      bool
}

func (t *transaction) note(op *Op) {
	asks := func(kind Kind, state api.TransactionState) bool {
		return op.Kind == kind && op.Outcome != Failed || op.Kind == Answer && op.State == state
	}
	if asks(Commit, api.TransactionStateCommitted) {
		t.commitAsked = earlier(t.commitAsked, op.Start)
	}
	if asks(Rollback, api.TransactionStateRolledBack) {
		t.rollbackAsked = earlier(t.rollbackAsked, op.Start)
	}
	t.prepared = t.prepared || op.Kind == Prepare && op.Outcome == OK
	if op.Kind == Answer {
		return
	}
	switch op.State {
	case api.TransactionStateCommitted:
		t.committed, t.decided = true, earlier(t.decided, op.End)
	case api.TransactionStateRolledBack:
		t.rolledBack, t.decided = true, earlier(t.decided, op.End)
	case api.TransactionStatePrepared, api.TransactionStateUnresolved:
		t.lastOpen = later(t.lastOpen, op.Start)
	}
}

func (c *checker) checkTransactions() {
	for _, op := range c.ops {
		if id := op.Transaction; id != "" {
			if c.transactions[id] == nil {
				c.transactions[id] = &transaction{commitAsked: never, rollbackAsked: never, decided: never}
			}
			c.transactions[id].note(op)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(c.transactions)) {
		switch t, about := c.transactions[id], []string{id}; {
		case t.committed && t.rolledBack:
			c.report(TwoOutcomes, about, "it was both committed and rolled back")
		case t.lastOpen.After(t.decided):
			c.report(TwoOutcomes, about, "it was undecided again after its decision")
		case t.committed && t.commitAsked.After(t.decided):
			c.report(Unasked, about, "it was committed")
		case t.rolledBack && t.rollbackAsked.After(t.decided):
			c.report(Unasked, about, "it was rolled back")
		case t.prepared && !t.committed && !t.rolledBack:
			c.report(Unsettled, about, "the transaction was prepared and has no outcome")
		}
	}
}

// checkIsolation checks that nobody saw a half message before a commit was asked for, or despite a rollback.
func (c *checker) checkIsolation(s *story) {
	t := c.transactions[s.transaction()]
	switch {
	case t == nil || len(s.placed) == 0:
	case t.rolledBack:
		c.report(RolledBackRead, s.about(), "it is at %v", *s.placed[0].Place)
	case firstEnd(s.placed).Before(t.commitAsked):
		c.report(HalfRead, s.about(), "it was at %v before anybody asked to commit it", *s.placed[0].Place)
	}
}
