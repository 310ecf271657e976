package broker

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/dispatch"
	"github.com/halfpast/halfpast/internal/wake"
	"github.com/halfpast/halfpast/repo"
)

type groupName struct{ topic, group string }

func nameOf(g *mq.Group) groupName { return groupName{g.Topic.Name, g.Name} }

// liveGroup is a group that has consumers on this node. Broker.mu guards it.
type liveGroup struct {
	group  *mq.Group         // the newest settings that any of its actors has loaded
	actors map[string]*actor // by the name of their state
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
		refusal = fn(cached)
		if refusal == nil || mq.Transient(refusal) {
			return refusal
		}
	}
	g, err := b.repo.Groups.Get(ctx, topic, name)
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
		b.groupsByID[g.ID] = live
		b.groups[nameOf(g)] = live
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
	if g.Version >= live.group.Version {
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
		a.post(dispatch.StateChanged)
	}
}

// onStateHint takes another node's word that it has stored a state, or this node's own alarm for it.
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
		a.post(dispatch.AlarmRang)
	default:
		a.post(dispatch.StateChanged)
	}
}

// goneAs turns a deleted topic into the refusal that the caller's path calls for.
func goneAs(err error, refusal *mq.Error) error {
	if errors.Is(err, repo.ErrTopicGone) {
		return refusal
	}
	return err
}
