package repo

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	applicationName = "halfpast"
	listenerName    = "halfpast listener"

	// shortageMemory is how long a node that was refused a connection makes do with those that it has.
	shortageMemory = 5 * time.Second
	// refusalPause spaces the attempts of a caller that is refused even so.
	refusalPause = 10 * time.Millisecond
)

// Pooler says what stands between the node and PostgreSQL.
type Pooler string

const (
	// PoolerAuto takes anything that makes up its own process ids for a pooler in transaction mode.
	PoolerAuto Pooler = "auto"
	// PoolerTransaction may give each transaction to another session, so a session keeps nothing.
	PoolerTransaction Pooler = "transaction"
	// PoolerNone is a direct connection, or a proxy that keeps each client's session.
	PoolerNone Pooler = "none"
)

// connections are a node's ways to one server.
type connections struct {
	pool   *pgxpool.Pool
	watch  *pgxpool.Pool // one connection for Heartbeat, which must get through when the pool is stuck behind a lock
	pooled bool          // behind a transaction pooler, where a session keeps nothing

	shortage  atomic.Pointer[shortage]  // nil unless PostgreSQL has lately refused a connection
	starvedAt atomic.Pointer[time.Time] // when it last did so while the pools had none at all
}

// shortage makes callers take turns at the connections that are open. The pool alone would try to open one more for
// each caller that finds none idle, and fail that caller.
type shortage struct {
	cause error
	until time.Time
	pool  *pgxpool.Pool // the one that has connections
	turns chan struct{} // has room for as many callers as there are connections
}

// connect makes the pools, which open their connections as they are needed.
func (c *connections) connect(ctx context.Context, config *pgxpool.Config, opts Options) (err error) {
	config.MaxConns = int32(opts.PoolSize)
	config.MaxConnIdleTime = time.Minute
	config.MaxConnLifetimeJitter = 10 * time.Minute
	config.ConnConfig.RuntimeParams["application_name"] = applicationName
	config.ConnConfig.OnNotice = noteAbandonedWait
	config.AfterConnect = c.setUpSession

	c.pooled, err = behindPooler(ctx, config.ConnConfig, opts.Pooler)
	if err != nil {
		return err
	}
	if c.pooled {
		config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	}

	watch := config.Copy()
	watch.MaxConns = 1
	watch.MinConns = 0
	watch.MinIdleConns = 0
	c.pool, err = pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return err
	}
	c.watch, err = pgxpool.NewWithConfig(ctx, watch)
	if err != nil {
		c.pool.Close()
	}
	return err
}

// behindPooler spots a pooler by the process id that it makes up for its clients, unless it is told.
func behindPooler(ctx context.Context, config *pgx.ConnConfig, told Pooler) (bool, error) {
	if told == PoolerTransaction || told == PoolerNone {
		return told == PoolerTransaction, nil
	}
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return false, err
	}
	var pid uint32
	err = conn.QueryRow(ctx, `SELECT pg_backend_pid()`, pgx.QueryExecModeSimpleProtocol).Scan(&pid)
	return pid != conn.PgConn().PID(), errors.Join(err, conn.Close(ctx))
}

// writeSettings returns the statement that sets what a write depends on, for the session or for one transaction:
//   - Other nodes know a stuck session of ours by its name, which a proxy may have changed on the way.
//   - A warning is all that PostgreSQL sends when it gives up waiting for a standby.
//   - A commit must wait for the disk, and for a synchronous standby if there is one.
func writeSettings(local bool) string {
	return fmt.Sprintf(`
		SELECT set_config('application_name', '%[1]s', %[2]t), set_config('client_min_messages', 'warning', %[2]t),
		       CASE WHEN current_setting('synchronous_commit') IN ('off', 'local')
		            THEN set_config('synchronous_commit', 'on', %[2]t) END`, applicationName, local)
}

var transactionSettings = writeSettings(true)

// setUpSession pins every prepared plan to index probes, so that one made on empty tables is still good on full ones.
// A pooler gets unnamed statements instead, which are planned afresh.
//
// A session sends the pages that it evicts on to the disk as it goes. Left to the kernel, those of one topic's flood go
// out all at once, and every commit waits behind them.
//
// The repeat is for glibc, which hands freed memory back to the kernel until it has once freed a large block.
// Without it a backend takes page faults for every batch. It triples the cost of a connection, and lets a backend keep
// 12 MB, so a server with less than the default shared_buffers is spared it. OFFSET keeps the planner from running it.
func (c *connections) setUpSession(ctx context.Context, conn *pgx.Conn) error {
	registerCodecs(conn.TypeMap())
	if c.pooled {
		return nil
	}
	_, err := conn.Exec(ctx, `
		SET plan_cache_mode = force_generic_plan; SET jit = off; SET max_parallel_workers_per_gather = 0;
		SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off;
		SET enable_material = off; SET enable_memoize = off; SET enable_sort = off;
		SET default_transaction_isolation = 'read committed'; SET backend_flush_after = '256kB';
		SELECT octet_length(repeat(block, 1536)) FROM (SELECT repeat('x', 4096) AS block OFFSET 0) one
		WHERE pg_size_bytes(current_setting('shared_buffers')) >= pg_size_bytes('128MB');`+writeSettings(false))
	return err
}

