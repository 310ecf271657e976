package dispatch

import (
	"container/list"
	"slices"
	"time"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/group"
)

const (
	// maxTries bounds how often one step is tried.
	maxTries = 6
	// contention is how long after losing to another node a core locks the state before each step.
	contention = time.Second
)

// step applies the requests that have come since the last one, and serves the waiters. It works from the cached state
// when it can: if the next version is then stored, the cache was fresh, and the step has cost one round trip.
type step struct {
	arrivals []*Request
	tries    int
	try
}

// try is one go at a step. Nothing in it holds until it is stored.
type try struct {
	stage  stage
	call   Call // the one whose result is awaited
	locked bool // it takes the state's lock, as another node is busy with it too
	fresh  bool // it loads the state
	late   bool // some of its requests came after it had asked for that

	ahead   struct{ queues, withBacklog int } // how many readAhead has looked at
	bounds  mq.Bounds                         // of the cached state's era
	machine *group.Machine
	log     view
	next    *list.Element // the waiter to serve next
	served  []*Request
	cut     bool // there may be more to find than it had room to look at
}

// stage is what a try does next. Each stage makes at most one call, and the following one runs after its result.
type stage uint8

const (
	readingAhead stage = iota
	loading
	joining
	resuming
	settling
	serving
	storing
	concluding
)

// begin starts a step with all that has come since the last.
func (c *Core) begin(now time.Time) {
	c.step = &step{}
	c.due = false
	c.news = false
	c.lingering = false
	c.admit()
	tail := c.node.Tail()
	c.beginTry(c.stale || c.mustLoad(tail), now)
	c.step.bounds = tail.Bounds
}

// admit takes the arrivals into the step.
func (c *Core) admit() {
	for _, r := range c.arrivals {
		if r.Receive == nil {
			continue
		}
		r.place = c.waiters.PushBack(r)
		if !r.Wait {
			c.brief = append(c.brief, r)
		}
	}
	c.step.arrivals = append(c.step.arrivals, c.arrivals...)
	c.arrivals = nil
}

// admitLate takes in what has come while the try waited for the state's lock, so that each turn at it does more. The
// heads may be older than those requests, so there must be enough for them without a newer look.
func (c *Core) admitLate() {
	s := c.step
	if len(c.arrivals) > 0 && !c.comesUpShort(slices.Concat(s.arrivals, c.arrivals), s.bounds) {
		c.admit()
		s.late = true
	}
}

func (c *Core) beginTry(load bool, now time.Time) {
	locked := within(contention, c.lostAt, now)
	c.step.try = try{locked: locked, fresh: load || locked, log: view{node: c.node}}
	c.step.tries++
}

// mustLoad reports whether the cache will not do: it is missing or behind, or it has too little for the receives that
// must get all that is ready, even what another node took in an instant ago.
func (c *Core) mustLoad(tail Tail) bool {
	if c.state == nil || tail.Gone || tail.Era != c.era {
		return true
	}
	if tail.Behind && c.waiters.Len() > 0 {
		return true
	}
	return c.comesUpShort(c.step.arrivals, tail.Bounds)
}

func (c *Core) comesUpShort(requests []*Request, bounds mq.Bounds) bool {
	var short int64
	for _, r := range requests {
		if c.needsHeads(r) {
			short += int64(r.Receive.Max)
		}
	}
	for queue := range c.state.Queues {
		short -= max(bounds.Heads[queue]-c.state.Queues[queue].Next, 0)
	}
	return short > 0
}

// needsHeads reports whether a request may come up short only by the database's own word on where the log ends. A long
// poll on a lone node need not ask, as every append passes through that node.
func (c *Core) needsHeads(r *Request) bool {
	return r.Receive != nil && !r.Resumed && (!r.Wait || !c.node.Alone())
}

