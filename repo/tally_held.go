package repo

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/halfpast/halfpast/internal/mq"
)

// Held bytes are those of timers, half messages and dead letters. While a namespace has a stored_bytes quota, each node
// notes in memory what its commits add and remove, and brings that to the tally when it measures. A node that dies
// loses up to a second of its notes, so now and then the tables are counted in full.
const (
	// A full count is followed by a rest of this many times its length: a longer one if nodes follow the changes.
	followedRest   = 500
	unfollowedRest = 10
	// quotaLag is how long after a change of quotas some node may not be following yet.
	quotaLag = 2 * time.Second
)

// heldSizes is the SQL for what a row of each table holds.
var heldSizes = map[string]string{
	"timers": `octet_length(body)`, "dead_letters": `octet_length(body)`, "transactions": `octet_length(messages)`,
}

// heldChanges is what this node's commits have done to the held bytes since it last measured.
type heldChanges struct {
	followed atomic.Bool
	lost     atomic.Bool // a measurement has failed, perhaps with some changes in hand

	mu      sync.Mutex
	changes []heldChange // one for each millisecond at most
}

type heldChange struct {
	at    time.Time // by this node's clock
	bytes int64
}

func (h *heldChanges) note(bytes int64) {
	now := time.Now()
	h.mu.Lock()
	defer h.mu.Unlock()
	last := len(h.changes) - 1
	if last >= 0 && now.Sub(h.changes[last].at) < time.Millisecond {
		h.changes[last].bytes += bytes
		return
	}
	h.changes = append(h.changes, heldChange{now, bytes})
}

// take forgets all changes, and returns the sum of those that are younger than an age. A full count has seen the rest.
func (h *heldChanges) take(age time.Duration) (bytes int64) {
	since := time.Now().Add(-age)
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, change := range h.changes {
		if change.at.After(since) {
			bytes += change.bytes
		}
	}
	h.changes = nil
	return bytes
}

func (h *heldChanges) pending() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.changes) > 0
}

// noteHeld notes, once the transaction has committed, that it added held bytes, or removed them if they are negative.
func (t *tx) noteHeld(bytes int) {
	held := &t.space.enforced.held
	if bytes != 0 && held.followed.Load() {
		t.after = append(t.after, func() { held.note(int64(bytes)) })
	}
}

// deleteHeld queues a DELETE from a table whose rows may be held bytes, and stores how many rows it took.
func (t *tx) deleteHeld(count *int64, table, where string, args ...any) {
	sql := `DELETE FROM halfpast.` + table + ` WHERE ` + where
	if heldSizes[table] == "" || !t.space.enforced.held.followed.Load() {
		t.queue(sql, args...).count(count)
		return
	}
	t.queue(`WITH gone AS (`+sql+` RETURNING `+heldSizes[table]+` AS size) SELECT count(*), coalesce(sum(size), 0) FROM gone`, args...).
		each(func(row pgx.Row) error {
			var bytes int
			err := row.Scan(count, &bytes)
			t.noteHeld(-bytes)
			return err
		})
}

// halfBytes is what a transaction holds until it takes effect or is rolled back.
func halfBytes(txn *mq.Transaction) (bytes int) {
	for _, d := range txn.Drafts {
		bytes += packedSize(d.Message)
	}
	return bytes
}

var countHeld = `
	SELECT (SELECT coalesce(sum(` + heldSizes["timers"] + `), 0) FROM halfpast.timers)
	     + (SELECT coalesce(sum(` + heldSizes["dead_letters"] + `), 0) FROM halfpast.dead_letters)
	     + (SELECT coalesce(sum(` + heldSizes["transactions"] + `), 0)
	        FROM halfpast.producers p, ` + undecidedBetween(`'epoch'`, `'infinity'`, `ALL`) + `)`

// measureHeld brings the held bytes of a locked tally up to date.
func (r Usage) measureHeld(t *tx, row *tally, quotasAt time.Time) error {
	held := &r.enforced.held
	rest := unfollowedRest * row.countTook
	if held.followed.Load() && !held.lost.Load() {
		rest = followedRest * row.countTook
	}
	began := r.Now()
	missedChanges := row.countedAt.Before(quotasAt.Add(quotaLag))
	if missedChanges || began.Sub(row.countedAt) > rest {
		t.queue(countHeld).scan(&row.heldBytes)
		if err := t.flush(); err != nil {
			return err
		}
		row.countedAt = began
		row.countTook = r.Now().Sub(began)
	}
	row.heldBytes += held.take(r.Now().Sub(row.countedAt))
	return nil
}

// StoreChanges brings this node's last changes to the tally, before it closes the namespace.
func (r Usage) StoreChanges(ctx context.Context) error {
	if !r.enforced.held.pending() {
		return nil
	}
	return r.write(ctx, func(t *tx) error {
		t.lock(quotaLockClass, tallyLock)
		row, _, err := t.lockTally()
		t.queue(`UPDATE halfpast.tally SET held_bytes = held_bytes + $1`, r.enforced.held.take(r.Now().Sub(row.countedAt)))
		return err
	})
}
