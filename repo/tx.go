package repo

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/halfpast/halfpast/internal/mq"
)

// callTimeout bounds a call whose context has no deadline, so that a dead link costs no more than this.
const callTimeout = 10 * time.Second

// The SQLSTATEs that more than one place acts on.
const (
	stateReadOnly      = "25006"
	stateDiskFull      = "53100"
	stateTempFileLimit = "53400"
)

var (
	// ErrTopicGone means that a cached topic has been deleted. Nothing was written.
	ErrTopicGone = errors.New("a topic was deleted")
	// ErrConflict means that a group's state or settings changed since they were loaded. Nothing was written.
	ErrConflict = errors.New("the group changed")
	// errRace means that the transaction lost to another and may simply be run again.
	errRace = errors.New("lost a race with another transaction")
)

// tx queues statements and sends them in as few round trips as their results allow.
type tx struct {
	ctx   context.Context
	space *space
	conn  *pgxpool.Conn
	batch *pgx.Batch
	sent  bool
	after []func() // run once committed
	notes auditNotes

	awaitsStandby bool // set by awaitStandby
}

// statement is a queued statement. Its results arrive at the next flush.
type statement struct{ *pgx.QueuedQuery }

func (t *tx) queue(sql string, args ...any) statement {
	return statement{t.batch.Queue(t.space.sql(sql), args...)}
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

func (t *tx) flush() error {
	batch := t.batch
	if batch.Len() == 0 {
		return nil
	}
	t.batch, t.sent = &pgx.Batch{}, true
	return t.conn.SendBatch(t.ctx, batch).Close()
}

// read runs statements that each see the latest commits.
func (r *database) read(ctx context.Context, fn func(*tx) error) error {
	return r.run(ctx, r.pool, "", fn)
}

// snapshot runs statements that all see the same commits.
func (r *database) snapshot(ctx context.Context, fn func(*tx) error) error {
	return r.run(ctx, r.pool, `BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY`, fn)
}

const beginWrite = `BEGIN ISOLATION LEVEL READ COMMITTED`

// write runs a durable transaction. What fn leaves queued goes in one round trip with the COMMIT.
func (r *database) write(ctx context.Context, fn func(*tx) error) error {
	return r.run(ctx, r.pool, beginWrite, fn)
}

// run runs fn on one connection, in the transaction that begin starts, if any. Its error says what a user is to make of it.
func (r *database) run(ctx context.Context, pool *pgxpool.Pool, begin string, fn func(*tx) error) error {
	if err := ctx.Err(); err != nil {
		return unavailable(err)
	}
	if refusal := r.outdated.Load(); refusal != nil && pool != r.watch {
		return refusal
	}
	var answer *proof
	if r.synchronous.Load() {
		answer = proofOf(ctx)
		answer.set(false)
	}

	// A client that leaves must not cut a statement short: that would cost the connection, and the outcome.
	deadline, ok := ctx.Deadline()
	if !ok {
		deadline = time.Now().Add(callTimeout)
	}
	ctx, cancel := context.WithDeadline(context.WithoutCancel(ctx), deadline)
	defer cancel()

	if err := r.enter(ctx); err != nil {
		return unavailable(err)
	}
	defer r.leave()
	writes := begin == beginWrite
	acquire := r.acquire
	if writes {
		acquire = r.acquireWritable
	}
	l, err := acquire(ctx, pool)
	if err != nil {
		return unavailable(err)
	}
	defer l.release()

	t := &tx{ctx: ctx, space: r.space, conn: l.conn, batch: &pgx.Batch{}}
	r.begin(t, begin)
	if err := fn(t); err != nil {
		return r.fail(t, pool, err, false)
	}
	if writes {
		r.audit(t)
	}
	if writes && answer != nil {
		t.awaitStandby()
	}
	if err := r.commit(t, begin); err != nil {
		return r.fail(t, pool, err, writes)
	}
	if warning := takeAbandonedWait(l.conn.Conn().PgConn()); warning != nil {
		r.noteSilentStandby(warning)
		return standbyUnknown(warning)
	}
	answer.set(t.awaitsStandby)
	for _, fn := range t.after {
		fn()
	}
	return nil
}

func (r *database) begin(t *tx, begin string) {
	if begin != "" {
		t.queue(begin)
	}
	if begin == beginWrite && r.pooled {
		t.queue(transactionSettings)
	}
}

// commit sends what is still queued, and ends the transaction.
func (r *database) commit(t *tx, begin string) error {
	switch {
	case begin == beginWrite && !t.sent && !r.pooled:
		// The BEGIN can go: one pipeline is one transaction, and the session has its settings.
		t.batch.QueuedQueries = t.batch.QueuedQueries[1:]
	case begin != "":
		t.queue(`COMMIT`)
	}
	return t.flush()
}

// fail rolls back, and says what the error means to a user.
func (r *database) fail(t *tx, pool *pgxpool.Pool, err error, committing bool) error {
	conn := t.conn.Conn().PgConn()
	lost := conn.IsClosed()
	if !lost && conn.TxStatus() != 'I' {
		_ = conn.Exec(t.ctx, `ROLLBACK`).Close() // if it fails, the pool drops the connection
	}
	code := sqlState(err)
	lost = lost || strings.HasPrefix(code, "08") || strings.HasPrefix(code, "57P")
	if lost || code == stateReadOnly { // the other connections are as dead, or as read-only
		pool.Reset()
	}
	switch {
	case code == "HP404":
		return ErrTopicGone
	case code == "HP409":
		return ErrConflict
	case code == "40P01" || code == "40001" || code == "23505":
		return unavailable(errors.Join(errRace, err))
	case committing && (lost || code == "") && !pgconn.SafeToRetry(err):
		return r.unanswered(err)
	case !r.isDefault() && (code == "42P01" || code == "3F000"): // its schema has been dropped, and this node will soon hear of it
		return mq.Unavailable(err, "a table of the namespace is missing, as when it is being deleted, and nothing was written")
	case code == stateReadOnly:
		return ReadOnly.refusal(err, "the database is read-only, and nothing was written; try again")
	case code == stateDiskFull:
		refusal := DiskFull.refusal(err, "the database's disk is full, and nothing was written; try again")
		r.writeFault.Store(refusal)
		return refusal
	case lost || code == "55P03" || strings.HasPrefix(code, "53") || strings.HasPrefix(code, "57") ||
		errors.Is(err, context.DeadlineExceeded):
		return unavailable(err)
	}
	return err
}

// unanswered is the error for a commit that was sent, and whose reply did not come.
func (r *database) unanswered(err error) error {
	if r.standbyDoubt.Load() && errors.Is(err, context.DeadlineExceeded) {
		r.noteSilentStandby(err)
		return standbyUnknown(err)
	}
	return mq.OutcomeUnknown(err,
		"the database did not answer the commit, which may have happened; repeat it with the same idempotency key or id")
}

func unavailable(cause error) error {
	return mq.Unavailable(cause, "the database is not available, and nothing was written; try again")
}
