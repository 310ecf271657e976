package repo

import (
	"sync"
	"time"
)

// outboxFloor lets a look at the outbox skip the dead rows of what has been moved, which another client's snapshot may
// be keeping. A lower seq may commit late, so a moved seq becomes the floor only when every transaction that was open
// at the move has ended.
type outboxFloor struct {
	mu  sync.Mutex
	era time.Time // the start time of the PostgreSQL for which the rest holds
	seq int64     // no row is, or will be, at or below it

	moved    int64 // waits to become the floor
	movedXID int64 // of the transaction that moved it; 0 if none waits
}

// floorHolds is true unless the sequence may have been set back, by a failover or by hand, since a floor ($1) was
// set in an era ($2).
const floorHolds = `($2 = pg_postmaster_start_time() AND $1::bigint <= (SELECT last_value FROM halfpast.outbox_seq_seq))`

// currentFloor is the floor if it holds, and otherwise below every row.
const currentFloor = `(SELECT CASE WHEN ` + floorHolds + ` AND $1 > 0 THEN $1 ELSE -9223372036854775807 END)`

// arguments returns those of a query that uses floorHolds, with the query's own after them.
func (f *outboxFloor) arguments(own ...any) []any {
	f.mu.Lock()
	defer f.mu.Unlock()
	return append([]any{f.seq, f.era}, own...)
}

// noteMove takes in a move that has committed.
func (f *outboxFloor) noteMove(seq, xid int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.movedXID == 0 {
		f.moved = seq
		f.movedXID = xid
	}
}

// outboxLook is what one look at the outbox saw.
type outboxLook struct {
	floorHolds bool
	era        time.Time
	oldestXID  int64  // of the transactions that were open
	first      *int64 // the lowest seq that it saw, if any
}

// update raises the floor if it can, or takes it away if it has proved wrong.
func (f *outboxFloor) update(look outboxLook) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case !look.floorHolds || look.first != nil && *look.first <= f.seq:
		f.era = look.era
		f.seq = 0
		f.movedXID = 0
	case f.movedXID != 0 && look.oldestXID > f.movedXID:
		f.seq = f.moved
		f.movedXID = 0
		if look.first != nil {
			f.seq = min(f.seq, *look.first-1)
		}
	}
}
