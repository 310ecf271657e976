package broker

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/dispatch"
	"github.com/halfpast/halfpast/internal/wake"
)

// tail is what this node knows of the end of a topic's log. It exists while the topic has readers here.
type tail struct {
	topic mq.TopicRef
	usage // guarded by Broker.mu

	mu         sync.Mutex
	log        dispatch.Tail
	refreshing bool                // a goroutine is reading the bounds after a hint
	changed    chan struct{}       // for readers without a group: closed on the next change, and nil while none waits
	waiting    map[*actor]struct{} // those whose consumers wait for the log to grow
	waited     bool                // some actor has waited since the last poll
}

// usage keeps a cached thing from being dropped while, or just after, it is used.
type usage struct {
	users    int
	lastUsed time.Time
}

func (u *usage) release() {
	u.users--
	u.lastUsed = time.Now()
}

func (u *usage) idle() bool { return u.users == 0 && time.Since(u.lastUsed) > idleAfter }

// useTail returns a topic's tail, for the caller to release. The caller holds b.mu.
func (b *Broker) useTail(topic mq.TopicRef) *tail {
	t := b.tails[topic.ID]
	if t == nil {
		t = &tail{topic: topic, waiting: map[*actor]struct{}{}}
		b.tails[topic.ID] = t
	}
	t.users++
	return t
}

func (b *Broker) tail(topicID int64) *tail {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.tails[topicID]
}

// Appended takes in what this node has just committed, and wakes whoever waits for it, here and elsewhere.
func (b *Broker) Appended(batches []mq.Batch) {
	for _, batch := range batches {
		b.hub.WakePeers(wake.Key{Kind: wake.Topic, ID: batch.TopicID})
		t := b.tail(batch.TopicID)
		if t == nil {
			continue
		}
		last := batch.Messages[len(batch.Messages)-1]
		b.Cache.Add(batch.Clone())
		if !t.advance(batch.Era, last) {
			b.onTopicHint(wake.Key{ID: batch.TopicID})
		}
	}
}

// advance moves a head past a message. It reports false if the message is from another era than the bounds.
func (t *tail) advance(era int64, last *mq.Message) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if era != t.log.Era {
		return false
	}
	if t.log.Advance(last) {
		t.wake(nil)
	}
	return true
}

// learn takes in bounds from the database, or nil if the topic is gone. If an actor read them, it is about to look at
// them, and so is not woken.
func (t *tail) learn(read *mq.Bounds, by *actor) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.log.Learn(read) {
		t.wake(by)
	}
}

// wake tells of a change to all who wait, but one. The caller holds t.mu.
func (t *tail) wake(except *actor) {
	if t.changed != nil {
		close(t.changed)
		t.changed = nil
	}
	for a := range t.waiting {
		if a != except {
			a.post(dispatch.LogGrew)
		}
	}
}

func (t *tail) known() dispatch.Tail {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.log
}

// view returns the bounds, and whether they are known to be behind.
func (t *tail) view() (bounds mq.Bounds, behind bool) {
	log := t.known()
	return log.Bounds, log.Behind || log.Gone
}

// watch returns the bounds, and a channel that closes when they are out of date.
func (t *tail) watch() (bounds mq.Bounds, gone bool, changed <-chan struct{}) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.changed == nil {
		t.changed = make(chan struct{})
	}
	return t.log.Bounds, t.log.Gone, t.changed
}

// setWaiting says whether an actor has consumers that wait for the log to grow.
func (t *tail) setWaiting(a *actor, waiting bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if waiting {
		t.waiting[a] = struct{}{}
		t.waited = true
	} else {
		delete(t.waiting, a)
	}
}

// awaited reports whether anyone waits for the log to grow. The caller holds t.mu.
func (t *tail) awaited() bool { return t.changed != nil || len(t.waiting) > 0 }

// beginPoll returns the actors that wait, and whether the tail is in use and so worth polling. One that is not counts
// as behind from now on, so that its next reader asks the database.
func (t *tail) beginPoll() (waiting []*actor, wanted bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	wanted = t.waited || t.awaited()
	t.waited = false
	if !wanted {
		t.log.Behind = true
		return nil, false
	}
	return slices.Collect(maps.Keys(t.waiting)), true
}

// beginRead comes before a read of the bounds, so that a hint that arrives during the read is not lost.
func (t *tail) beginRead() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.log.Behind = false
}

func (b *Broker) refreshTails(ctx context.Context, tails ...*tail) error {
	ids := make([]int64, len(tails))
	for i, t := range tails {
		ids[i] = t.topic.ID
		t.beginRead()
	}
	bounds, err := b.repo.Log.Bounds(ctx, ids)
	if err != nil {
		return err
	}
	for _, t := range tails {
		t.learn(bounds[t.topic.ID], nil)
	}
	return nil
}

// onTopicHint reads the bounds again if anyone waits on them. Hints that come meanwhile share the next read.
func (b *Broker) onTopicHint(key wake.Key) {
	t := b.tail(key.ID)
	if t == nil || !t.takeHint() {
		return
	}
	go func() {
		for {
			if err := b.refreshTails(context.Background(), t); err != nil {
				b.Trouble.Report("poll", err) // the next poll makes up for it
			}
			if !t.refreshAgain() {
				return
			}
		}
	}()
}

// takeHint notes that the log has grown, and reports whether the caller is to start refreshing the bounds.
func (t *tail) takeHint() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.log.Behind = true
	if t.refreshing {
		return false
	}
	t.refreshing = t.awaited()
	return t.refreshing
}

// refreshAgain reports whether another hint came during a refresh, and somebody still waits.
func (t *tail) refreshAgain() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.refreshing = t.log.Behind && t.awaited()
	return t.refreshing
}
