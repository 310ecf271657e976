package client

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// barrier is the table halfpast_barrier in one kind of database. It settles the race between a local transaction and a
// check: both insert the same key, so the database makes the later one wait for the earlier, and one row stands.
type barrier interface {
	create(local localTx) error
	// claim inserts the local transaction's row, and returns 0 if the id has one already.
	claim(local localTx, producer, id string) (int64, error)
	// confirm fails if the claim was undone in a way that the commit would not report.
	confirm(local localTx, producer, id string) error
	// judge inserts the check's row, and returns the state of the one that stands.
	judge(local localTx, producer, id string) (verdict, error)
	// stillOpen reports whether judge failed because it gave up waiting.
	stillOpen(err error) bool
	// lock holds an order key until the local transaction has ended.
	lock(local localTx, producer, orderKey string) error
	// prune deletes old rows among the next ones after an id. It returns the id to go on from, if there may be more.
	prune(local localTx, producer, after string, oldest sql.NullTime) (last sql.NullString, deleted int64, err error)
}

type verdict string

const (
	verdictCommit   verdict = "commit"
	verdictRollback verdict = "rollback"
	verdictUnknown  verdict = "unknown"
)

// errBarred ends a local transaction whose id already has a row.
var errBarred = errors.New("the transaction was decided before its local transaction began")

// localTx is what the barrier needs of a transaction of any driver.
type localTx struct {
	exec     func(query string, args ...any) (rows int64, err error)
	queryRow func(query string, args ...any) interface{ Scan(...any) error }
	commit   func() error
	rollback func() error

	// Only MySQL needs these. afterwards has a statement run on the connection once the transaction has ended.
	query      func(query string, args ...any) (*sql.Rows, error)
	afterwards func(query string, args ...any)
}

// PgxDB begins transactions. A *pgxpool.Pool is one.
type PgxDB interface {
	Begin(ctx context.Context) (pgx.Tx, error)
}

// NewPgxProducer returns the producer of that name, whose local transactions run on pgx.
func NewPgxProducer(c *Client, name string, db PgxDB) *Producer[pgx.Tx] {
	return &Producer[pgx.Tx]{client: c, name: name, barrier: postgresBarrier{}, begin: func(ctx context.Context) (pgx.Tx, localTx, error) {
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
	return &Producer[*sql.Tx]{client: c, name: name, barrier: postgresBarrier{}, begin: func(ctx context.Context) (*sql.Tx, localTx, error) {
		tx, err := db.BeginTx(ctx, nil)
		return tx, sqlLocal(ctx, tx), err
	}}
}

func sqlLocal(ctx context.Context, tx *sql.Tx) localTx {
	return localTx{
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
		query:    func(query string, args ...any) (*sql.Rows, error) { return tx.QueryContext(ctx, query, args...) },
		commit:   tx.Commit,
		rollback: tx.Rollback,
	}
}

// CreateBarrier creates the table halfpast_barrier in the local database unless it exists.
// Call it at start, or put the same statement in your migrations.
func (p *Producer[Tx]) CreateBarrier(ctx context.Context) error {
	return p.inTx(ctx, func(_ Tx, local localTx) error { return p.barrier.create(local) })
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
	inserted, err := p.barrier.claim(local, p.name, id)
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
	var state verdict
	err := p.inTx(ctx, func(_ Tx, local localTx) (err error) {
		state, err = p.barrier.judge(local, p.name, id)
		return err
	})
	switch {
	case err == nil:
		return state, nil
	case p.barrier.stillOpen(err):
		return verdictUnknown, nil
	default:
		return verdictUnknown, fmt.Errorf("read halfpast_barrier: %w", err)
	}
}
