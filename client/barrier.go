package client

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// The barrier settles the race between a local transaction and a check. Both insert the
// same key, so PostgreSQL makes the later one wait for the earlier, and one row stands.
const (
	// Two concurrent CREATE TABLE IF NOT EXISTS can fail, so they take turns.
	lockBarrierSQL   = `SELECT pg_advisory_xact_lock(hashtext('halfpast_barrier'))`
	createBarrierSQL = `CREATE TABLE IF NOT EXISTS halfpast_barrier (
		producer       text NOT NULL,
		transaction_id text NOT NULL,
		state          text NOT NULL CHECK (state IN ('commit', 'rollback')),
		created_at     timestamptz NOT NULL DEFAULT now(),
		PRIMARY KEY (producer, transaction_id)
	)`
	insertBarrierSQL = `INSERT INTO halfpast_barrier (producer, transaction_id, state) VALUES ($1, $2, $3)
		ON CONFLICT DO NOTHING`
	readBarrierSQL = `SELECT state FROM halfpast_barrier WHERE producer = $1 AND transaction_id = $2`

	// The read needs a snapshot newer than the insert's wait, whatever the database's default.
	isolationSQL = `SET TRANSACTION ISOLATION LEVEL READ COMMITTED`
	// A long local transaction must not pin a connection for each check, nor outlast the check's timeout.
	lockTimeoutSQL   = `SET LOCAL lock_timeout = '5s'`
	lockNotAvailable = "55P03"
)

type verdict string

const (
	verdictCommit   verdict = "commit"
	verdictRollback verdict = "rollback"
	verdictUnknown  verdict = "unknown"
)

// errBarred ends a local transaction whose id already has a row.
var errBarred = errors.New("the transaction was decided before its local transaction began")

// localTx is what the barrier needs of a transaction of either driver.
type localTx struct {
	exec     func(query string, args ...any) (rows int64, err error)
	queryRow func(query string, args ...any) interface{ Scan(...any) error }
	commit   func() error
	rollback func() error
}

// PgxDB begins transactions. A *pgxpool.Pool is one.
type PgxDB interface {
	Begin(ctx context.Context) (pgx.Tx, error)
}

// NewPgxProducer returns the producer of that name, whose local transactions run on pgx.
func NewPgxProducer(c *Client, name string, db PgxDB) *Producer[pgx.Tx] {
	return &Producer[pgx.Tx]{client: c, name: name, begin: func(ctx context.Context) (pgx.Tx, localTx, error) {
		tx, err := db.Begin(ctx)
		return tx, localTx{
			exec: func(query string, args ...any) (int64, error) {
				tag, err := tx.Exec(ctx, query, args...)
				return tag.RowsAffected(), err
			},
			queryRow: func(query string, args ...any) interface{ Scan(...any) error } {
				return tx.QueryRow(ctx, query, args...)
			},
			commit:   func() error { return tx.Commit(ctx) },
			rollback: func() error { return tx.Rollback(ctx) },
		}, err
	}}
}

// SQLDB begins transactions. A *sql.DB with a PostgreSQL driver is one.
type SQLDB interface {
	BeginTx(ctx context.Context, options *sql.TxOptions) (*sql.Tx, error)
}

// NewSQLProducer returns the producer of that name, whose local transactions run on database/sql.
func NewSQLProducer(c *Client, name string, db SQLDB) *Producer[*sql.Tx] {
	return &Producer[*sql.Tx]{client: c, name: name, begin: func(ctx context.Context) (*sql.Tx, localTx, error) {
		tx, err := db.BeginTx(ctx, nil)
		return tx, localTx{
			exec: func(query string, args ...any) (int64, error) {
				result, err := tx.ExecContext(ctx, query, args...)
				if err != nil {
					return 0, err
				}
				return result.RowsAffected()
			},
			queryRow: func(query string, args ...any) interface{ Scan(...any) error } {
				return tx.QueryRowContext(ctx, query, args...)
			},
			commit:   tx.Commit,
			rollback: tx.Rollback,
		}, err
	}}
}

// CreateBarrier creates the table halfpast_barrier in the local database unless it exists.
// Call it at start, or put the same statement in your migrations.
func (p *Producer[Tx]) CreateBarrier(ctx context.Context) error {
	return p.inTx(ctx, func(_ Tx, local localTx) error { return local.execAll(lockBarrierSQL, createBarrierSQL) })
}

func (p *Producer[Tx]) inTx(ctx context.Context, fn func(Tx, localTx) error) error {
	tx, local, err := p.begin(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = local.rollback() }() // it does nothing after a commit
	if err := fn(tx, local); err != nil {
		return err
	}
	return local.commit()
}

func (l localTx) execAll(statements ...string) error {
	for _, statement := range statements {
		if _, err := l.exec(statement); err != nil {
			return err
		}
	}
	return nil
}

// claim opens a local transaction's work: if that commits, so does this row.
func (p *Producer[Tx]) claim(local localTx, id string) error {
	inserted, err := local.exec(insertBarrierSQL, p.name, id, string(verdictCommit))
	if err != nil {
		return fmt.Errorf("write to halfpast_barrier, which CreateBarrier creates: %w", err)
	}
	if inserted == 0 {
		return errBarred
	}
	return nil
}

// judge finds out what became of a local transaction, and bars it if it has not begun.
// The verdict is unknown only while that transaction stays open.
func (p *Producer[Tx]) judge(ctx context.Context, id string) (verdict, error) {
	var state string
	err := p.inTx(ctx, func(_ Tx, local localTx) error {
		if err := local.execAll(isolationSQL, lockTimeoutSQL); err != nil {
			return err
		}
		if _, err := local.exec(insertBarrierSQL, p.name, id, string(verdictRollback)); err != nil {
			return err
		}
		return local.queryRow(readBarrierSQL, p.name, id).Scan(&state)
	})
	var failure interface{ SQLState() string }
	switch {
	case err == nil:
		return verdict(state), nil
	case errors.As(err, &failure) && failure.SQLState() == lockNotAvailable:
		return verdictUnknown, nil
	default:
		return verdictUnknown, fmt.Errorf("read halfpast_barrier: %w", err)
	}
}
