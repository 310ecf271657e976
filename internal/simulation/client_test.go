package simulation

import (
	"slices"
	"time"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/dispatch"
	"github.com/halfpast/halfpast/internal/mq/group"
)

// client is a consumer. In the storm it is careless and unlucky; after it, it settles all that it gets.
type client struct {
	*world
	name    string
	streams bool
	seen    map[*mq.Message]bool

	stream  *stream          // the newest
	backlog []group.Delivery // what streams have brought, to be handled one by one
	busy    bool
	stall   bool // the next message on a stream takes several leases
}

type stream struct {
	actor   *actor
	request group.Request
	pending *request
	closed  bool
}

// request is a dispatch.Request with what the checks need to know of it.
type request struct {
	dispatch.Request
	client *client
	then   func(error)
	action *action
	last   settle // what its Settle last did
	stored bool   // a commit with its settle has been made
	gone   bool

	// As of its arrival.
	wouldGet int
	commits  int
	upsets   int
	// How many looks in a row have found it waiting while there was something for it.
	overlooked int
}

// action is what a client makes of some deliveries.
type action struct {
	verb       verb
	deliveries []group.Delivery
	delay      time.Duration // of a nack or a release
	pushed     group.Pushed  // of a push
}

type verb string

const (
	ack     verb = "ack"
	commit  verb = "commit"
	nack    verb = "nack"
	giveUp  verb = "nack as dead"
	release verb = "release"
	extend  verb = "extend"
	unsend  verb = "give-back"
	push    verb = "outcome of a push"
)

// settle is an action as one try applied it.
type settle struct {
	*request
	machine *group.Machine
	took    []group.Delivery // those that were not stale
	passed  []passage        // by a commit
}

// passage is the offsets of a queue that a commit has settled.
type passage struct {
	queue    int
	from, to int64
}

func receiptOf(g *mq.Group, d group.Delivery) mq.Receipt {
	return mq.Receipt{GroupID: g.ID, Queue: d.Queue, Offset: d.Offset, Token: d.Token}
}

func (r *request) apply(m *group.Machine) settle {
	if r.action.verb == push {
		return r.applyPush(m)
	}
	s := settle{request: r, machine: m}
	if r.action.verb == commit {
		for _, d := range r.action.deliveries {
			from := m.Queues[d.Queue].Committed()
			m.Commit(r.client.name, []api.Offset{{Queue: d.Queue, NextOffset: d.Offset + 1, Epoch: &d.Epoch}})
			if to := m.Queues[d.Queue].Committed(); to > from {
				s.passed = append(s.passed, passage{d.Queue, from, to})
			}
		}
		return s
	}
	var receipts, stale []mq.Receipt
	for _, d := range r.action.deliveries {
		receipts = append(receipts, receiptOf(m.Group, d))
	}
	switch r.action.verb {
	case ack:
		stale = m.Ack(receipts)
	case nack, giveUp:
		stale = m.Nack(receipts, group.Failure{Error: "no", Delay: &r.action.delay, Dead: r.action.verb == giveUp})
	case release:
		stale = m.ReleaseAfter(receipts, r.action.delay)
	case unsend:
		stale = m.GiveBack(receipts)
	case extend:
		stale = m.Extend(receipts, lease)
	}
	for i, d := range r.action.deliveries {
		if !slices.Contains(stale, receipts[i]) {
			s.took = append(s.took, d)
		}
	}
	return s
}

func (c *client) anyActor() *actor { return pick(c.world, c.nodes...).actor(c.name) }

// send gives a request to an actor.
func (c *client) send(a *actor, r *request) {
	if a.dead {
		c.after(c.hop(), func() { r.then(errCrashed) })
		return
	}
	r.client = c
	if r.action != nil {
		r.Settle = func(m *group.Machine) {
			r.last = r.apply(m)
			a.settles = append(a.settles, r.last)
		}
	}
	r.commits = c.counts["commits"]
	r.upsets = c.upsets
	if r.Receive != nil && !r.Wait && r.Settle == nil {
		r.wouldGet = c.db.wouldGet(*r.Receive, a.now())
	}
	a.open = append(a.open, r)
	a.post(&r.Request)
}

// act settles some deliveries on any node. It tries again if that fails, except in the storm.
func (c *client) act(todo *action, then func()) {
	c.send(c.anyActor(), &request{action: todo, then: func(err error) {
		if err != nil && !c.stormy {
			c.act(todo, then)
		} else {
			then()
		}
	}})
}

func (c *client) see(deliveries []group.Delivery) {
	if c.seen == nil {
		c.seen = map[*mq.Message]bool{}
	}
	for _, d := range deliveries {
		c.seen[d.Message] = true
	}
}

// giveBack does what the broker does with deliveries whose client has left.
func (c *client) giveBack(a *actor, deliveries []group.Delivery) {
	deliveries = slices.DeleteFunc(slices.Clone(deliveries), func(d group.Delivery) bool { return d.Repeat })
	if len(deliveries) > 0 {
		c.send(a, &request{action: &action{verb: unsend, deliveries: deliveries}, then: func(error) {}})
	}
}

func (c *client) newReceive() group.Request {
	return group.Request{Consumer: c.name, Max: pick(c.world, 1, 3, 10, 40), MaxBytes: pick(c.world, 4000, plenty, plenty)}
}

// success returns the action that settles deliveries.
func (c *client) success(deliveries []group.Delivery) *action {
	if c.db.group.ByOffset() && c.chance(0.7) {
		return &action{verb: commit, deliveries: deliveries}
	}
	return &action{verb: ack, deliveries: deliveries}
}

