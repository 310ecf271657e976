package broker

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/halfpast/halfpast/internal/cadence"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/dispatch"
	"github.com/halfpast/halfpast/internal/wake"
)

const (
	// idleAfter is how long an actor or a tail is kept after its last use.
	idleAfter = 30 * time.Second
	// slowPoll is how often the node polls behind hints, in case one is lost.
	slowPoll = time.Second
	// quickPoll is how often it polls when it gets no hints, as behind a pooler.
	quickPoll = 50 * time.Millisecond
)

func (b *Broker) onResync(wake.Key) {
	b.topics.Clear()
	raise(b.pollNow)
}

// Run polls for what hints may have missed, and drops what is idle, until ctx ends.
func (b *Broker) Run(ctx context.Context) {
	polls := cadence.Of(b.repo.Namespace()).In(cadence.Waiters)
	swept := time.Now()
	for {
		period := quickPoll
		if b.hub.Listening() { // When that ends, a resync cuts the wait short.
			period = slowPoll
		}
		select {
		case <-ctx.Done():
			return
		case <-b.pollNow:
		case <-polls.Next(period):
		}
		if time.Since(swept) > slowPoll-quickPoll {
			swept = time.Now()
			b.Cache.Expire()
			b.dropIdle()
		}
		b.poll(ctx)
	}
}

// poll looks for what the waiters have not heard of. It costs nothing if there are none, and otherwise two queries and
// a load of each state that has both waiters and a backlog.
func (b *Broker) poll(ctx context.Context) {
	tails, actors := b.watched()
	if len(tails) == 0 {
		return
	}
	err := b.refreshTails(ctx, tails...)
	if err == nil {
		err = b.checkWatches(ctx, actors)
	}
	if err == nil || ctx.Err() != nil {
		return
	}
	b.Trouble.Report("poll", err)
	if mq.Transient(err) {
		return // the database is away, and the next poll tries again
	}
	// The next poll may well fail in the same way, so each state looks for itself: its waiters get their messages, or
	// an error of their own.
	for _, a := range actors {
		a.post(dispatch.StateChanged)
	}
}

// watched returns the tails that are worth polling, and the actors that wait on them.
func (b *Broker) watched() (tails []*tail, actors []*actor) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, t := range b.tails {
		if waiting, wanted := t.beginPoll(); wanted {
			tails = append(tails, t)
			actors = append(actors, waiting...)
		}
	}
	return tails, actors
}

func (b *Broker) checkWatches(ctx context.Context, actors []*actor) error {
	if len(actors) == 0 {
		return nil
	}
	groups := map[int64]struct{}{}
	for _, a := range actors {
		groups[a.key.ID] = struct{}{}
	}
	versions, err := b.repo.Groups.Versions(ctx, slices.Collect(maps.Keys(groups)))
	if err != nil {
		return err
	}
	for _, a := range actors {
		if a.watch().Stale(versions[a.key.ID], b.repo.Now()) {
			a.post(dispatch.StateChanged)
		}
	}
	return nil
}

// dropIdle forgets the actors, groups and tails that nobody has used for a while.
func (b *Broker) dropIdle() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for id, live := range b.groupsByID {
		for consumer, a := range live.actors {
			if a.idle() {
				delete(live.actors, consumer)
				a.tail.release()
			}
		}
		if len(live.actors) > 0 {
			continue
		}
		delete(b.groupsByID, id)
		if name := nameOf(live.group); b.groups[name] == live {
			delete(b.groups, name)
		}
	}
	maps.DeleteFunc(b.tails, func(_ int64, t *tail) bool { return t.idle() })
}
