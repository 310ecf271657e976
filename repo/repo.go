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

	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/migrations"
)

// Repo is one namespace of the database, by noun. A caller that needs one noun takes only that field.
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
	Audit        Audit
	Usage        Usage
	Upkeep       Upkeep
	Nodes        Nodes
	Health       Health
	Standby      Standby
	Namespaces   Namespaces
	Wakeups      Wakeups
}

func newRepo(s *server, namespace string) *Repo {
	db := &database{server: s, space: newSpace(namespace, s.pool.Config().MaxConns)}
	db.confirmations = newBatcher(db.flushConfirmations)
	db.publishes = newBatcher(db.flushPublishes)
	db.bulk = newBatcher(db.flushPublishes)
	db.repeats = newBatcher(db.flushRepeats)
	db.prepares = newBatcher(db.flushPrepares)
	db.decisions = newBatcher(db.flushDecisions)
	db.linkedPrepares = newBatcher(db.flushLinkedPrepares)
	db.linkedDecisions = newBatcher(db.flushLinkedDecisions)
	db.saves = newBatcher(db.flushSaves)
	db.firings = newBatcher(db.flushFirings)
	db.scheduleRuns = newBatcher(db.flushScheduleRuns)
	db.outboxMoves = newBatcher(db.flushOutboxMoves)
	db.outboxProbes = newBatcher(db.flushOutboxProbes)
	return &Repo{
		database: db, Topics: Topics{db}, Log: Log{db}, Groups: Groups{db}, States: States{db}, DeadLetters: DeadLetters{db},
		Timers: Timers{db}, Schedules: Schedules{db}, Outbox: Outbox{db}, Producers: Producers{db},
		Transactions: Transactions{db}, Checks: Checks{db}, APIKeys: APIKeys{db}, Upkeep: Upkeep{db}, Nodes: Nodes{db},
		Health: Health{db}, Standby: Standby{db}, Namespaces: Namespaces{db}, Wakeups: Wakeups{db}, Audit: Audit{db},
		Usage: Usage{db},
	}
}

// server is one PostgreSQL server, which all the namespaces on it share.
type server struct {
	connections
	condition

	clock       clock
	listenerPID atomic.Uint32
}

// database is what the nouns of one namespace share.
type database struct {
	*server
	*space

	events Events
	turns  turns

	outboxFloor  outboxFloor
	outboxMoving singleflight.Group // by topic

	publishes       *batcher[*publishJob]
	bulk            *batcher[*publishJob] // large publishes go apart, so that small ones do not wait for them
	repeats         *batcher[*repeatJob]
	prepares        *batcher[*prepareJob]
	decisions       *batcher[*decideJob]
	linkedPrepares  *batcher[*prepareJob] // those with order keys go apart, as do their decisions
	linkedDecisions *batcher[*linkedDecideJob]
	saves           *batcher[*saveJob]
	firings         *batcher[*fireJob]
	scheduleRuns    *batcher[*scheduleJob]
	outboxMoves     *batcher[*moveJob]
	outboxProbes    *batcher[*outboxProbe]
	confirmations   *batcher[struct{}]
}

// Options say how to connect.
type Options struct {
	PoolSize int
	Pooler   Pooler // PoolerAuto if empty
	// Room, if set, fails while the database's disk is too full for new messages in a schema. It is called for every publish.
	Room func(schema string) error
}

// Open connects to a migrated database, and returns its default namespace.
func Open(ctx context.Context, url string, poolSize int) (*Repo, error) {
	return OpenWith(ctx, url, Options{PoolSize: poolSize})
}

// OpenWith is Open with more options.
func OpenWith(ctx context.Context, url string, opts Options) (*Repo, error) {
	s := &server{condition: condition{schema: migrations.Latest(), room: opts.Room}}
	if err := s.connect(ctx, url, opts); err != nil {
		return nil, err
	}
	r := newRepo(s, mq.DefaultNamespace)
	for range 3 { // the first samples of the clock include the time to connect
		if _, err := r.Nodes.beat(ctx); err != nil && ObstacleOf(err) != ReadOnly {
			r.Close()
			return nil, err
		}
	}
	return r, nil
}

// In returns a namespace on the same connections, which only the Repo that was opened closes. It does not look whether
// the namespace exists.
func (r *Repo) In(namespace string) *Repo { return newRepo(r.server, namespace) }

// Namespace returns the name of the namespace.
func (r *Repo) Namespace() string { return r.namespace }

// newID returns an id that fits a JSON number.
func newID() int64 { return 1 + rand.Int64N(1<<52) }
