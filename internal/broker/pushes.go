package broker

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/halfpast/halfpast/internal/cadence"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/wake"
	"github.com/halfpast/halfpast/repo"
)

const (
	// pushSweepEvery is how often a node looks at the next page of push groups, for work that nobody has in hand.
	pushSweepEvery = 2 * time.Second
	// pushLookEvery bounds how often it looks at those that hints and alarms name. The names that come between share a look.
	pushLookEvery = 10 * time.Millisecond
	// pushGrace is how long a node that is stopping waits for the replies to its pushes.
	pushGrace = 3 * time.Second
)

// pushes starts a pusher for each push group that has work, and only then, so an idle one costs a map entry.
//
// The node that appends a message starts the pushers of its topic. For everything else it looks at a group's stored
// state, and starts a pusher or sets an alarm: after a hint that the group has changed, when such an alarm rings, and in
// a slow sweep, which finds what a dead node has left. Pushers of several nodes may work on one group, as consumers do.
//
// Its lock comes before all of an actor's.
type pushes struct {
	broker   *Broker
	wake     chan struct{} // toLook has something
	unstored atomic.Int64  // pushes that have begun, and whose outcomes are not stored yet
	running  sync.WaitGroup

	mu      sync.Mutex
	launch  func(*pusher) // runs a pusher; nil unless one may start
	known   map[int64]*pushGroup
	byTopic map[int64]map[int64]*pushGroup
	toLook  map[int64]struct{}
	pushers map[int64]*pusher

	// The sweep's place. It belongs to the goroutine of run.
	round int
	after int64
}

// pushGroup is a push group as it was last seen.
type pushGroup struct {
	*mq.Group
	round int // of the sweep
}

func newPushes(b *Broker) *pushes {
	p := &pushes{
		broker: b, wake: make(chan struct{}, 1), known: map[int64]*pushGroup{}, byTopic: map[int64]map[int64]*pushGroup{},
		toLook: map[int64]struct{}{}, pushers: map[int64]*pusher{},
	}
	b.repo.Events().Appended.Subscribe(p.onAppend)
	b.hub.On(wake.Group, func(key wake.Key) { p.want(key.ID) })
	b.hub.On(wake.Lease, p.onAlarm)
	return p
}

// RunPushes sends the messages of push groups until ctx ends. Then it gives the pushes in flight a moment, and hands
// back those that have no reply by then.
func (b *Broker) RunPushes(ctx context.Context) {
	p := b.pushes
	sending, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	p.setLaunch(func(started *pusher) { started.run(sending) })
	p.run(ctx)
	b.Drain()
	p.setLaunch(nil)
	grace := time.AfterFunc(pushGrace, abandon)
	defer grace.Stop()
	p.running.Wait()
}

// Pushing reports whether this node has pushes in flight.
func (b *Broker) Pushing() bool { return b.pushes.unstored.Load() > 0 }

func (p *pushes) setLaunch(launch func(*pusher)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.launch = launch
}

func (p *pushes) run(ctx context.Context) {
	sweep := time.After(0)
	for {
		var err error
		select {
		case <-ctx.Done():
			return
		case <-sweep:
			err = p.sweep(ctx)
			if err == nil && p.round == 0 {
				sweep = time.After(0) // until it has seen them all once, it does not know whom an append is for
			} else {
				sweep = cadence.Of(p.broker.repo.Namespace()).In(cadence.Pushes).Next(pushSweepEvery)
			}
		case <-p.wake:
			err = p.look(ctx) // if it fails, the sweep makes up for it
			time.Sleep(pushLookEvery)
		}
		p.broker.Trouble.Report("push", err)
	}
}

func (p *pushes) onAppend(batches []mq.Batch) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, batch := range batches {
		for _, g := range p.byTopic[batch.TopicID] {
			if !g.Paused {
				p.start(g.Group)
			}
		}
	}
}

