// Package repo is the server's own storage: all of its SQL, and group commit. It takes and returns the types of
// internal/mq, and knows nothing of the API's.
//
// A method commits at most one change, all or nothing, unless its comment says that it works in steps. locks.go has
// the order in which locks are taken.
package repo

import (
	"context"
	"math/rand/v2"
	"sync/atomic"

	"golang.org/x/sync/singleflight"

	"github.com/halfpast/halfpast/migrations"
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
	Health       Health
	Standby      Standby
}

func newRepo(db *database) *Repo {
	return &Repo{
		database: db, Topics: Topics{db}, Log: Log{db}, Groups: Groups{db}, States: States{db}, DeadLetters: DeadLetters{db},
		Timers: Timers{db}, Schedules: Schedules{db}, Outbox: Outbox{db}, Producers: Producers{db},
		Transactions: Transactions{db}, Checks: Checks{db}, APIKeys: APIKeys{db}, Upkeep: Upkeep{db}, Nodes: Nodes{db},
		Health: Health{db}, Standby: Standby{db},
	}
}

// database is what the nouns share.
type database struct {
	connections
	condition

	events Events
	clock  clock
	turns  turns

	listenerPID atomic.Uint32

	outboxFloor  outboxFloor
	outboxMoving singleflight.Group // by topic

	publishes     *batcher[*publishJob]
	bulk          *batcher[*publishJob] // large publishes go apart, so that small ones do not wait for them
	prepares      *batcher[*prepareJob]
	decisions     *batcher[*decideJob]
	saves         *batcher[*saveJob]
	firings       *batcher[*fireJob]
	scheduleRuns  *batcher[*scheduleJob]
	outboxMoves   *batcher[*moveJob]
	outboxProbes  *batcher[*outboxProbe]
	confirmations *batcher[struct{}]
}

// Options say how to connect.
type Options struct {
	PoolSize int
	Pooler   Pooler // PoolerAuto if empty
	// Room, if set, fails while the database's disk is too full for new messages. It is called for every publish.
	Room func() error
}

// Open connects to a migrated database.
func Open(ctx context.Context, url string, poolSize int) (*Repo, error) {
	return OpenWith(ctx, url, Options{PoolSize: poolSize})
}

// OpenWith is Open with more options.
func OpenWith(ctx context.Context, url string, opts Options) (*Repo, error) {
	r := newRepo(&database{condition: condition{schema: migrations.Latest(), room: opts.Room}})
	if err := r.connect(ctx, url, opts); err != nil {
		return nil, err
	}
	r.confirmations = newBatcher(r.flushConfirmations)
	r.publishes = newBatcher(r.flushPublishes)
	r.bulk = newBatcher(r.flushPublishes)
	r.prepares = newBatcher(r.flushPrepares)
	r.decisions = newBatcher(r.flushDecisions)
	r.saves = newBatcher(r.flushSaves)
	r.firings = newBatcher(r.flushFirings)
	r.scheduleRuns = newBatcher(r.flushScheduleRuns)
	r.outboxMoves = newBatcher(r.flushOutboxMoves)
	r.outboxProbes = newBatcher(r.flushOutboxProbes)
	for range 3 { // the first samples of the clock include the time to connect
		if _, err := r.Nodes.beat(ctx); err != nil && ObstacleOf(err) != ReadOnly {
			r.Close()
			return nil, err
		}
	}
	return r, nil
}

// newID returns an id that fits a JSON number.
func newID() int64 { return 1 + rand.Int64N(1<<52) }
