package client

import (
	"database/sql"
	"errors"
)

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

// lockOrderKeySQL locks a producer's order key until the local transaction ends. Clients in other languages take the
// same lock, so how its number is derived cannot change.
const lockOrderKeySQL = `SELECT pg_advisory_xact_lock(
	('x' || left(encode(sha256(convert_to($1::text || '/' || $2::text, 'UTF8')), 'hex'), 16))::bit(64)::bigint)`

const (
	// pruneRows is how many rows of the barrier one local transaction looks at.
	pruneRows = 5000

	// pruneRangeSQL finds where the next range of ids ends. Going by the primary key reads each row once, and needs no other index.
	pruneRangeSQL = `SELECT max(transaction_id) FROM (
		SELECT transaction_id FROM halfpast_barrier WHERE producer = $1 AND transaction_id > $2 ORDER BY transaction_id LIMIT $3) b`
	// The extra day covers clocks that differ, and a local transaction that began before its prepare.
	pruneSQL = `DELETE FROM halfpast_barrier WHERE producer = $1 AND transaction_id > $3 AND transaction_id <= $4
		AND created_at < least(now() - interval '72 hours', $2) - interval '24 hours'`
)

type postgresBarrier struct{}

func (postgresBarrier) create(local localTx) error {
	return local.execAll(lockBarrierSQL, createBarrierSQL)
}

func (postgresBarrier) claim(local localTx, producer, id string) (int64, error) {
	return local.exec(insertBarrierSQL, producer, id, string(verdictCommit))
}

// confirm has nothing to do, as the drivers report a commit that PostgreSQL turns into a rollback.
func (postgresBarrier) confirm(localTx, string, string) error { return nil }

func (postgresBarrier) judge(local localTx, producer, id string) (verdict, error) {
	if err := local.execAll(isolationSQL, lockTimeoutSQL); err != nil {
		return verdictUnknown, err
	}
	if _, err := local.exec(insertBarrierSQL, producer, id, string(verdictRollback)); err != nil {
		return verdictUnknown, err
	}
	var state string
	err := local.queryRow(readBarrierSQL, producer, id).Scan(&state)
	return verdict(state), err
}

func (postgresBarrier) stillOpen(err error) bool {
	var failure interface{ SQLState() string }
	return errors.As(err, &failure) && failure.SQLState() == lockNotAvailable
}

func (postgresBarrier) lock(local localTx, producer, orderKey string) error {
	_, err := local.exec(lockOrderKeySQL, producer, orderKey)
	return err
}

func (postgresBarrier) prune(local localTx, producer, after string, oldest sql.NullTime) (last sql.NullString, deleted int64, err error) {
	if err := local.execAll(isolationSQL); err != nil { // or two processes that prune at once would fail each other
		return last, 0, err
	}
	if err := local.queryRow(pruneRangeSQL, producer, after, pruneRows).Scan(&last); err != nil || !last.Valid {
		return last, 0, err
	}
	deleted, err = local.exec(pruneSQL, producer, oldest, after, last.String)
	return last, deleted, err
}
