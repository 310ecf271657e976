package repo

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/halfpast/halfpast/internal/mq"
)

// Standby keeps an answer from vouching for a commit that a synchronous standby lacks.
//
// PostgreSQL hides a commit until the standby has it. But if the wait is cancelled, or the primary restarts, the commit
// is shown regardless. A request that repeats it then finds nothing to do, writes nothing, waits for nothing, and would
// answer "done" for what a failover will undo.
//
// The standby gets the WAL in order, so once it has one commit it has every earlier one. An answer is therefore safe
// if the request's last call to the database was a commit that waited. If it was not, Confirm makes such a commit.
type Standby struct{ *database }

// proof says whether a request's last call to the database was a commit that waited for the standby.
type proof struct{ held atomic.Bool }

type proofKey struct{}

func withProof(ctx context.Context) (context.Context, *proof) {
	p := new(proof)
	return context.WithValue(ctx, proofKey{}, p), p
}

// proofOf returns nil if nobody will answer for what is done with ctx, as with background work.
func proofOf(ctx context.Context) *proof {
	p, _ := ctx.Value(proofKey{}).(*proof)
	return p
}

func (p *proof) set(held bool) {
	if p != nil {
		p.held.Store(held)
	}
}

// handTo gives the proof of a shared transaction to one of the requests that shared it.
func (p *proof) handTo(ctx context.Context) { proofOf(ctx).set(p.held.Load()) }

// SkipConfirmation spares a request the commit that Confirm would make. Call it after the request's last call to the
// database, if a change has been committed for it under some other context, or if its answer vouches for no write.
func SkipConfirmation(ctx context.Context) { proofOf(ctx).set(true) }

// Synchronous reports whether commits wait for a standby, as of the last heartbeat.
func (r Standby) Synchronous() bool { return r.server().synchronous.Load() }

// Track returns the context for a request that will be confirmed. It lets the request's own commit serve as the proof.
func (r Standby) Track(ctx context.Context) context.Context {
	ctx, _ = withProof(ctx)
	return ctx
}

// Confirm returns once the standby has every commit that the request may have seen.
func (r Standby) Confirm(ctx context.Context) error {
	if p := proofOf(ctx); p != nil && p.held.Load() {
		return nil
	}
	if err := r.confirmations.do(ctx, struct{}{}, 0); err != nil {
		return standbyUnknown(causeOf(err))
	}
	return nil
}

// causeOf leaves out what an error says to a user, which is about the confirmation and not about the request.
func causeOf(err error) error {
	if e, ok := errors.AsType[*mq.Error](err); ok && e.Cause != nil {
		return e.Cause
	}
	return err
}

func (r *database) flushConfirmations(ctx context.Context, _ []struct{}) error {
	return r.write(ctx, func(t *tx) error {
		t.awaitStandby()
		return nil
	})
}

// awaitStandby makes the commit wait for a synchronous standby even if the transaction changes nothing.
func (t *tx) awaitStandby() {
	if t.awaitsStandby {
		return
	}
	t.awaitsStandby = true
	t.queue(`SELECT halfpast.expect(count(*) = 1, 'P0002')
		FROM (SELECT FROM halfpast.standby_marks WHERE slot = pg_backend_pid() % 1024 FOR KEY SHARE) mark`)
}

const abandonedWaitKey = "abandoned wait"

// noteAbandonedWait keeps the warning that a commit has stopped waiting for the standby. The warning has no code of its
// own and its text is translated, so it is known by the function that raises it.
func noteAbandonedWait(conn *pgconn.PgConn, notice *pgconn.Notice) {
	if notice.Routine == "SyncRepWaitForLSN" {
		conn.CustomData()[abandonedWaitKey] = (*pgconn.PgError)(notice)
	}
}

// takeAbandonedWait returns that warning if it has come since the last call.
func takeAbandonedWait(conn *pgconn.PgConn) error {
	warning, ok := conn.CustomData()[abandonedWaitKey].(error)
	if !ok {
		return nil
	}
	delete(conn.CustomData(), abandonedWaitKey)
	return warning
}

func standbyUnknown(cause error) error {
	return mq.OutcomeUnknown(cause, "the database's synchronous standby has not confirmed the outcome, which a failover may undo; "+
		"repeat the request, with the same idempotency key or id")
}
