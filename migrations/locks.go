package migrations

import (
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// While a migration waits for a table, every later use of that table waits behind it. So it waits only briefly, and then
// lets go of everything and leaves the traffic alone for a while.
const (
	// lockWait is under PostgreSQL's default deadlock_timeout, so that in a deadlock with an application the
	// migration is the one to give way.
	lockWait     = 500 * time.Millisecond
	firstPause   = 250 * time.Millisecond
	longestPause = 8 * time.Second
	lockPatience = time.Minute
)

// heldLocks is the FROM and WHERE of the locks l that other sessions hold on the schema's tables.
const heldLocks = `pg_catalog.pg_locks l JOIN pg_catalog.pg_class c ON c.oid = l.relation
	WHERE l.granted AND l.pid IS DISTINCT FROM pg_backend_pid() AND c.relnamespace = to_regnamespace(quote_ident(current_schema))
	  AND l.database = (SELECT oid FROM pg_catalog.pg_database WHERE datname = current_database())`

// whenFree runs attempt until no other session's lock is in its way. Each attempt has a savepoint, so the lock against
// other nodes is kept between them, and a dozen nodes that start together hold up the traffic no more than one.
func (m migrator) whenFree(d *driver, attempt func(*driver) error) error {
	deadline := time.Now().Add(m.patience)
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		err := m.breakingDeadlocks(d, func() error { return d.try(attempt) })
		if !lostToALock(err) {
			return err
		}
		holders, listErr := d.lockHolders()
		if listErr != nil {
			return errors.Join(err, listErr)
		}
		if pause == firstPause {
			m.log.Warn("the migration is waiting for other sessions to let go of the tables", "oldest_first", holders, "for_up_to", m.patience)
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("other sessions kept Halfpast's tables in use for %v, and nothing was changed; "+
				"try again when the backup or long transaction has ended (oldest first: %s): %w", m.patience, holders, err)
		}
		// PostgreSQL does the pausing, as a session that is idle in a transaction is taken for that of a frozen node.
		if _, err := d.exec(`SELECT pg_sleep($1::float8)`, pause.Seconds()); err != nil {
			return err
		}
	}
}

// try runs attempt in a savepoint. It first locks what halfpast.publish and the view's readers take first, so that an
// application waits while it holds nothing that the migration needs. A pg_dump is met at settings, which no request uses.
func (d *driver) try(attempt func(*driver) error) error {
	if _, err := d.exec(`SAVEPOINT attempt`); err != nil {
		return err
	}
	err := d.limitLockWaits()
	if err == nil {
		_, err = d.exec(`LOCK halfpast.settings, halfpast.messages`)
	}
	if err == nil {
		err = attempt(d)
	}
	if err == nil {
		return nil
	}
	_, undoErr := d.exec(`ROLLBACK TO SAVEPOINT attempt`)
	return errors.Join(err, undoErr)
}

func lostToALock(err error) bool {
	const lockNotAvailable, deadlockDetected = "55P03", "40P01"
	cause, ok := errors.AsType[*pgconn.PgError](err)
	return ok && (cause.Code == lockNotAvailable || cause.Code == deadlockDetected)
}

// limitLockWaits sets lock_timeout. Autovacuum gives way only to a session that has waited for deadlock_timeout, so
// that is added while its kind of lock is held. Otherwise the vacuum of a large log would outlast every attempt.
func (d *driver) limitLockWaits() error {
	_, err := d.exec(`
		SELECT set_config('lock_timeout', ($1::int + CASE WHEN vacuuming THEN setting::int ELSE 0 END)::text, true)
		FROM pg_catalog.pg_settings, (SELECT count(*) > 0 AS vacuuming FROM `+heldLocks+` AND l.mode = 'ShareUpdateExclusiveLock') v
		WHERE name = 'deadlock_timeout'`, lockWait.Milliseconds())
	return err
}

// lockHolders names the sessions that have held the schema's tables for longest. The age of another role's transaction
// may be hidden; those come first, as they are not nodes.
func (d *driver) lockHolders() (string, error) {
	if _, err := d.exec(`SELECT pg_stat_clear_snapshot()`); err != nil {
		return "", err
	}
	var holders string
	err := d.queryRow(`
		SELECT coalesce(string_agg(concat_ws(' ', 'pid', pid, nullif(application_name, '')), ', '), 'none holds a table now')
		FROM (SELECT pid, application_name FROM pg_catalog.pg_stat_activity WHERE pid IN (SELECT l.pid FROM ` + heldLocks + `)
		      ORDER BY xact_start NULLS FIRST LIMIT 3) oldest`).Scan(&holders)
	return holders, err
}
