//go:build unix

package faults

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/halfpast/halfpast/e2e/faults/history"
	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/apitest"
	"github.com/halfpast/halfpast/internal/mq"
)

// auditorName is the client who drains a workload.
const auditorName = "auditor"

// workload is a kind of traffic. In each round it has a topic of its own, whose history is checked apart.
type workload struct {
	name string
	// topic describes the topic and its groups. The turn goes up by one with each round.
	topic func(turn int) history.Topic
	// start starts the clients, once the topic and its groups exist.
	start func(*run)
	// wants must all happen in every round.
	wants []event
}

// workloads all run at once, through the same nodes and faults.
var workloads = []workload{mixed, seeking, failing, expiring, limited, chained, pushed}

// run is one workload in one round.
type run struct {
	*system
	recorder
	history.Topic
	workload workload
	topic    string // also the producer's name

	producers *crew // and operators: all who stop when the drain begins
	consumers *crew
	draining  atomic.Bool
	lull      atomic.Bool // consumers take no messages meanwhile

	patience time.Duration // of each step of the drain

	// A workload's start may add steps to the drain.
	beforeAudit []func(auditor *client)
	afterAudit  []func(auditor *client, log []history.Message)

	owedMu sync.Mutex
	owed   []func(history.Message) bool
}

func (r *run) topicPath() string            { return "/v1/topics/" + r.topic }
func (r *run) groupPath(name string) string { return r.topicPath() + "/groups/" + name }
func (r *run) producerPath() string         { return "/v1/producers/" + r.topic }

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

// round is what came of a spell of traffic and faults, and of the drain after it.
type round struct {
	runs   []*run
	faults []history.Op
}

// runRound keeps every workload going while it injects each kind of fault a number of times.
func (s *system) runRound(decks int) round {
	s.rounds++
	var runs []*run
	for i, w := range workloads {
		r := &run{
			system: s, workload: w, Topic: w.topic(s.firstTurn + s.rounds + i), topic: fmt.Sprint(w.name, s.rounds),
			producers: newCrew(s.t.Context()), consumers: newCrew(s.t.Context()), patience: apitest.Patience,
		}
		defer r.consumers.stop()
		defer r.producers.stop()
		r.setUp()
		runs = append(runs, r)
	}
	for _, r := range runs {
		r.workload.start(r)
	}
	faults := s.injectAll(decks)
	var drains sync.WaitGroup
	for _, r := range runs {
		auditor := r.newClient(auditorName, true)
		drains.Go(func() { r.drain(auditor) })
	}
	drains.Wait()
	return round{runs, faults}
}

func (r *run) put(path string, settings object) {
	insist(r.t, r.nodes[0], http.MethodPut, path, settings).Want(200, 201)
}

func (r *run) setUp() {
	topic := object{"queues": 4}
	if r.Retention > 0 {
		topic["retention"] = r.Retention.String()
		topic["keep_unconsumed"] = r.KeepUnconsumed
	}
	r.put(r.topicPath(), topic)
	for _, g := range r.Groups {
		r.put(r.groupPath(g.Name), object{
			"mode": g.Mode, "lease": g.Lease.String(), "max_attempts": g.MaxAttempts, "backoff": []string{"100ms"},
			"max_in_flight": mq.NonZero(g.MaxInFlight), "rate": mq.NonZero(g.Rate),
		})
		if g.Mode != api.GroupModeBroadcast {
			continue
		}
		// Seeks and retention heed only the consumers that a broadcast group knows.
		for _, name := range g.Consumers {
			insist(r.t, r.nodes[0], http.MethodPost, r.groupPath(g.Name)+"/receive", object{"consumer": name, "wait": "0s"}).Want(200)
		}
	}
}

// newClient makes a client that gives up soon, or one that waits out a frozen node to hear what it says on waking.
func (r *run) newClient(name string, patient bool) *client {
	c := &client{run: r, name: name, random: r.newRandom(), timeout: 2 * time.Second}
	if patient {
		c.timeout = 10 * time.Second
	}
	return c
}

