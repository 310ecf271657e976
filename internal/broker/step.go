package broker

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/group"
	"github.com/halfpast/halfpast/internal/wake"
	"github.com/halfpast/halfpast/repo"
)

const (
	maxStepTries = 6
	// contention is how long after losing to another node an actor locks its state before each step.
	contention = time.Second
)

// attempt is one try at a step. Nothing in it holds until it is stored.
type attempt struct {
	arrivals []*op
	fresh    bool // the state was loaded for it
	machine  *group.Machine
	served   []*op
	cut      bool // there may be more to find than it had room to look at
}

// step applies the new ops and serves the waiters. It works from the cached state when it can: if the write of the
// next version succeeds, the cache was fresh, and the step has cost one round trip.
func (a *actor) step(arrivals []*op, stale bool) {
	var err error
	for range maxStepTries {
		try := &attempt{arrivals: arrivals, fresh: stale || a.mustLoad(arrivals)}
		err = a.try(try)
		if err == nil && (try.fresh || try.machine.Dirty || !slices.ContainsFunc(arrivals, (*op).needsProof)) {
			a.conclude(try)
			return
		}
		for _, o := range try.served {
			o.out, o.replaced = nil, false
		}
		if stale = true; err != nil {
			a.snapshot.State = nil
		}
		if errors.Is(err, repo.ErrConflict) {
			a.contendedUntil = time.Now().Add(contention)
		} else if err != nil && !errors.Is(err, errLogMoved) {
			a.fail(arrivals, goneAs(err, mq.NoGroup(a.tail.topic.Name, a.snapshot.Group.Name)))
			return
		}
	}
	a.fail(arrivals, &mq.Error{Code: api.ProblemCodeUnavailable, Detail: "the group keeps changing; try again", Cause: err})
}

func (o *op) needsProof() bool { return !o.resumed }

// mustLoad reports whether the cache will not do: it is missing or behind, or it has too little for a new receive,
// which must get all that is ready even if another node took it in an instant ago. A long poll is spared that if
// there is no other node.
func (a *actor) mustLoad(arrivals []*op) bool {
	bounds, behind := a.tail.view()
	if a.snapshot.State == nil || behind || bounds.Era != a.snapshot.Bounds.Era {
		return true
	}
	var short int64
	alone := a.broker.hub.Alone()
	for _, o := range arrivals {
		if o.receive != nil && o.needsProof() && (!o.wait || !alone) {
			short += int64(o.receive.Max)
		}
	}
	for queue := range a.snapshot.State.Queues {
		short -= max(bounds.Heads[queue]-a.snapshot.State.Queues[queue].Next, 0)
	}
	return short > 0
}

func (a *actor) try(try *attempt) error {
	ctx, r, s := context.Background(), a.broker.repo, &a.snapshot
	locked := time.Now().Before(a.contendedUntil)
	if try.fresh = try.fresh || locked; try.fresh {
		s.Group = a.broker.noteGroup(s.Group)
		a.tail.beginRead()
	}
	if locked {
		return r.States.Step(ctx, s, func(reader repo.Reader) (*group.Effects, error) { return a.apply(try, reader) })
	}
	if try.fresh {
		if err := r.States.Load(ctx, s); err != nil {
			return err
		}
	}
	effects, err := a.apply(try, r.Log.Reader(ctx))
	if err != nil || effects == nil {
		return err
	}
	return r.States.Save(ctx, s, effects)
}

// apply runs the state machine, and returns the effects to store, or nil if nothing changed.
func (a *actor) apply(try *attempt, reader repo.Reader) (*group.Effects, error) {
	s, now := &a.snapshot, a.broker.repo.Now()
	if try.fresh {
		a.broker.noteGroup(s.Group)
		a.tail.learn(&s.Bounds)
	}
	bounds, _ := a.tail.view()
	if bounds.Era != s.Bounds.Era {
		return nil, errLogMoved
	}
	m := group.Begin(s.State, s.Group, bounds, now)
	log := a.broker.newSource(a.tail, reader, bounds.Era)
	log.snapshot, m.Log, try.machine = s, log, m
	log.ahead = func(queue int, from int64) int {
		switch {
		case from < m.Queues[queue].Next && m.Group.Mode != mq.ModeOrdered:
			return 16 // a retry, whose neighbours are most likely settled
		case reader.Locked() && m.Group.Filter == nil:
			return a.demand() // another node will take what comes after
		}
		return readAhead
	}
	if err := a.prepare(m, reader); err != nil {
		return nil, err
	}
	for _, o := range try.arrivals {
		if o.settle != nil {
			o.settle(m)
		}
	}
	a.noteConsumers(m, now)
	a.serve(try, m)
	if try.cut = log.cut; log.err != nil || !m.Dirty {
		return nil, log.err
	}
	return &m.Effects, nil
}

