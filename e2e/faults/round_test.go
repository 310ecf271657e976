//go:build unix

package faults

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/halfpast/halfpast/e2e/faults/history"
	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/apitest"
)

// round is a spell of traffic and faults on a topic of its own, followed by a drain.
type round struct {
	*system
	recorder
	topic    string // also the producer's name
	draining atomic.Bool
}

func (r *round) topicPath() string            { return "/v1/topics/" + r.topic }
func (r *round) groupPath(name string) string { return r.topicPath() + "/groups/" + name }
func (r *round) producerPath() string         { return "/v1/producers/" + r.topic }

// crew is a set of clients that each repeat a step until they are told to stop.
type crew struct {
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
}

func newCrew(ctx context.Context) *crew {
	c := &crew{}
	c.ctx, c.cancel = context.WithCancel(ctx)
	return c
}

func (c *crew) add(step func(context.Context)) {
	c.running.Go(func() {
		for c.ctx.Err() == nil {
			step(c.ctx)
		}
	})
}

func (c *crew) stop() {
	c.cancel()
	c.running.Wait()
}

// runRound keeps traffic going for as long as disturb runs, which must leave everything healed.
func (s *system) runRound(disturb func(*round)) history.History {
	s.rounds++
	r := &round{system: s, topic: fmt.Sprint("round", s.rounds)}
	endpoint := httptest.NewServer(http.HandlerFunc(r.answerCheck))
	defer endpoint.Close()
	r.setUp(endpoint.URL)

	producers, consumers := newCrew(s.t.Context()), newCrew(s.t.Context())
	defer consumers.stop()
	defer producers.stop()
	r.startConsumers(consumers)
	r.startProducers(producers)
	disturb(r)
	r.draining.Store(true)
	producers.stop()
	r.drain(consumers)
	endpoint.Close()
	return history.History{Groups: groups, Ops: r.recorded()}
}

func (r *round) setUp(checkURL string) {
	put := func(path string, settings apitest.JSON) {
		insist(r.t, r.nodes[0], http.MethodPut, path, settings).Want(200, 201)
	}
	put(r.topicPath(), apitest.JSON{"queues": 4})
	for _, g := range groups {
		put(r.groupPath(g.Name), apitest.JSON{"mode": g.Mode, "lease": g.Lease.String(), "max_attempts": 0, "backoff": []string{"100ms"}})
	}
	put(r.producerPath(), apitest.JSON{
		"check_url": checkURL, "check_after": "500ms", "check_interval": "500ms", "check_timeout": "1s", "max_checks": 1000,
	})
}

// newClient makes a client that gives up soon, or one that waits out a frozen node to hear what it says on waking.
func (r *round) newClient(name string, patient bool) *client {
	c := &client{round: r, name: name, random: rand.New(rand.NewPCG(r.random.Uint64(), 0)), timeout: 2 * time.Second}
	if patient {
		c.timeout = 10 * time.Second
	}
	return c
}

func (r *round) startProducers(producers *crew) {
	for _, kind := range []struct {
		name string
		send func(*client, context.Context)
	}{{"plain", (*client).sendPlain}, {"delayed", (*client).sendDelayed}, {"half", (*client).sendTransaction}} {
		for i := range 2 {
			c := r.newClient(fmt.Sprint(kind.name, i+1), i == 0)
			producers.add(func(ctx context.Context) {
				kind.send(c, ctx)
				c.rest(ctx, 50*time.Millisecond, 400*time.Millisecond)
			})
		}
	}
}

func (r *round) startConsumers(consumers *crew) {
	for _, g := range groups {
		for i, name := range g.Consumers {
			c := r.newClient(name, i == 0)
			consumers.add(func(ctx context.Context) { c.consume(ctx, g) })
		}
	}
	reader, cursor := r.newClient("reader", false), ""
	consumers.add(func(ctx context.Context) {
		r.record(reader.read(&cursor, pollWait))
		reader.rest(ctx, 50*time.Millisecond, 200*time.Millisecond)
	})
}

// drain waits for the backlog to clear, and records the final state of transactions and
// log. What does not clear fails the test, and is left for the checker to explain.
func (r *round) drain(consumers *crew) {
	auditor := r.newClient("auditor", true)
	auditor.await("the transactions to be decided", func() bool {
		var page api.TransactionPage
		return auditor.fetch(r.producerPath()+"/transactions?state=prepared&limit=1", &page) && len(page.Transactions) == 0
	})
	auditor.await("the list of transactions", auditor.listTransactions)
	auditor.await("the timers to fire", func() bool {
		var page api.TimerPage
		return auditor.fetch(r.topicPath()+"/timers?limit=1", &page) && len(page.Timers) == 0
	})
	audit, cursor := history.Op{Kind: history.Audit, Client: auditor.name, Start: time.Now()}, ""
	auditor.await("the end of the log", func() bool {
		page := auditor.read(&cursor, "0s")
		audit.Messages, audit.Outcome, audit.End = append(audit.Messages, page.Messages...), page.Outcome, page.End
		return page.Outcome == history.OK && len(page.Messages) == 0
	})
	r.record(audit)

	for _, g := range groups {
		auditor.await("the group "+g.Name+" to finish", func() bool {
			var status api.Group
			joined := func() bool { return g.Mode != api.GroupModeBroadcast || len(status.Consumers) == len(g.Consumers) }
			return auditor.fetch(r.groupPath(g.Name), &status) && status.Lag == 0 && joined()
		})
	}
	auditor.await("the reader to finish", func() bool {
		read := 0
		for _, op := range r.recorded() {
			if op.Kind == history.Read {
				read += len(op.Messages)
			}
		}
		return read >= len(audit.Messages)
	})
	consumers.stop()
}

func (c *client) await(what string, done func() bool) {
	for deadline := time.Now().Add(apitest.Patience); !done(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.t.Errorf("with every fault healed, waited %v for %s", apitest.Patience, what)
			return
		}
	}
}

func (c *client) fetch(path string, out any) bool {
	var op history.Op
	c.call(&op, get(path), out)
	return op.Outcome == history.OK
}

// listTransactions records the state of every transaction, and reports whether it got through them.
func (c *client) listTransactions() bool {
	for params := (url.Values{"limit": {"500"}}); ; {
		var page api.TransactionPage
		op := history.Op{Kind: history.Inquire}
		if c.call(&op, get(c.producerPath()+"/transactions?"+params.Encode()), &page); op.Outcome != history.OK {
			return false
		}
		for _, transaction := range page.Transactions {
			op.Transaction, op.State = transaction.ID, transaction.State
			c.record(op)
		}
		if page.NextPage == nil {
			return true
		}
		params.Set("page", *page.NextPage)
	}
}