// owe makes the audit wait for a message that is promised, but that no list shows on its way to the log.
func (r *run) owe(is func(history.Message) bool) {
	r.owedMu.Lock()
	defer r.owedMu.Unlock()
	r.owed = append(r.owed, is)
}

func (r *run) wants() []event {
	wants := slices.Clone(r.workload.wants)
	if r.pooled {
		wants = append(wants, viaPgBouncer)
	}
	return wants
}

// drain waits for the backlog to clear, and records the final state of the log and the groups.
// What does not clear fails the test, and is left for the checker to explain.
func (r *run) drain(auditor *client) {
	// A busy machine may need longer than the faults lasted to get to everything.
	if !r.eventually(func() bool { return len(r.missing(r.wants())) == 0 }) {
		r.t.Errorf("%s: this never happened: %q", r.topic, r.missing(r.wants()))
	}
	r.draining.Store(true)
	r.producers.stop()
	for _, step := range r.beforeAudit {
		step(auditor)
	}
	auditor.await("the timers to fire", func() bool {
		var page api.TimerPage
		return auditor.fetch(r.topicPath()+"/timers?limit=1", &page) && len(page.Timers) == 0
	})
	log := auditor.auditLog()
	for _, g := range r.Groups {
		auditor.await("the group "+g.Name+" to finish", func() bool { return auditor.auditGroup(g) })
	}
	for _, step := range r.afterAudit {
		step(auditor, log)
	}
	r.consumers.stop()
	auditor.await("the last floors, which may explain what groups and readers missed", func() bool {
		_, ok := auditor.getTopic()
		return ok
	})
}

// auditLog reads the log to its end, and on until all that is owed has come.
func (c *client) auditLog() []history.Message {
	audit := history.Op{Kind: history.Audit, Client: c.name, Start: time.Now()}
	cursor := ""
	c.await("the end of the log, and all that SQL and schedules owe it", func() bool {
		page := c.read(&cursor, "0s")
		audit.Messages = append(audit.Messages, page.Messages...)
		audit.Outcome = page.Outcome
		c.owed = slices.DeleteFunc(c.owed, func(is func(history.Message) bool) bool { return slices.ContainsFunc(page.Messages, is) })
		return page.Outcome == history.OK && len(page.Messages) == 0 && !page.Gap && len(c.owed) == 0
	})
	c.await("the floors of the log", func() bool {
		topic, ok := c.getTopic()
		audit.Floors = floorsOf(topic)
		return ok
	})
	audit.End = time.Now()
	c.record(audit)
	return audit.Messages
}

// auditGroup records a group's dead letters and counts, if it has no lag and stands still while they are read.
func (c *client) auditGroup(g history.Group) bool {
	audit := history.Op{Kind: history.AuditGroup, Outcome: history.OK, Client: c.name, Group: g.Name, Start: time.Now()}
	var before, after api.Group
	if !c.fetch(c.groupPath(g.Name), &before) || before.Lag > 0 {
		return false
	}
	letters, listed := c.allDeadLetters(g)
	if !listed || !c.fetch(c.groupPath(g.Name), &after) || after.Lag > 0 || after.Finished != before.Finished {
		return false
	}
	if after.Dead != int64(len(letters)) {
		c.t.Errorf("%s: the group %s counts %d dead letters, and lists %d", c.topic, g.Name, after.Dead, len(letters))
	}
	audit.End = time.Now()
	audit.Messages = letters
	audit.ExpiredCount = after.Expired
	audit.TTLExpired = after.TTLExpired
	for _, queue := range after.Queues {
		audit.Appended += queue.Head
	}
	c.record(audit)
	return true
}

func (c *client) await(what string, done func() bool) {
	if !c.eventually(done) {
		c.t.Errorf("%s: with every fault healed, waited in vain for %s", c.topic, what)
	}
}

// eventually reports whether a condition comes true in time. Unlike apitest's, it lets the test go on if not.
func (r *run) eventually(done func() bool) bool {
	for deadline := time.Now().Add(r.patience); !done(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.patience = apitest.Patience / 10 // the test has failed, and the rest of the drain only helps to explain why
			return false
		}
	}
	return true
}