// advance runs one stage of the try. A stage that can need many calls stays current until it needs no more.
func (c *Core) advance(now time.Time) {
	s := c.step
	var call Call
	var repeat bool
	switch s.stage {
	case readingAhead:
		call = c.readAhead(now)
		repeat = call != nil
	case loading:
		call = c.load()
	case joining:
		call = c.join(now)
	case resuming:
		call = c.resume()
	case settling:
		c.settle(now)
	case serving:
		call = c.serve(now)
		repeat = call != nil
	case storing:
		call = c.store()
	case concluding:
		c.conclude(now)
		return
	}
	if !repeat {
		s.stage++
	}
	s.call = call
	c.out.Call = call
}

// takeResult takes what the store made of the try's call.
func (c *Core) takeResult(result Event, now time.Time) {
	s := c.step
	call := s.call
	s.call = nil
	switch result := result.(type) {
	case Loaded:
		c.group = result.Group
		c.state = result.State
		c.era = result.Bounds.Era
		s.bounds = result.Bounds
		if s.locked {
			c.admitLate()
		}
	case Offsets:
		s.machine.Join(result)
	case Retries:
		s.machine.Resume(result, call.(ReadRetries).Limit-1)
	case Messages:
		c.noteRead(result, now)
	case Letters:
		s.log.addLetters(call.(ReadLetters).Numbers[0], result)
	case Stored:
	case Conflict:
		c.lostAt = now
		c.state = nil
		c.retry(now)
	case LogMoved:
		c.state = nil
		c.retry(now)
	}
}

func (c *Core) load() Call {
	if !c.step.fresh {
		return nil
	}
	c.stale = false // before the load, so that a hint that comes during it is kept
	if c.step.locked {
		return Lock{Whole: c.state == nil}
	}
	return Load{Whole: c.state == nil}
}

// join starts the state machine, and finds a place for a broadcast consumer that has none.
func (c *Core) join(now time.Time) Call {
	s := c.step
	// The tail may know of later appends than the load did. If it is of another era, one of the two is from before a
	// failover; the loaded bounds at least belong with the loaded state, and the store checks their era.
	if tail := c.node.Tail(); tail.Era == c.era {
		s.bounds = tail.Bounds
	}
	s.machine = group.Begin(c.state, c.group, s.bounds, now)
	s.machine.Log = &s.log
	if s.log.era != c.era {
		s.log = view{node: c.node, era: c.era} // what was read ahead of the load may be from a log that is gone
	}
	if s.machine.Absent && c.waiters.Len() > 0 {
		return ReadStart{}
	}
	return nil
}

// resume loads the parked messages that are due, as far as the waiters could take them.
func (c *Core) resume() Call {
	m := c.step.machine
	if c.waiters.Len() == 0 || m.RetriesWanted(maxDemand) == 0 {
		return nil
	}
	wanted := m.RetriesWanted(c.demand().messages)
	if wanted == 0 {
		return nil
	}
	return ReadRetries{Limit: wanted + 1} // the one more says when the next is due
}

func (c *Core) settle(now time.Time) {
	s := c.step
	for _, r := range s.arrivals {
		if r.Settle != nil {
			r.Settle(s.machine)
		}
	}
	c.consumers.attend(s.machine, now)
	if c.hasFavourite() {
		c.reviewFavourite(now)
	}
	s.next = c.waiters.Front()
}

func (c *Core) store() Call {
	s := c.step
	switch {
	case s.locked && s.machine.Dirty:
		return Commit{Effects: &s.machine.Effects}
	case s.locked:
		return Commit{}
	case s.machine.Dirty:
		return Save{Effects: &s.machine.Effects}
	}
	return nil
}

// retry throws a try away, and makes another from a state that is loaded afresh.
func (c *Core) retry(now time.Time) {
	if c.step.tries == maxTries {
		c.fail(mq.Unavailable(nil, "the group keeps changing; try again"), now)
		return
	}
	for _, r := range c.step.served {
		r.unserve()
	}
	c.beginTry(true, now)
}

