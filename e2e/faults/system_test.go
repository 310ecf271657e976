//go:build unix

package faults

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/halfpast/halfpast/e2e/faults/history"
	"github.com/halfpast/halfpast/internal/apitest"
)

const nodeCount = 3

// system is three nodes, each with its own link to a primary and a synchronous standby.
type system struct {
	t         testing.TB
	random    *rand.Rand
	database  *pair
	nodes     [nodeCount]*apitest.Node
	links     [nodeCount]*link
	transport http.RoundTripper
	rounds    int

	losingReplies, checksHang, checksFail atomic.Bool
}

func startSystem(t testing.TB, seed uint64) *system {
	t.Helper()
	t.Logf("seed %d", seed)
	s := &system{t: t, random: rand.New(rand.NewPCG(seed, 0)), database: startPair(t, synchronous), transport: apitest.Validate(t, nil)}
	for i := range s.nodes {
		s.links[i] = newLink(t, s.database.primary.url(), s.database.standby.address.String())
		s.nodes[i] = apitest.StartOn(t, s.links[i].url, listenFlag(t))
	}
	return s
}

// fault is a kind of failure. inject begins it, and returns what heals it.
type fault struct {
	name    string
	longest time.Duration
	inject  func(s *system, node int) (heal func())
}

// mainFaults strike one at a time, since a node cannot start without the database.
var mainFaults = []fault{
	{"kill -9 of a node", 2 * time.Second, func(s *system, node int) func() {
		s.nodes[node].Kill()
		return s.nodes[node].Restart
	}},
	{"SIGSTOP of a node", 8 * time.Second, func(s *system, node int) func() {
		s.nodes[node].Freeze()
		return s.nodes[node].Thaw
	}},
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
}

// sideFaults strike on top of a main fault, and spare the link of its node.
var sideFaults = []fault{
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
	{"lost replies to clients", 3 * time.Second, func(s *system, _ int) func() { return raise(&s.losingReplies) }},
	{"hanging check endpoint", 4 * time.Second, func(s *system, _ int) func() { return raise(&s.checksHang) }},
	{"failing check endpoint", 4 * time.Second, func(s *system, _ int) func() { return raise(&s.checksFail) }},
}

func raise(flag *atomic.Bool) (lower func()) {
	flag.Store(true)
	return func() { flag.Store(false) }
}

// injectAll injects each kind of fault once, in random order. Half of the side faults
// have a main fault in their middle, and the rest strike alone.
func (r *round) injectAll() {
	mains := r.random.Perm(len(sideFaults))
	for turn, side := range r.random.Perm(len(sideFaults)) {
		pause(r.t.Context(), between(r.random, 300*time.Millisecond, time.Second))
		nodes := r.random.Perm(nodeCount)
		r.inject(sideFaults[side], nodes[0], func() {
			if main := mains[turn]; main < len(mainFaults) {
				pause(r.t.Context(), between(r.random, 300*time.Millisecond, time.Second))
				r.inject(mainFaults[main], nodes[1], func() {})
			}
		})
	}
}

func (r *round) inject(f fault, node int, meanwhile func()) {
	op := history.Op{Kind: history.Fault, Outcome: history.OK, Start: time.Now(), Client: f.name, Note: fmt.Sprintf("(node %d, if any)", node)}
	end := op.Start.Add(between(r.random, f.longest/4, f.longest))
	heal := f.inject(r.system, node)
	meanwhile()
	pause(r.t.Context(), time.Until(end))
	heal()
	op.End = time.Now()
	r.record(op)
}
