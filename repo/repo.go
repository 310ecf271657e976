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

	"github.com/halfpast/halfpast/internal/citus"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/pgurl"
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

func newRepo(c *cluster, namespace string) *Repo {
	db := &database{cluster: c, space: newSpace(namespace, c.home)}
	db.polls = newPollTurn()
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

// cluster is what all of a node's namespaces share.
type cluster struct {
	// home is the server of the database's URL. It has the directory and the default namespace, and carries the hints.
	// On plain PostgreSQL it has everything, and on Citus it is the coordinator.
	home    *server
	workers workers

	schema      uint                      // the newest version of the schema that this binary knows
	room        func(schema string) error // see Options.Room
	outdated    atomic.Pointer[mq.Error]  // set while the schema needs a newer binary
	listenerPID atomic.Uint32
}

// server is one PostgreSQL server, which all the namespaces on it share.
type server struct {
	connections
	condition
	clock  clock
	shared sharedPublishes

	// These are only for a Citus worker.
	address string
	usedAt  atomic.Int64          // the Unix second of the last call
	down    atomic.Pointer[error] // why the last heartbeat could not connect, if it could not
}

func newServer(address string) *server {
	s := &server{address: address}
	for i := range s.shared.batchers {
		s.shared.batchers[i] = &batcher[*sharedJob]{flush: flushShared, maxJobs: maxSharedJobs, gathers: true}
	}
	return s
}

func (s *server) isWorker() bool { return s.address != "" }

// database is what the nouns of one namespace share.
type database struct {
	*cluster
	*space

	events Events
	turns  turns
	own    ownPublishes
	polls  pollTurn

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
	config, err := pgurl.Parse(url)
	if err != nil {
		return nil, err
	}
	c := &cluster{
		home: newServer(""), schema: migrations.Latest(), room: opts.Room,
		workers: workers{url: url, options: opts, byAddress: map[citus.Address]*worker{}},
	}
	if err := c.home.connect(ctx, config, opts); err != nil {
		return nil, err
	}
	r := newRepo(c, mq.DefaultNamespace)
	if err := r.Nodes.firstBeats(ctx, c.home); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// In returns a namespace on the same connections, which only the Repo that was opened closes. It does not look whether
// the namespace exists.
func (r *Repo) In(namespace string) *Repo { return newRepo(r.cluster, namespace) }

// Namespace returns the name of the namespace.
func (r *database) Namespace() string { return r.namespace }

// newID returns an id that fits a JSON number.
func newID() int64 { return 1 + rand.Int64N(1<<52) }
