package client

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Clients in other languages run the same statements, which docs/transactions.md explains.
const (
	mysqlCreateSQL = `CREATE TABLE IF NOT EXISTS halfpast_barrier (
		producer       varchar(127) CHARACTER SET ascii COLLATE ascii_bin NOT NULL,
		transaction_id varchar(127) CHARACTER SET ascii COLLATE ascii_bin NOT NULL,
		state          enum('commit', 'rollback') NOT NULL,
		created_at     datetime NOT NULL,
		PRIMARY KEY (producer, transaction_id)
	) ENGINE = InnoDB`
	// Unlike that of ON DUPLICATE KEY UPDATE, the row count of IGNORE does not depend on the connection's flags.
	mysqlClaimSQL = `INSERT IGNORE INTO halfpast_barrier (producer, transaction_id, state, created_at)
		VALUES (?, ?, 'commit', UTC_TIMESTAMP())`
	mysqlBarSQL = `INSERT INTO halfpast_barrier (producer, transaction_id, state, created_at)
		VALUES (?, ?, 'rollback', UTC_TIMESTAMP()) ON DUPLICATE KEY UPDATE state = state`
	// A locking read sees the newest row at every isolation level.
	mysqlReadSQL = `SELECT state FROM halfpast_barrier WHERE producer = ? AND transaction_id = ? FOR UPDATE`

	mysqlShortenWaitSQL = `SET @halfpast_wait = @@SESSION.innodb_lock_wait_timeout, SESSION innodb_lock_wait_timeout = 5`
	mysqlRestoreWaitSQL = `SET SESSION innodb_lock_wait_timeout = @halfpast_wait`

	// With autocommit, what follows a deadlock that the work has swallowed would commit statement by statement.
	mysqlStopAutocommitSQL    = `SET @halfpast_autocommit = @@SESSION.autocommit, SESSION autocommit = 0`
	mysqlRestoreAutocommitSQL = `SET SESSION autocommit = @halfpast_autocommit`

	// MariaDB has no way to say "for ever".
	mysqlLockSQL   = `SELECT GET_LOCK(?, 86400)`
	mysqlUnlockSQL = `DO RELEASE_LOCK(?)`

	// A DELETE over a range would wait for open transactions and hold up new ones, so the ids are read first.
	mysqlOldRowsSQL = `SELECT transaction_id FROM halfpast_barrier WHERE producer = ? AND transaction_id > ?
		AND created_at < LEAST(UTC_TIMESTAMP() - INTERVAL 72 HOUR, COALESCE(CAST(? AS datetime), UTC_TIMESTAMP())) - INTERVAL 24 HOUR
		ORDER BY transaction_id LIMIT 500`
	mysqlPruneSQL = `DELETE b FROM halfpast_barrier b FORCE INDEX (PRIMARY) WHERE producer = ? AND transaction_id IN (?%s)`
)

var errClaimUndone = errors.New("the database rolled the local transaction back, as after a deadlock, and the work went on")

// NewMySQLProducer returns the producer of that name, whose local transactions run on MySQL or MariaDB, through
// github.com/go-sql-driver/mysql.
func NewMySQLProducer(c *Client, name string, db *sql.DB) *Producer[*sql.Tx] {
	return &Producer[*sql.Tx]{client: c, name: name, barrier: mysqlBarrier{}, begin: func(ctx context.Context) (*sql.Tx, localTx, error) {
		conn, err := db.Conn(ctx)
		if err != nil {
			return nil, localTx{}, err
		}
		tx, err := conn.BeginTx(ctx, nil)
		if err != nil {
			return nil, localTx{}, errors.Join(err, conn.Close())
		}
		session := &mysqlSession{conn: conn}
		local := sqlLocal(ctx, tx)
		local.afterwards = session.afterwards
		local.commit = func() error {
			err := tx.Commit()
			session.committed = err == nil
			return err
		}
		local.rollback = func() error { // it is always called, after a commit too
			defer session.end(ctx)
			return tx.Rollback()
		}
		return tx, local, nil
	}}
}

