package migrations

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// deadlockPoll is how often a waiting migration looks for a node that is waiting for it in turn.
const deadlockPoll = 10 * time.Millisecond

// cancelDeadlocked cancels the statement of each node's session that the session $1 waits for, if that session also
// waits for $1, directly or through others. The node answers 503, having written nothing. An application's sessions
// are left alone.
const cancelDeadlocked = `
	WITH RECURSIVE waits (blocker, reaches) AS (
	    SELECT pid, pid FROM unnest(pg_blocking_pids($1::int)) pid
	    UNION
	    SELECT blocker, pid FROM waits, unnest(pg_blocking_pids(reaches)) pid WHERE reaches <> $1::int)
	SELECT pg_cancel_backend(pid) FROM pg_catalog.pg_stat_activity
	WHERE pid IN (SELECT blocker FROM waits WHERE reaches = $1::int) AND application_name = 'halfpast' AND usename = session_user`

// breakingDeadlocks runs attempt while a second connection settles its deadlocks with nodes in its favour. Nodes use
// the tables in many orders, so under steady traffic a migration that always gave way would never get them all.
func (m migrator) breakingDeadlocks(d *driver, attempt func() error) error {
	var pid int32
	if err := d.queryRow(`SELECT pg_backend_pid()`).Scan(&pid); err != nil {
		return err
	}
	config := d.conn.Config()
	ctx, cancel := context.WithCancel(d.ctx)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		err := watchForDeadlocks(ctx, config, pid)
		if ctx.Err() == nil {
			m.log.Warn("the migration cannot end its deadlocks with running nodes, and may have to wait for a lull", "error", err)
		}
	}()
	err := attempt()
	cancel()
	<-stopped
	return err
}

// watchForDeadlocks runs until it fails or ctx ends.
func watchForDeadlocks(ctx context.Context, config *pgx.ConnConfig, pid int32) error {
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	for {
		if _, err := conn.Exec(ctx, cancelDeadlocked, pid); err != nil {
			return err
		}
		time.Sleep(deadlockPoll)
	}
}
