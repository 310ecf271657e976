//go:build unix

package faults

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/halfpast/halfpast/e2e/faults/history"
	"github.com/halfpast/halfpast/internal/apitest"
	"github.com/halfpast/halfpast/internal/pgschema"
	"github.com/halfpast/halfpast/internal/pgtest"
)

const (
	nodeCount = 3
	// pooledNode reaches the database through PgBouncer, in transaction mode.
	pooledNode = 2
)

// system is three nodes, each with its own link to a primary and a synchronous standby.
type system struct {
	t            testing.TB
	random       *rand.Rand // only for the test's own goroutine
	database     *pair
	citus        *citusCluster // in place of database
	schema       string        // of the namespace that the workloads use
	lanes        []lane
	databaseURL  string // leads straight to whichever server takes writes
	pooled       bool
	nodes        [nodeCount]*apitest.Node
	links        [nodeCount]*link
	standbyLinks [nodeCount]*link      // for catch-up reads
	struck       [nodeCount]sync.Mutex // held while a fault has the node or its link
	transport    http.RoundTripper
	rounds       int
	firstTurn    int // from the seed, so that short runs too come to every mode

	losingReplies, checksHang, checksFail atomic.Bool
}

// newSystem returns a system that has no processes yet.
func newSystem(t testing.TB, seed uint64, pooled bool) *system {
	t.Helper()
	t.Logf("seed %d", seed)
	return &system{
		t: t, random: rand.New(rand.NewPCG(seed, 0)), schema: pgschema.Default, lanes: lanes, pooled: pooled,
		transport: apitest.Validate(t, nil), firstTurn: int(seed % 1000),
	}
}

func startSystem(t testing.TB, seed uint64, pooled bool) *system {
	t.Helper()
	s := newSystem(t, seed, pooled)
	s.database = startPair(t, synchronous)
	s.databaseURL = s.database.url()
	for i := range s.nodes {
		primary, standby := s.database.primary.url(), s.database.standby.url()
		if pooled && i == pooledNode {
			// A pooler does not follow a failover, so each server has its own.
			primary, standby = pgtest.PgBouncer(t, primary), pgtest.PgBouncer(t, standby)
		}
		other, err := url.Parse(standby)
		must(t, err)
		s.links[i] = newLink(t, primary, other.Host)
		s.standbyLinks[i] = newLink(t, primary, other.Host)
		s.nodes[i] = apitest.StartOn(t, s.links[i].url, listenFlag(t), standbyFlag(s.standbyLinks[i].url))
	}
	return s
}

func (s *system) newRandom() *rand.Rand { return rand.New(rand.NewPCG(s.random.Uint64(), 0)) }

// fault is a kind of failure. inject begins it, and returns what heals it.
type fault struct {
	name    string
	longest time.Duration
	inject  func(s *system, node int) (heal func())
}

var nodeFaults = []fault{
	{"kill -9 of a node", 2 * time.Second, func(s *system, node int) func() {
		s.nodes[node].Kill()
		return s.nodes[node].Restart
	}},
	{"SIGSTOP of a node", 8 * time.Second, func(s *system, node int) func() {
		s.nodes[node].Freeze()
		return s.nodes[node].Thaw
	}},
}

// databaseFaults share a lane with those of nodes, since a node cannot start without the database.
var databaseFaults = []fault{
	{"immediate stop of PostgreSQL", time.Second, func(s *system, _ int) func() {
		s.database.primary.crash()
		return func() {
			s.database.primary.start()
			// Recovery shows commits that the standby may lack, so it is not fit for promotion until it has them.
			s.database.primary.awaitStandby()
		}
	}},
	{"promotion of the standby", time.Second, func(s *system, _ int) func() {
		s.database.failOver()
		return func() {}
	}},
	{"paused replay on the standby", 3 * time.Second, func(s *system, _ int) func() { return s.database.pauseReplay() }},
}

var linkFaults = []fault{
	{"cut database link", 3 * time.Second, func(s *system, node int) func() {
		s.links[node].cut()
		return s.links[node].mend
	}},
	{"stalled database link", 8 * time.Second, func(s *system, node int) func() {
		s.links[node].set(trouble{stall: make(chan struct{})})
		return s.links[node].heal
	}},
	{"slow database link", 4 * time.Second, func(s *system, node int) func() {
		s.links[node].set(trouble{latency: 150 * time.Millisecond})
		return s.links[node].heal
	}},
	{"lost replies from the database", 4 * time.Second, func(s *system, node int) func() {
		s.links[node].set(trouble{replyLoss: 0.1})
		return s.links[node].heal
	}},
}

var clientFaults = []fault{
	{"lost replies to clients", 3 * time.Second, func(s *system, _ int) func() { return raise(&s.losingReplies) }},
	{"hanging check endpoint", 4 * time.Second, func(s *system, _ int) func() { return raise(&s.checksHang) }},
	{"failing check endpoint", 4 * time.Second, func(s *system, _ int) func() { return raise(&s.checksFail) }},
}

func raise(flag *atomic.Bool) (lower func()) {
	flag.Store(true)
	return func() { flag.Store(false) }
}

// lanes strike side by side, and the faults of each lane one at a time.
var lanes = []lane{
	{slices.Concat(nodeFaults, databaseFaults), 1500 * time.Millisecond, true},
	{linkFaults, 1500 * time.Millisecond, true},
	{standbyFaults, 8 * time.Second, false}, // a node runs on without its standby, so these need not take one
	{clientFaults, 5 * time.Second, false},  // they are few and short, so long calms spread them over the others
}

type lane struct {
	faults      []fault
	longestCalm time.Duration // before each fault, so that traffic is flowing when it strikes
	takesNode   bool
}

func faultsInADeck() (n int) {
	for _, l := range lanes {
		n += len(l.faults)
	}
	return n
}

// injectAll injects each kind of fault a number of times, in random order, and returns when all are healed.
func (s *system) injectAll(decks int) []history.Op {
	var struck recorder
	var running sync.WaitGroup
	for _, l := range s.lanes {
		random := s.newRandom()
		running.Go(func() {
			for range decks {
				for _, i := range random.Perm(len(l.faults)) {
					pause(s.t.Context(), between(random, l.longestCalm/3, l.longestCalm))
					struck.record(s.inject(l, l.faults[i], random))
				}
			}
		})
	}
	running.Wait()
	return struck.recorded()
}

func (s *system) inject(l lane, f fault, random *rand.Rand) history.Op {
	op := history.Op{Kind: history.Fault, Outcome: history.OK, Client: f.name}
	node := random.IntN(nodeCount)
	if l.takesNode {
		// Two lanes never share a node, since one cannot restart without its link.
		for !s.struck[node].TryLock() {
			node = (node + 1) % nodeCount
		}
		defer s.struck[node].Unlock()
		op.Note = fmt.Sprintf("(node %d, if any)", node)
	}
	op.Start = time.Now()
	end := op.Start.Add(between(random, f.longest/4, f.longest))
	heal := f.inject(s, node)
	pause(s.t.Context(), time.Until(end))
	heal()
	op.End = time.Now()
	return op
}
