package broker

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/wake"
)

const (
	idleAfter = 30 * time.Second
	slowPoll  = time.Second           // behind hints, in case one is lost
	quickPoll = 50 * time.Millisecond // with no hints, as behind a pooler
)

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
		b.cache.Expire()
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
	stored, err := b.repo.Groups.Versions(ctx, slices.Collect(maps.Keys(versions)))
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