// onAlarm takes the alarms of all states. A pusher that is running hears of its own through its actor.
func (p *pushes) onAlarm(key wake.Key) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.known[key.ID] != nil && p.pushers[key.ID] == nil {
		p.wantLocked(key.ID)
	}
}

// want asks for a look at a group, which need not be a push group.
func (p *pushes) want(groupID int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.wantLocked(groupID)
}

func (p *pushes) wantLocked(groupID int64) {
	p.toLook[groupID] = struct{}{}
	raise(p.wake)
}

// raise signals on a channel that has room for one, unless a signal is there already.
func raise(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}

// look reads the groups that have been asked for.
func (p *pushes) look(ctx context.Context) error {
	p.mu.Lock()
	wanted := slices.Collect(maps.Keys(p.toLook))
	clear(p.toLook)
	p.mu.Unlock()
	for ids := range slices.Chunk(wanted, repo.PushPage) {
		statuses, err := p.broker.repo.Groups.Pushes(ctx, ids)
		if err != nil {
			return err
		}
		p.mu.Lock()
		for _, s := range statuses {
			p.take(s)
			ids = slices.DeleteFunc(ids, func(id int64) bool { return id == s.Group.ID })
		}
		for _, id := range ids {
			p.forget(id)
		}
		p.mu.Unlock()
	}
	return nil
}

// sweep reads the next page of push groups. After the last, it forgets those that the round has not seen.
func (p *pushes) sweep(ctx context.Context) error {
	statuses, err := p.broker.repo.Groups.PushesAfter(ctx, p.after)
	if err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, s := range statuses {
		p.take(s)
		p.after = s.Group.ID
	}
	if len(statuses) == repo.PushPage {
		return nil
	}
	for id, g := range p.known {
		if g.round != p.round {
			p.forget(id)
		}
	}
	p.round++
	p.after = 0
	return nil
}

// take acts on a push group's status. The caller holds p.mu.
func (p *pushes) take(s *repo.GroupStatus) {
	g := s.Group
	if s.Err != nil {
		p.broker.Trouble.Report("group", s.Err, "topic", g.Topic.Name, "group", g.Name)
		p.forget(g.ID)
		return
	}
	was := p.known[g.ID]
	p.remember(g)
	if running := p.pushers[g.ID]; running != nil {
		running.update(g)
	}
	at, hasWork := s.NextPush()
	switch {
	case hasWork && !at.After(p.broker.repo.Now()):
		p.start(g)
		return
	case hasWork:
		p.broker.Alarm(at, wake.Key{Kind: wake.Lease, ID: g.ID})
	}
	if was == nil || was.Paused && !g.Paused {
		p.wantLocked(g.ID) // an append since the status was read has started nothing
	}
}

func (p *pushes) remember(g *mq.Group) {
	seen := &pushGroup{Group: g, round: p.round}
	p.known[g.ID] = seen
	if p.byTopic[g.Topic.ID] == nil {
		p.byTopic[g.Topic.ID] = map[int64]*pushGroup{}
	}
	p.byTopic[g.Topic.ID][g.ID] = seen
}

func (p *pushes) forget(groupID int64) {
	g := p.known[groupID]
	if g == nil {
		return
	}
	delete(p.known, groupID)
	delete(p.byTopic[g.Topic.ID], groupID)
	if len(p.byTopic[g.Topic.ID]) == 0 {
		delete(p.byTopic, g.Topic.ID)
	}
}

// start makes sure that a group has a pusher. The caller holds p.mu.
func (p *pushes) start(g *mq.Group) {
	if p.pushers[g.ID] != nil || p.launch == nil || p.broker.stopped() {
		return
	}
	launch := p.launch
	started := newPusher(p.broker, g)
	p.pushers[g.ID] = started
	p.running.Go(func() {
		launch(started)
		p.ended(started)
	})
}

// ended takes a pusher off the list. It may have missed what came as it was leaving, so its group gets another look.
func (p *pushes) ended(over *pusher) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.pushers, over.groupID)
	p.wantLocked(over.groupID)
}
