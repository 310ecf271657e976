//go:build unix

package faults

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/halfpast/halfpast/internal/apitest"
	"github.com/halfpast/halfpast/internal/pgschema"
	"github.com/halfpast/halfpast/internal/pgtest"
)

// TestFaultsOnCitus is TestFaults in a namespace that moves between two workers. With -faults, it goes on for as many.
func TestFaultsOnCitus(t *testing.T) {
	s := startSystemOnCitus(t, max(*seed, 1))
	total := newFigures()
	for total.faultCount() < max(*soakFaults, 1) && !t.Failed() {
		total.add(t, s.runRound(1))
	}
	t.Logf("%d moves succeeded, and %d failed\n%v", s.citus.moved, s.citus.failed, total)
}

// citusCluster is a system's database when that is Citus.
type citusCluster struct {
	*pgtest.Cluster
	t      testing.TB
	schema string

	moving        sync.Mutex // held for a move, and guards the rest
	random        *rand.Rand
	moved, failed int
}

// startSystemOnCitus gives each node a link to the coordinator. Nodes reach the workers at the addresses that Citus has.
func startSystemOnCitus(t testing.TB, seed uint64) *system {
	t.Helper()
	cluster := pgtest.NewCluster(t, 2, map[string]string{"shared_buffers": "32MB", "max_connections": "200"})
	s := newSystem(t, seed, hasPgBouncer())
	s.schema = pgschema.Of(apitest.Namespace)
	s.citus = &citusCluster{Cluster: cluster, t: t, schema: s.schema, random: s.newRandom()}
	s.databaseURL = cluster.Coordinator.URL()
	s.lanes = []lane{
		{slices.Concat(nodeFaults, serverFaults), 3 * time.Second, true},
		{moves, 10 * time.Second, false},
		{linkFaults, 5 * time.Second, true},
		{clientFaults, 8 * time.Second, false},
	}
	for i := range s.nodes {
		coordinator := s.databaseURL
		if s.pooled && i == pooledNode {
			coordinator = pgtest.PgBouncer(t, coordinator)
		}
		s.links[i] = newLink(t, coordinator)
		s.nodes[i] = apitest.StartOn(t, s.links[i].url, listenFlag(t))
	}
	return s
}

// serverFaults share a lane with those of nodes, since a node cannot start without the coordinator.
var serverFaults = []fault{
	{"death of the namespace's worker", 2 * time.Second, func(s *system, _ int) func() {
		own, _ := s.citus.workers(s.t.Context())
		return s.citus.crash(own)
	}},
	{"death of the coordinator", 3 * time.Second, func(s *system, _ int) func() { return s.citus.crash(s.citus.Coordinator) }},
	{"death of the source in a move", time.Second, func(s *system, _ int) func() {
		return s.citus.crashInAMove(func(from, _ *pgtest.Server) *pgtest.Server { return from })
	}},
	{"death of the target in a move", time.Second, func(s *system, _ int) func() {
		return s.citus.crashInAMove(func(_, to *pgtest.Server) *pgtest.Server { return to })
	}},
	{"death of the coordinator in a move", time.Second, func(s *system, _ int) func() {
		return s.citus.crashInAMove(func(_, _ *pgtest.Server) *pgtest.Server { return s.citus.Coordinator })
	}},
}

// moves meet the other lanes' faults by chance, and are tried until they succeed.
var moves = []fault{
	{"move by replication", time.Second, func(s *system, _ int) func() { return s.citus.move("force_logical") }},
	{"move by replication", time.Second, func(s *system, _ int) func() { return s.citus.move("force_logical") }},
	{"move that blocks writes", time.Second, func(s *system, _ int) func() { return s.citus.move("block_writes") }},
}

func (c *citusCluster) crash(s *pgtest.Server) (heal func()) {
	s.Crash(c.t)
	return func() { s.Start(c.t) }
}

// ask runs a query in a session of its own, on a server that may be down.
func ask[T any](ctx context.Context, s *pgtest.Server, sql string, args ...any) (value T, err error) {
	conn, err := pgx.Connect(ctx, s.URL())
	if err != nil {
		return value, err
	}
	defer conn.Close(ctx)
	err = conn.QueryRow(ctx, sql, args...).Scan(&value)
	return value, err
}

// workers returns the worker that has the namespace and the one that does not, once the coordinator is up to say.
func (c *citusCluster) workers(ctx context.Context) (own, other *pgtest.Server) {
	var port int
	apitest.Eventually(c.t, "the coordinator to say where the namespace is", func() bool {
		port, _ = ask[int](ctx, c.Coordinator, `SELECT nodeport FROM pg_dist_shard JOIN pg_dist_shard_placement USING (shardid)
			WHERE logicalrelid = $1::text::regclass`, c.schema+".log")
		return port != 0
	})
	if port == c.Workers[0].Port() {
		return c.Workers[0], c.Workers[1]
	}
	return c.Workers[1], c.Workers[0]
}

// tryMove makes one attempt. The caller holds moving.
func (c *citusCluster) tryMove(to *pgtest.Server, mode string) error {
	_, err := ask[any](c.t.Context(), c.Coordinator, fmt.Sprintf(`SELECT citus_schema_move('%s', '127.0.0.1', %d, '%s')`, c.schema, to.Port(), mode))
	if err == nil {
		c.moved++
	} else {
		c.failed++
		c.t.Logf("a move failed: %v", err)
	}
	return err
}

func (c *citusCluster) move(mode string) (heal func()) {
	const attempts, pauseBetween = 30, time.Second
	for range attempts {
		c.moving.Lock()
		_, to := c.workers(c.t.Context())
		err := c.tryMove(to, mode)
		c.moving.Unlock()
		if err == nil {
			return func() {}
		}
		pause(c.t.Context(), pauseBetween)
	}
	c.t.Errorf("no move succeeded in %d attempts", attempts)
	return func() {}
}

// crashInAMove starts a move, and crashes a server while the move copies the shards or, more often, once it has shut
// the nodes out. Other moves wait until that has healed.
func (c *citusCluster) crashInAMove(victim func(from, to *pgtest.Server) *pgtest.Server) (heal func()) {
	const copying = `SELECT EXISTS (SELECT FROM pg_replication_slots)`
	const shutOut = `SELECT EXISTS (SELECT FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 8 AND mode = 'ExclusiveLock' AND granted)`
	c.moving.Lock()
	from, to := c.workers(c.t.Context())
	stage := []string{copying, shutOut, shutOut}[c.random.IntN(3)]
	ended := make(chan error, 1)
	go func() { ended <- c.tryMove(to, "force_logical") }()

	source := pgtest.Connect(c.t, from.URL())
	defer source.Close(c.t.Context())
	for len(ended) == 0 && !query[bool](c.t, source, stage) {
		time.Sleep(5 * time.Millisecond)
	}
	restart := c.crash(victim(from, to))
	return func() {
		restart()
		<-ended
		c.moving.Unlock()
	}
}