// failure returns what else becomes of a delivery, or nil if it succeeds.
func (c *client) failure(d group.Delivery) *action {
	poison := d.ID[0]%16 == 0
	if !c.stormy || !poison && c.chance(0.9) {
		return nil
	}
	return &action{
		verb: pick(c.world, nack, nack, nack, nack, release, extend, giveUp), deliveries: []group.Delivery{d},
		delay: pick(c.world, 0, 20*time.Millisecond, lease),
	}
}

func (c *client) start() {
	switch {
	case c.config.Push:
		c.push(c.anyActor(), false)
	case c.streams:
		c.openStream()
	default:
		c.poll(nil)
	}
}

// poll receives, and settles the last batch in the same request.
func (c *client) poll(carried *action) {
	a := c.anyActor()
	r := &request{action: carried}
	r.Receive = new(c.newReceive())
	// After the storm a poll waits for long, so that the next one cannot make up for a wake-up that was missed.
	wait := pick(c.world, 0, time.Minute, time.Minute)
	if c.stormy {
		wait = pick(c.world, 0, 0, c.upTo(5*time.Millisecond), c.upTo(lease), c.upTo(5*time.Second))
	}
	r.Wait = wait > 0
	r.then = func(err error) {
		switch {
		case r.gone && err == nil:
			c.giveBack(a, r.Deliveries)
			c.poll(nil)
		case err != nil:
			c.after(c.upTo(20*time.Millisecond), func() { c.poll(carried) })
		case len(r.Deliveries) == 0 || c.fault("lost delivery", 0.02):
			c.after(c.upTo(20*time.Millisecond), func() { c.poll(nil) })
		default:
			c.handleBatch(r.Deliveries)
		}
	}
	c.send(a, r)
	if c.fault("client that leaves", 0.02) {
		c.after(c.upTo(5*time.Millisecond), func() {
			r.gone = true
			a.post(dispatch.Withdrawal{Request: &r.Request, Gone: true})
		})
	} else if r.Wait {
		c.after(wait, func() { a.post(dispatch.Withdrawal{Request: &r.Request}) })
	}
}

func (c *client) handleBatch(deliveries []group.Delivery) {
	c.see(deliveries)
	work := c.upTo(10 * time.Millisecond)
	if c.fault("slow consumer", 0.03) {
		work = c.upTo(3 * lease)
	}
	var good []group.Delivery
	var failures []*action
	for _, d := range deliveries {
		if failure := c.failure(d); failure != nil {
			failures = append(failures, failure)
		} else {
			good = append(good, d)
		}
	}
	c.after(work, func() {
		for _, failure := range failures {
			c.act(failure, func() {})
		}
		switch {
		case len(good) == 0:
			c.poll(nil)
		case c.chance(0.7):
			c.poll(c.success(good))
		default:
			c.act(c.success(good), func() { c.poll(nil) })
		}
	})
}

func (c *client) openStream() {
	s := &stream{actor: c.anyActor(), request: c.newReceive()}
	s.request.Max = min(s.request.Max, 10)
	s.request.Stream = 1 + c.random.Int64N(1<<40)
	c.stream = s
	s.actor.post(dispatch.StreamOpened{Consumer: c.name})
	open := &request{then: func(err error) { c.onStream(s, err) }}
	open.Receive = &group.Request{Consumer: c.name}
	if c.db.group.ByOffset() {
		open.Settle = func(m *group.Machine) { s.request.Stream = m.OpenStream(c.name) }
	}
	c.send(s.actor, open)
}

// onStream goes on with a stream after one of its requests has been answered.
func (c *client) onStream(s *stream, err error) {
	r := s.pending
	switch {
	case r != nil && err == nil && s.closed:
		c.giveBack(s.actor, r.Deliveries)
	case r != nil && err == nil && r.Replaced:
		c.counts["streams replaced"]++
		s.closed = true
	case r != nil && err == nil:
		c.see(r.Deliveries)
		c.backlog = append(c.backlog, r.Deliveries...)
		c.work()
	}
	if err != nil || s.closed {
		s.closed = true
		s.actor.post(dispatch.StreamClosed{Consumer: c.name})
		if c.stream == s {
			c.after(c.upTo(20*time.Millisecond), c.openStream)
		}
		return
	}
	s.pending = &request{then: func(err error) { c.onStream(s, err) }}
	s.pending.Request = dispatch.Request{Receive: &s.request, Wait: true, Resumed: true}
	c.send(s.actor, s.pending)
}

// dropStream breaks the client's stream. Its node may notice only after the next one is open.
func (c *client) dropStream() {
	s := c.stream
	if s == nil || s.pending == nil || s.closed {
		return
	}
	c.openStream()
	c.after(c.upTo(lease), func() {
		s.closed = true
		s.pending.gone = true
		s.actor.post(dispatch.Withdrawal{Request: &s.pending.Request, Gone: true})
	})
}

// work handles the next of a stream's deliveries. A full window takes longer than one lease.
func (c *client) work() {
	if c.busy || len(c.backlog) == 0 {
		return
	}
	d := c.backlog[0]
	c.backlog = c.backlog[1:]
	c.busy = true
	work := c.upTo(10 * time.Millisecond)
	switch {
	case c.stall:
		c.stall = false
		work = lease * 5 / 2
	case d.ID[1] == slowMark:
		work = lease / 7
	case c.fault("slow consumer", 0.01):
		work = c.upTo(3 * lease)
	}
	todo := c.failure(d)
	if todo == nil {
		todo = c.success([]group.Delivery{d})
	}
	c.after(work, func() {
		c.act(todo, func() {
			c.busy = false
			c.work()
		})
	})
}