func (r *Request) unserve() {
	r.Deliveries = nil
	r.Replaced = false
}

// conclude answers the requests of a try whose changes are stored, and plans the next step.
func (c *Core) conclude(now time.Time) {
	s := c.step
	m := s.machine
	if s.fresh || m.Dirty {
		c.provedAt = now
	} else if slices.ContainsFunc(s.arrivals, func(r *Request) bool { return !r.Resumed }) {
		c.retry(now) // it neither loaded nor stored, so its answers might come from a state that is out of date
		return
	}
	c.out.Prefetch = c.prefetches(now)
	c.favourite.next = c.state.Queues[c.favourite.queue].Next
	c.step = nil
	c.out.Again = true
	c.out.Changed = m.Dirty

	var unproved bool // a receive found nothing, by heads that it cannot go by
	for _, r := range s.arrivals {
		r.settled = r.Settle != nil
		if r.Receive == nil {
			c.answer(r, nil, now)
		} else if len(r.Deliveries) == 0 && (!s.fresh || s.late) && c.needsHeads(r) {
			unproved = true
		}
	}
	for _, r := range s.served {
		r.Group = m.Group
		r.LeasedAt = time.UnixMilli(m.Now())
		c.answer(r, nil, now)
	}
	c.refuseOtherKind(m, now)
	// Retries are loaded only at the start of a step, and only as many as were wanted then.
	if c.waiters.Len() > 0 && (unproved || s.cut || m.RetriesWanted(1) > 0) {
		c.news = true
		c.stale = c.stale || unproved
	} else {
		for _, r := range c.brief {
			c.answer(r, nil, now)
		}
		c.brief = nil
	}
	c.plan(m)
}

// refuseOtherKind ends the consumers' waits in a push group, and a pusher's in a pull group. A PUT can turn either into
// the other while they wait.
func (c *Core) refuseOtherKind(m *group.Machine, now time.Time) {
	if m.Group.Push == nil && c.pushers == 0 {
		return
	}
	for e := c.waiters.Front(); e != nil; {
		r := e.Value.(*Request)
		e = e.Next()
		switch {
		case m.Serves(r.Receive):
		case r.Receive.Push:
			c.answer(r, m.Group.RequirePush(), now)
		default:
			c.answer(r, m.Group.RefusePull(), now)
		}
	}
}

// plan sets the alarm for the next instant at which time alone changes the state, and says how long acks may linger.
func (c *Core) plan(m *group.Machine) {
	c.backlog = m.Lag() > 0
	c.deferUntil = time.Time{}
	at, ok := m.Wake(c.waiters.Len() > 0)
	if !ok {
		return
	}
	// A lingering ack must be stored before its lease ends. Only a lone node lets one linger: with others, the wait
	// would make its cached state stale.
	if m.AllOut() && c.node.Alone() {
		c.deferUntil = at.Add(-2 * linger)
	}
	if at.Before(c.alarm) || c.alarm.UnixMilli() <= m.Now() {
		c.alarm = at
		c.out.Alarm = at
	}
}

// fail gives a step up. It ends the waiters too, so that they learn of the trouble and can go to another node.
func (c *Core) fail(err error, now time.Time) {
	if c.step != nil {
		for _, r := range c.step.arrivals {
			if !r.over {
				r.unserve()
				c.answer(r, err, now)
			}
		}
	}
	for c.waiters.Len() > 0 {
		r := c.waiters.Front().Value.(*Request)
		r.unserve()
		if r.settled && r.Receive.Stream == 0 && mq.CodeOf(err) == api.ProblemCodeUnavailable {
			c.answer(r, nil, now) // the error says that nothing was written, but an earlier step stored this one's acks
		} else {
			c.answer(r, err, now)
		}
	}
	c.step = nil
	c.state = nil
	c.brief = nil
	c.out.Call = nil
	c.out.Failure = err
	c.out.Again = true
}