// mysqlSession is a connection on loan. MySQL's named locks and settings outlast a transaction, and must not go back
// into the application's pool.
type mysqlSession struct {
	conn      *sql.Conn
	committed bool
	undo      []func(context.Context) error
}

func (s *mysqlSession) afterwards(query string, args ...any) {
	s.undo = append(s.undo, s.statement(query, args...))
}

func (s *mysqlSession) statement(query string, args ...any) func(context.Context) error {
	return func(ctx context.Context) error {
		_, err := s.conn.ExecContext(ctx, query, args...)
		return err
	}
}

func (s *mysqlSession) end(ctx context.Context) {
	defer s.conn.Close()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), decideTimeout)
	defer cancel()
	// Turning autocommit on again commits what is open, and the rollback of a cancelled Tx may not have run yet.
	if !s.committed {
		s.undo = slices.Insert(s.undo, 0, s.statement("ROLLBACK"))
	}
	for _, undo := range s.undo {
		if err := undo(ctx); err != nil {
			// This error makes the pool close the connection, which undoes everything.
			_ = s.conn.Raw(func(any) error { return driver.ErrBadConn })
			return
		}
	}
}

type mysqlBarrier struct{}

func (mysqlBarrier) create(local localTx) error { return local.execAll(mysqlCreateSQL) }

func (mysqlBarrier) claim(local localTx, producer, id string) (int64, error) {
	local.afterwards(mysqlRestoreAutocommitSQL)
	if err := local.execAll(mysqlStopAutocommitSQL); err != nil {
		return 0, err
	}
	return local.exec(mysqlClaimSQL, producer, id)
}

func (mysqlBarrier) confirm(local localTx, producer, id string) error {
	var state string
	err := local.queryRow(mysqlReadSQL, producer, id).Scan(&state)
	if errors.Is(err, sql.ErrNoRows) || err == nil && verdict(state) != verdictCommit {
		return errClaimUndone
	}
	return err
}

func (mysqlBarrier) judge(local localTx, producer, id string) (verdict, error) {
	local.afterwards(mysqlRestoreWaitSQL)
	if err := local.execAll(mysqlShortenWaitSQL); err != nil {
		return verdictUnknown, err
	}
	if _, err := local.exec(mysqlBarSQL, producer, id); err != nil {
		return verdictUnknown, err
	}
	var state string
	err := local.queryRow(mysqlReadSQL, producer, id).Scan(&state)
	return verdict(state), err
}

// stillOpen goes by the error's text, as importing the driver for its type would register it in every program.
// The numbers are those of a wait that ended, and of a deadlock between two checks.
func (mysqlBarrier) stillOpen(err error) bool {
	return strings.HasPrefix(err.Error(), "Error 1205") || strings.HasPrefix(err.Error(), "Error 1213")
}

func (mysqlBarrier) lock(local localTx, producer, orderKey string) error {
	digest := sha256.Sum256([]byte(producer + "/" + orderKey))
	name := fmt.Sprintf("halfpast:%x", digest[:8])
	local.afterwards(mysqlUnlockSQL, name)
	var held sql.NullBool
	if err := local.queryRow(mysqlLockSQL, name).Scan(&held); err != nil {
		return err
	}
	if !held.Bool {
		return errors.New("the wait for GET_LOCK ended without the lock")
	}
	return nil
}

func (mysqlBarrier) prune(local localTx, producer, after string, oldest sql.NullTime) (last sql.NullString, deleted int64, err error) {
	// As text, the time does not depend on the driver's time zone.
	limit := sql.NullString{String: oldest.Time.UTC().Format(time.DateTime), Valid: oldest.Valid}
	rows, err := local.query(mysqlOldRowsSQL, producer, after, limit)
	if err != nil {
		return last, 0, err
	}
	defer rows.Close()
	args := []any{producer}
	for rows.Next() {
		if err := rows.Scan(&last); err != nil {
			return last, 0, err
		}
		args = append(args, last.String)
	}
	if err := rows.Err(); err != nil || !last.Valid {
		return last, 0, err
	}
	deleted, err = local.exec(fmt.Sprintf(mysqlPruneSQL, strings.Repeat(", ?", len(args)-2)), args...)
	return last, deleted, err
}