// loan is a connection that a caller has, and must release.
type loan struct {
	conn *pgxpool.Conn
	turn *shortage // set if the caller has one of its turns
}

func (l loan) release() {
	if l.conn != nil {
		l.conn.Release()
	}
	if l.turn != nil {
		<-l.turn.turns
	}
}

// acquire takes a connection of the pool. If PostgreSQL will open no more, it waits until ctx ends for any that the
// node has.
func (c *connections) acquire(ctx context.Context, pool *pgxpool.Pool) (loan, error) {
	for {
		l, err := c.tryAcquire(ctx, pool)
		if err == nil || !refusedByServer(err) || !c.noteShortage(err) {
			return l, err
		}
		pool = c.pool // which now stands for whichever has connections
		select {
		case <-ctx.Done():
			return loan{}, err
		case <-time.After(refusalPause):
		}
	}
}

func (c *connections) tryAcquire(ctx context.Context, pool *pgxpool.Pool) (loan, error) {
	var l loan
	if short := c.currentShortage(); short != nil && pool == c.pool {
		select {
		case short.turns <- struct{}{}:
		case <-ctx.Done():
			return l, fmt.Errorf("%w: %w", ctx.Err(), short.cause)
		}
		l.turn = short
		pool = short.pool
	}
	conn, err := pool.Acquire(ctx)
	if err != nil {
		l.release()
		return loan{}, fmt.Errorf("get a connection: %w", err)
	}
	l.conn = conn
	return l, nil
}

// refusedByServer reports whether a new connection was turned away for a reason that leaves the open ones working:
// PostgreSQL has too many, PgBouncer has too many, or the password has changed.
func refusedByServer(err error) bool {
	code := sqlState(err)
	return code == "53300" || code == "08P01" || strings.HasPrefix(code, "28")
}

func sqlState(err error) string {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		return e.Code
	}
	return ""
}

// noteShortage makes callers take turns from now on, and reports whether there is any connection to take turns at.
func (c *connections) noteShortage(refusal error) bool {
	for _, pool := range []*pgxpool.Pool{c.pool, c.watch} {
		stat := pool.Stat()
		open := int(stat.AcquiredConns() + stat.IdleConns())
		if open == 0 {
			continue
		}
		if known := c.currentShortage(); known == nil || known.pool != pool || cap(known.turns) != open {
			c.shortage.Store(&shortage{
				cause: fmt.Errorf("the database gives this node no more connections, so it works with the %d that it has: %w", open, refusal),
				until: time.Now().Add(shortageMemory), pool: pool, turns: make(chan struct{}, open),
			})
		}
		return true
	}
	c.starvedAt.Store(new(time.Now()))
	return false
}

// starved reports whether the pools have lately had no connection, so that the listener should give its own up.
func (c *connections) starved() bool {
	at := c.starvedAt.Load()
	return at != nil && time.Since(*at) < shortageMemory
}

func (c *connections) currentShortage() *shortage {
	short := c.shortage.Load()
	if short != nil && time.Now().After(short.until) {
		c.shortage.CompareAndSwap(short, nil)
		return nil
	}
	return short
}

// acquireWritable is acquire for a write. A session keeps the default_transaction_read_only that its database or role
// had when it began, so one that is read-only is given up for a new one, which knows how things stand now.
func (c *connections) acquireWritable(ctx context.Context, pool *pgxpool.Pool) (loan, error) {
	l, err := c.acquire(ctx, pool)
	if err != nil || l.conn.Conn().PgConn().ParameterStatus("default_transaction_read_only") != "on" {
		return l, err
	}
	pool.Reset()
	l.release()
	return c.acquire(ctx, pool)
}

func (c *connections) close() {
	c.pool.Close()
	c.watch.Close()
}

// Close waits for the connections in use, and closes them all.
func (r *Repo) Close() {
	r.workers.close()
	r.home.close()
}

// Pooled reports whether the database is behind a transaction pooler, where nodes cannot listen for each other.
func (r *Repo) Pooled() bool { return r.home.pooled }

// PoolStat returns the counters of the pool for the database's URL. Each Citus worker has a pool of its own.
func (r *Repo) PoolStat() *pgxpool.Stat { return r.home.pool.Stat() }
