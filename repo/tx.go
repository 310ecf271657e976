package repo

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// tx queues statements and sends them in as few round trips as their results allow.
type tx struct {
	ctx   context.Context
	db    *database
	space *space
	begin string // starts its transaction; with none, each flush is a transaction of its own
	batch *pgx.Batch
	sent  bool
	after []func()      // run once committed
	ended []func(error) // run after those, with the outcome, whatever it is
	notes auditNotes

	// Where it runs. These change if it finds that its namespace has moved.
	place *placement
	pool  *pgxpool.Pool
	loan

	queueLocks *jointLocks // set from joinQueueLocks until the next flush

	awaitsStandby bool // set by awaitStandby
	fencesItself  bool // it is of several namespaces, so it queues the fence of each, and follows none
}

// statement is a queued statement. Its results arrive at the next flush.
type statement struct{ *pgx.QueuedQuery }

func (t *tx) queue(sql string, args ...any) statement {
	return statement{t.batch.Queue(t.place.sql(sql), args...)}
}

// each calls scan on every row.
func (s statement) each(scan func(pgx.Row) error) {
	s.Query(func(rows pgx.Rows) error {
		for rows.Next() {
			if err := scan(rows); err != nil {
				return err
			}
		}
		return rows.Err()
	})
}

// scan reads the row, if there is one, and leaves dest alone if not.
func (s statement) scan(dest ...any) { s.each(func(row pgx.Row) error { return row.Scan(dest...) }) }

// count stores how many rows the statement changed.
func (s statement) count(n *int64) {
	s.Exec(func(tag pgconn.CommandTag) error {
		*n = tag.RowsAffected()
		return nil
	})
}

// collect appends every row to a slice, scanning into the places that fields gives.
func collect[T any](s statement, into *[]T, fields func(*T) []any) {
	s.each(func(row pgx.Row) error {
		var item T
		err := row.Scan(fields(&item)...)
		*into = append(*into, item)
		return err
	})
}

// flush sends what is queued, and takes in its results.
func (t *tx) flush() error { return t.send(false) }

// send is flush. The last one also ends the transaction.
func (t *tx) send(last bool) error {
	open := t.sent && t.begin != ""
	if open && last {
		t.queue(`COMMIT`)
	}
	queued := t.batch
	t.batch = &pgx.Batch{}
	t.queueLocks = nil
	switch {
	case queued.Len() == 0 && (open || last || t.begin == ""):
		return nil
	case open:
		return t.conn.SendBatch(t.ctx, queued).Close()
	}
	t.sent = true
	return t.sendFirst(queued.QueuedQueries, last)
}

// A transaction that the fence turns away follows its namespace at most maxMoves times. After the first, it pauses, in
// case the servers have yet to agree on where that is.
const (
	maxMoves  = 5
	movePause = 20 * time.Millisecond
)

// sendFirst starts a transaction with some statements. If the fence turns it away, none of them has run, so they are
// sent again to where the namespace now is, and the caller never knows.
func (t *tx) sendFirst(statements []*pgx.QueuedQuery, last bool) error {
	for moves := 0; ; moves++ {
		passed := false
		err := t.conn.SendBatch(t.ctx, t.opening(statements, last, &passed)).Close()
		if passed || !saysMoved(err) {
			return err
		}
		t.rollBack()
		t.release()
		t.loan = loan{}
		if moves == maxMoves {
			return unavailable(err)
		}
		time.Sleep(time.Duration(moves) * movePause)
		if err := t.follow(); err != nil {
			return err
		}
		if err := t.connect(); err != nil {
			return err
		}
		for i, s := range statements { // pgx has tied each to its description on the other connection
			statements[i] = &pgx.QueuedQuery{SQL: s.SQL, Arguments: s.Arguments, Fn: s.Fn}
		}
	}
}

// opening returns the first round trip of a transaction, which may also be its last.
func (t *tx) opening(statements []*pgx.QueuedQuery, last bool, passed *bool) *pgx.Batch {
	needsSettings := t.writes() && t.place.server.pooled
	// One pipeline is one transaction, so a write that fits one needs no BEGIN if the session has its settings.
	explicit := t.begin != "" && (!last || !t.writes() || needsSettings)
	if explicit {
		t.queue(t.begin)
	}
	if needsSettings {
		t.queue(transactionSettings)
	}
	*passed = t.fencesItself
	if !t.fencesItself {
		t.fence(t.place, passed)
	}
	batch := t.batch
	t.batch = &pgx.Batch{}
	if batch.Len() == 0 {
		batch.QueuedQueries = statements
		return batch
	}
	batch.QueuedQueries = append(batch.QueuedQueries, statements...)
	if explicit && last {
		batch.Queue(`COMMIT`)
	}
	return batch
}

func (t *tx) writes() bool { return t.begin == beginWrite }

func (t *tx) rollBack() {
	conn := t.conn.Conn().PgConn()
	if !conn.IsClosed() && conn.TxStatus() != 'I' {
		_ = conn.Exec(t.ctx, `ROLLBACK`).Close() // if it fails, the pool drops the connection
	}
}
