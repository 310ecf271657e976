package repo

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/halfpast/halfpast/internal/citus"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/pgschema"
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

// read runs statements that each see the latest commits.
func (r *database) read(ctx context.Context, fn func(*tx) error) error { return r.run(ctx, "", fn) }

// snapshot runs statements that all see the same commits.
func (r *database) snapshot(ctx context.Context, fn func(*tx) error) error {
	return r.run(ctx, beginSnapshot, fn)
}

const (
	beginSnapshot = `BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY`
	beginWrite    = `BEGIN ISOLATION LEVEL READ COMMITTED`
)

// write runs a durable transaction. What fn leaves queued goes in one round trip with the COMMIT.
func (r *database) write(ctx context.Context, fn func(*tx) error) error {
	return r.run(ctx, beginWrite, fn)
}

// run runs fn on the namespace's server, in the transaction that begin starts, if any. Its error says what a user is
// to make of it.
func (r *database) run(ctx context.Context, begin string, fn func(*tx) error) error {
	if err := ctx.Err(); err != nil {
		return unavailable(err)
	}
	if refusal := r.outdated.Load(); refusal != nil {
		return refusal
	}
	ctx, cancel := detach(ctx)
	defer cancel()
	place, err := r.locate(ctx)
	if err != nil {
		return err
	}
	answer := place.server.beginProof(ctx)
	if err := r.enter(ctx); err != nil {
		return unavailable(err)
	}
	defer r.leave()

	t := &tx{ctx: ctx, db: r, space: r.space, begin: begin, batch: &pgx.Batch{}, place: place, pool: place.server.pool}
	return t.run(fn, answer)
}

// beginProof returns where a call is to say that it has waited for a synchronous standby, or nil if there is none.
func (s *server) beginProof(ctx context.Context) *proof {
	if !s.synchronous.Load() {
		return nil
	}
	answer := proofOf(ctx)
	answer.set(false)
	return answer
}

// runOn reads from one pool of a server, for no namespace. It works even while the binary is outdated.
func (r *database) runOn(ctx context.Context, s *server, pool *pgxpool.Pool, fn func(*tx) error) error {
	if err := ctx.Err(); err != nil {
		return unavailable(err)
	}
	ctx, cancel := detach(ctx)
	defer cancel()
	t := &tx{ctx: ctx, db: r, space: r.space, batch: &pgx.Batch{}, place: &placement{server: s, schema: pgschema.Default}, pool: pool}
	return t.run(fn, nil)
}

// detach returns a context that only a deadline ends. A client that leaves must not cut a statement short: that would
// cost the connection, and the outcome.
func detach(ctx context.Context) (context.Context, context.CancelFunc) {
	deadline, ok := ctx.Deadline()
	if !ok {
		deadline = time.Now().Add(callTimeout)
	}
	return context.WithDeadline(context.WithoutCancel(ctx), deadline)
}

// run takes a connection, calls fn, and commits. If answer is set, a write waits for the standby and says so there.
func (t *tx) run(fn func(*tx) error, answer *proof) error {
	outcome := errCutShort
	defer func() {
		t.release() // whichever connection it has by then
		for _, fn := range t.ended {
			fn(outcome)
		}
	}()
	outcome = t.commit(fn, answer)
	return outcome
}

// errCutShort is the outcome of a transaction that has panicked.
var errCutShort error = mq.OutcomeUnknown(nil, "the server failed during a commit, which may have happened")

func (t *tx) commit(fn func(*tx) error, answer *proof) error {
	if err := t.connect(); err != nil {
		return err
	}
	if err := fn(t); err != nil {
		return t.fail(err, false)
	}
	if t.writes() {
		t.db.audit(t)
	}
	if t.writes() && answer != nil {
		t.awaitStandby()
	}
	if err := t.send(true); err != nil {
		return t.fail(err, t.writes())
	}
	if warning := takeAbandonedWait(t.conn.Conn().PgConn()); warning != nil {
		t.place.server.noteSilentStandby(warning)
		return standbyUnknown(warning)
	}
	answer.set(t.awaitsStandby)
	for _, fn := range t.after {
		fn()
	}
	return nil
}

// connect takes a connection. If the namespace's worker gives none, the namespace may have left it, or the worker may
// have failed over to another address.
func (t *tx) connect() error {
	err := t.borrow()
	if err != nil && t.place.shards != nil && !t.fencesItself && t.db.mayRelocate() && t.follow() == nil {
		err = t.borrow()
	}
	if err != nil {
		return unavailable(err)
	}
	return nil
}

func (t *tx) borrow() (err error) {
	s := t.place.server
	if s.isWorker() && t.pool == s.pool {
		s.usedAt.Store(time.Now().Unix())
		if cause := s.down.Load(); cause != nil {
			return *cause
		}
	}
	if t.writes() {
		t.loan, err = s.acquireWritable(t.ctx, t.pool)
	} else {
		t.loan, err = s.acquire(t.ctx, t.pool)
	}
	return err
}

// fail rolls back, and says what the error means to a user.
func (t *tx) fail(err error, committing bool) error {
	if t.conn == nil { // it was following its namespace, and has said why it could not
		return err
	}
	s := t.place.server
	code := sqlState(err)
	lost := t.conn.Conn().IsClosed() || strings.HasPrefix(code, "08") || strings.HasPrefix(code, "57P")
	t.rollBack()
	if lost || code == stateReadOnly { // the other connections are as dead, or as read-only
		t.pool.Reset()
	}
	switch {
	case code == "HP404":
		return ErrTopicGone
	case code == "HP409":
		return ErrConflict
	case code == "40P01" || code == "40001" || code == "23505":
		return unavailable(errors.Join(errRace, err))
	case committing && (lost || code == "") && !neverRan(err):
		return s.unanswered(err)
	case errors.Is(err, citus.ErrNoSchema) || !t.space.isDefault() && (code == "42P01" || code == "3F000"):
		return namespaceGone(err) // this node will soon hear of it
	case errors.Is(err, citus.ErrUnsupported):
		return unsupportedCitus(err)
	case code == stateReadOnly:
		return ReadOnly.refusal(err, "the database is read-only, and nothing was written; try again")
	case code == stateDiskFull:
		refusal := DiskFull.refusal(err, "the database's disk is full, and nothing was written; try again")
		s.writeFault.Store(refusal)
		return refusal
	case lost || code == "55P03" || strings.HasPrefix(code, "53") || strings.HasPrefix(code, "57") ||
		errors.Is(err, context.DeadlineExceeded):
		return unavailable(err)
	}
	return err
}

// neverRan reports whether a round trip failed before it was sent, or while its statements were being prepared.
func neverRan(err error) bool {
	_, preparing := errors.AsType[pgx.ErrPreprocessingBatch](err)
	return preparing || pgconn.SafeToRetry(err)
}

// unanswered is the error for a commit that was sent, and whose reply did not come.
func (c *condition) unanswered(err error) error {
	if c.standbyDoubt.Load() && errors.Is(err, context.DeadlineExceeded) {
		c.noteSilentStandby(err)
		return standbyUnknown(err)
	}
	return mq.OutcomeUnknown(err,
		"the database did not answer the commit, which may have happened; repeat it with the same idempotency key or id")
}

func unavailable(cause error) error {
	return mq.Unavailable(cause, "the database is not available, and nothing was written; try again")
}
