// Package repo is the server's own storage: all of its SQL, and group commit. One method is one atomic transition.
//
// Locks are taken in this order, and sorted within each kind: the catalog; group states; transactions, schedules or
// the outbox; timers; queues; idempotency keys.
package repo

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	applicationName = "halfpast"
	listenerName    = "halfpast listener"
	connectTimeout  = 3 * time.Second
)

// Repo is the database, by noun. A caller that needs one noun takes only that field.
type Repo struct {
	*database

	Topics       Topics
	Log          Log
	Groups       Groups
	States       States
	DeadLetters  DeadLetters
	Timers       Timers
	Schedules    Schedules
	Outbox       Outbox
	Producers    Producers
	Transactions Transactions
	Checks       Checks
	APIKeys      APIKeys
	Upkeep       Upkeep
	Nodes        Nodes
}

func newRepo(db *database) *Repo {
	return &Repo{
		database: db, Topics: Topics{db}, Log: Log{db}, Groups: Groups{db}, States: States{db}, DeadLetters: DeadLetters{db},
		Timers: Timers{db}, Schedules: Schedules{db}, Outbox: Outbox{db}, Producers: Producers{db},
		Transactions: Transactions{db}, Checks: Checks{db}, APIKeys: APIKeys{db}, Upkeep: Upkeep{db}, Nodes: Nodes{db},
	}
}

// database is what the nouns share.
type database struct {
	events Events

	pool   *pgxpool.Pool
	watch  *pgxpool.Pool // one connection for Heartbeat, which must get through when the pool is stuck behind a lock
	pooled bool          // behind a transaction pooler, where a session keeps nothing
	clock  clock
	turns  turns

	listenerPID atomic.Uint32
	outbox      atomic.Pointer[outboxMark]

	publishes  *batcher[*publishJob]
	bulk       *batcher[*publishJob] // large publishes go apart, so that small ones do not wait for them
	prepares   *batcher[*prepareJob]
	decisions  *batcher[*decideJob]
	saves      *batcher[*saveJob]
	admissions *batcher[bool]
}

// Open connects to a migrated database.
func Open(ctx context.Context, url string, poolSize int) (*Repo, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		return nil, fmt.Errorf("read the database URL: %w", err)
	}
	config.MaxConns, config.MaxConnIdleTime = int32(poolSize), time.Minute
	config.MaxConnLifetimeJitter = 10 * time.Minute
	config.ConnConfig.RuntimeParams["application_name"] = applicationName
	config.ConnConfig.RuntimeParams["client_encoding"] = "UTF8"
	if config.ConnConfig.ConnectTimeout == 0 {
		config.ConnConfig.ConnectTimeout = connectTimeout
	}
	r := newRepo(new(database))
	if r.pooled, err = behindPooler(ctx, config.ConnConfig); err != nil {
		return nil, err
	}
	if r.pooled {
		config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	}
	config.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
		if registerCodecs(conn.TypeMap()); r.pooled {
			return nil
		}
		return setUpSession(ctx, conn)
	}
	watch := config.Copy()
	watch.MaxConns, watch.MinConns = 1, 0
	if r.pool, err = pgxpool.NewWithConfig(ctx, config); err != nil {
		return nil, err
	}
	if r.watch, err = pgxpool.NewWithConfig(ctx, watch); err != nil {
		r.pool.Close()
		return nil, err
	}
	r.publishes = newBatcher(r.flushPublishes)
	r.bulk = newBatcher(r.flushPublishes)
	r.prepares = newBatcher(r.flushPrepares)
	r.decisions = newBatcher(r.flushDecisions)
	r.saves = newBatcher(r.flushSaves)
	r.admissions = newBatcher(r.flushAdmissions)
	r.outbox.Store(new(outboxMark))
	for range 3 { // the first samples of the clock include the time to connect
		if _, err := r.Nodes.Heartbeat(ctx); err != nil {
			r.Close()
			return nil, err
		}
	}
	return r, nil
}

// behindPooler spots a pooler by the process id that it makes up for its clients.
func behindPooler(ctx context.Context, config *pgx.ConnConfig) (bool, error) {
	conn, err := pgx.ConnectConfig(ctx, config.Copy())
	if err != nil {
		return false, err
	}
	var pid uint32
	err = conn.QueryRow(ctx, `SELECT pg_backend_pid()`, pgx.QueryExecModeSimpleProtocol).Scan(&pid)
	return pid != conn.PgConn().PID(), errors.Join(err, conn.Close(ctx))
}

// setUpSession pins every prepared plan to index probes, so that one made on empty tables is still good on full ones.
// A pooler gets unnamed statements instead, which are planned afresh.
//
// The last statement is for glibc, which hands freed memory back to the kernel until it has once freed a large block.
// Without it a backend takes page faults for every batch.
func setUpSession(ctx context.Context, conn *pgx.Conn) error {
	_, err := conn.Exec(ctx, `
		SET plan_cache_mode = force_generic_plan; SET jit = off; SET max_parallel_workers_per_gather = 0;
		SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off;
		SET enable_material = off; SET enable_memoize = off; SET enable_sort = off;
		SET default_transaction_isolation = 'read committed';
		SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') IN ('off', 'local');
		SELECT octet_length(repeat(repeat('x', 4096), 1536))`)
	return err
}

// Close waits for the connections in use, and closes them all.
func (r *Repo) Close() {
	r.pool.Close()
	r.watch.Close()
}

// Pooled reports whether the database is behind a transaction pooler, where nodes cannot listen for each other.
func (r *Repo) Pooled() bool { return r.pooled }

// PoolStat returns the connection pool's counters.
func (r *Repo) PoolStat() *pgxpool.Stat { return r.pool.Stat() }

// Ping fails unless the database answers and takes writes.
func (r *Repo) Ping(ctx context.Context) error {
	return r.read(ctx, func(t *tx) error {
		t.queue(`SELECT halfpast.require(NOT pg_is_in_recovery(), '25006')`)
		return nil
	})
}

// newID returns an id that fits a JSON number.
func newID() int64 { return 1 + rand.Int64N(1<<52) }
