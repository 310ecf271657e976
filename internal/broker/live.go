package broker

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/wake"
	"github.com/halfpast/halfpast/repo"
)

const (
	idleAfter = 30 * time.Second
	slowPoll  = time.Second           // behind hints, in case one is lost
	quickPoll = 50 * time.Millisecond // with no hints, as behind a pooler
)

type groupName struct{ topic, group string }

// liveGroup is a group that has consumers on this node. Broker.mu guards it.
type liveGroup struct {
	group  *mq.Group
	actors map[string]*actor
}

// withGroup runs fn on a cached group. If fn is refused and the group turns out to have been made anew, it runs again.
func (b *Broker) withGroup(ctx context.Context, topic, name string, fn func(*mq.Group) error) error {
	b.mu.Lock()
	var cached *mq.Group
	if live := b.groups[groupName{topic, name}]; live != nil {
		cached = live.group
	}
	b.mu.Unlock()
	var refusal error
	if cached != nil {
		if refusal = fn(cached); refusal == nil || mq.Transient(refusal) {
			return refusal
		}
	}
	g, err := b.repo.Group(ctx, topic, name)
	switch {
	case err != nil:
		return err
	case cached != nil && cached.ID == g.ID:
		return refusal
	}
	return fn(g)
}

// useActor returns the actor of one of a group's states, for the caller to give to releaseActor.
func (b *Broker) useActor(g *mq.Group, consumer string) *actor {
	b.mu.Lock()
	defer b.mu.Unlock()
	live := b.groupsByID[g.ID]
	if live == nil {
		live = &liveGroup{group: g, actors: map[string]*actor{}}
		b.groupsByID[g.ID], b.groups[groupName{g.Topic.Name, g.Name}] = live, live
	}
	a := live.actors[consumer]
	if a == nil {
		a = newActor(b, b.useTail(g.Topic), live.group, consumer)
		live.actors[consumer] = a
	}
	a.users++
	return a
}

func (b *Broker) releaseActor(a *actor) {
	b.mu.Lock()
	defer b.mu.Unlock()
	a.release()
}

// noteGroup shares newer settings with the group's other actors, so that each need not load and compile them.
func (b *Broker) noteGroup(g *mq.Group) *mq.Group {
	b.mu.Lock()
	defer b.mu.Unlock()
	live := b.groupsByID[g.ID]
	if live == nil {
		return g
	}
	if g.Version > live.group.Version {
		live.group = g
	}
	return live.group
}

func (b *Broker) actors(groupID int64) []*actor {
	b.mu.Lock()
	defer b.mu.Unlock()
	if live := b.groupsByID[groupID]; live != nil {
		return slices.Collect(maps.Values(live.actors))
	}
	return nil
}

func (b *Broker) onGroupHint(key wake.Key) {
	for _, a := range b.actors(key.ID) {
		a.invalidate()
	}
}

func (b *Broker) onStateHint(key wake.Key) {
	b.mu.Lock()
	var a *actor
	if live := b.groupsByID[key.ID]; live != nil {
		a = live.actors[key.Name]
	}
	b.mu.Unlock()
	switch {
	case a == nil:
	case key.Kind == wake.Lease:
		a.kick(false)
	default:
		a.invalidate()
	}
}

func (b *Broker) onResync(wake.Key) {
	b.topics.Clear()
	select {
	case b.pollNow <- struct{}{}:
	default:
	}
}

// Run polls for what hints may have missed, and drops what is idle, until ctx ends.
func (b *Broker) Run(ctx context.Context) {
	for last := time.Now(); ; {
		select {
		case <-ctx.Done():
			return
		case <-b.pollNow:
		case <-time.After(quickPoll):
			if b.hub.Listening() && time.Since(last) < slowPoll {
				continue
			}
		}
		last = time.Now()
		b.cache.expire()
		if err := b.poll(ctx); err != nil && !mq.Transient(err) {
			b.Log.Error("polling failed", "error", err)
		}
	}
}

// poll costs two queries however many consumers wait, and one for each state that has both waiters and work.
func (b *Broker) poll(ctx context.Context) error {
	tails, versions, busy := b.sweep()
	for _, a := range busy {
		a.invalidate()
	}
	if len(tails) == 0 {
		return nil
	}
	if err := b.refreshTails(ctx, tails...); err != nil || len(versions) == 0 {
		return err
	}
	stored, err := b.repo.GroupVersions(ctx, slices.Collect(maps.Keys(versions)))
	for id, version := range versions {
		if err == nil && stored[id] != version {
			b.onGroupHint(wake.Key{ID: id})
		}
	}
	return err
}

// sweep drops what is idle, and returns what is left to poll.
func (b *Broker) sweep() (tails []*tail, versions map[int64]int64, busy []*actor) {
	b.mu.Lock()
	defer b.mu.Unlock()
	versions = map[int64]int64{}
	for id, live := range b.groupsByID {
		for consumer, a := range live.actors {
			if a.idle() {
				delete(live.actors, consumer)
				a.tail.release()
			} else if a.busy.Load() {
				busy = append(busy, a)
			}
		}
		if len(live.actors) > 0 {
			versions[id] = live.group.Version
			continue
		}
		delete(b.groupsByID, id)
		if name := (groupName{live.group.Topic.Name, live.group.Name}); b.groups[name] == live {
			delete(b.groups, name)
		}
	}
	for id, t := range b.tails {
		if t.idle() {
			delete(b.tails, id)
		} else {
			tails = append(tails, t)
		}
	}
	return tails, versions, busy
}

// goneAs turns a deleted topic into the refusal that the caller's path calls for.
func goneAs(err error, refusal *mq.Error) error {
	if errors.Is(err, repo.ErrTopicGone) {
		return refusal
	}
	return err
}