// prepare loads what the waiters need: a place for a new broadcast consumer, and the retries that are due.
func (a *actor) prepare(m *group.Machine, reader repo.Reader) error {
	if a.waiters.Len() == 0 {
		return nil
	}
	if m.Absent {
		offsets, err := reader.Offsets(m.Group.Topic.ID, m.Group.Start)
		if err != nil {
			return err
		}
		m.Join(offsets)
	}
	if m.RetriesWanted(1<<30) == 0 {
		return nil
	}
	wanted := m.RetriesWanted(a.demand())
	if wanted == 0 {
		return nil
	}
	retries, err := reader.Retries(&a.snapshot, wanted+1)
	if err == nil {
		m.Resume(retries, wanted)
	}
	return err
}

// demand is about how many messages the waiters that are not yet served would take.
func (a *actor) demand() (n int) {
	for e := a.waiters.Front(); e != nil && n < a.broker.Limits.Max; e = e.Next() {
		if o := e.Value.(*op); len(o.out) == 0 {
			n += o.receive.Max
		}
	}
	return max(n, 1)
}

func (a *actor) noteConsumers(m *group.Machine, now time.Time) {
	const tidyAt = 4096 // other modes need no list of consumers, so theirs is only kept from growing
	a.mu.Lock()
	crowded := len(a.seen) > tidyAt+2*a.waiters.Len()
	a.mu.Unlock()
	if m.Absent || !m.Group.ByOffset() && !crowded {
		return
	}
	work := m.Lag() > 0
	a.eachActive(now, m.Group.Lease, func(consumer string, p *presence, until time.Time) {
		if p.polls > 0 || m.Group.Mode == mq.ModeCluster {
			m.Attend(consumer, until, work || !p.noted)
			p.noted = true
		}
	})
}

// serve gives what is ready to the waiters, longest waiting first.
func (a *actor) serve(try *attempt, m *group.Machine) {
	byOffset, work := m.Group.ByOffset(), m.Lag() > 0
	for e := a.waiters.Front(); e != nil && (work || byOffset); e = e.Next() {
		o := e.Value.(*op)
		if o.replaced = o.receive.Stream != 0 && m.Replaced(o.receive.Consumer, o.receive.Stream); o.replaced {
			try.served = append(try.served, o)
			continue
		}
		if !work || o.ctx.Err() != nil || m.Room(*o.receive) <= 0 {
			continue
		}
		if o.out = m.Receive(*o.receive); len(o.out) > 0 {
			try.served = append(try.served, o)
		} else if !byOffset {
			return // what one could not get, none can
		}
	}
}

// conclude answers the ops of a step that is stored, and plans the next.
func (a *actor) conclude(try *attempt) {
	m, key := try.machine, wake.Key{Kind: wake.State, ID: a.snapshot.Group.ID, Name: a.snapshot.Consumer}
	unproved := false
	for _, o := range try.arrivals {
		if o.settled = o.settle != nil; o.receive == nil {
			a.finish(o, nil)
		} else if len(o.out) == 0 && o.needsProof() && !try.fresh && (!o.wait || !a.broker.hub.Alone()) {
			unproved = true
		}
	}
	for _, o := range try.served {
		a.finish(o, nil)
	}
	waiting := a.waiters.Len() > 0
	// Retries are loaded only at the start of a step, and only as many as were asked for then.
	moreRetries := len(m.Unpark) > 0 && m.RetriesWanted(1) > 0
	if waiting && (unproved || try.cut || moreRetries) {
		a.kick(unproved)
	} else {
		for _, o := range a.brief {
			if o.place != nil {
				a.finish(o, nil)
			}
		}
		a.brief = nil
	}
	if m.Dirty {
		a.broker.hub.WakePeers(key)
	}
	a.busy.Store(waiting && m.Lag() > 0)
	at, ok := m.Wake(waiting)
	// A lingering settle must be stored before its lease ends. With other nodes it would cost the next step a load.
	if a.deferUntil = (time.Time{}); ok && m.AllOut() && a.broker.hub.Alone() {
		a.deferUntil = at.Add(-2 * linger)
	}
	if ok && (at.Before(a.alarm) || a.alarm.UnixMilli() <= m.Now()) {
		a.alarm, key.Kind = at, wake.Lease
		a.broker.Alarm(at, key)
	}
}
