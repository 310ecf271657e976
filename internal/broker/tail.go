package broker

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/wake"
)

// tail is what this node knows of the end of a topic's log. It exists while the topic has readers here.
type tail struct {
	topic mq.TopicRef
	usage // guarded by Broker.mu

	mu         sync.Mutex
	bounds     mq.Bounds // its slices are replaced, never changed
	gone       bool
	hinted     bool // another node has appended since the bounds were last read
	refreshing bool
	changed    chan struct{} // closed on the next change; nil while no reader waits
	waiting    map[*actor]struct{}
}

// usage keeps a cached thing from being dropped while, or just after, it is used.
type usage struct {
	users    int
	lastUsed time.Time
}

func (u *usage) release() { u.users, u.lastUsed = u.users-1, time.Now() }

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
		b.cache.Add(batch)
		if !t.advance(batch.Era, last) {
			b.onTopicHint(wake.Key{ID: batch.TopicID})
		}
	}
}

// advance moves a head past a message. It reports false if the message is from another era than the bounds.
func (t *tail) advance(era int64, last *mq.Message) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if era != t.bounds.Era {
		return false
	}
	if last.Offset >= t.bounds.Heads[last.Queue] {
		t.bounds.Heads, t.bounds.Stamps = slices.Clone(t.bounds.Heads), slices.Clone(t.bounds.Stamps)
		t.bounds.Heads[last.Queue], t.bounds.Stamps[last.Queue] = last.Offset+1, last.StoredAt
		t.wake()
	}
	return true
}

// learn takes in bounds from the database, which may be older than an append that this node has since made. It takes
// nil to mean that the topic is gone.
func (t *tail) learn(read *mq.Bounds) {
	t.mu.Lock()
	defer t.mu.Unlock()
	was := t.bounds
	switch {
	case read == nil:
		t.gone = true
	case read.Era != was.Era:
		t.bounds = *read
	default:
		t.bounds = mq.Bounds{Era: was.Era, Floors: slices.Clone(was.Floors), Heads: slices.Clone(was.Heads), Stamps: slices.Clone(was.Stamps)}
		for queue, head := range read.Heads {
			t.bounds.Floors[queue] = max(was.Floors[queue], read.Floors[queue])
			if head > was.Heads[queue] {
				t.bounds.Heads[queue], t.bounds.Stamps[queue] = head, read.Stamps[queue]
			}
		}
	}
	if t.gone || t.bounds.Era != was.Era || !slices.Equal(t.bounds.Heads, was.Heads) {
		t.wake()
	}
}

func (t *tail) wake() {
	if t.changed != nil {
		close(t.changed)
		t.changed = nil
	}
	for a := range t.waiting {
		a.kick(t.gone)
	}
}

// view returns the bounds, and whether they are known to be behind.
func (t *tail) view() (bounds mq.Bounds, behind bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.bounds, t.hinted || t.gone
}

// watch returns the bounds, and a channel that closes when they are out of date.
func (t *tail) watch() (bounds mq.Bounds, gone bool, changed <-chan struct{}) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.changed == nil {
		t.changed = make(chan struct{})
	}
	return t.bounds, t.gone, t.changed
}

// setWaiting says whether an actor has consumers that wait for the log to grow.
func (t *tail) setWaiting(a *actor, waiting bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if waiting {
		t.waiting[a] = struct{}{}
	} else {
		delete(t.waiting, a)
	}
}

// beginRead comes before a read of the bounds, so that a hint that arrives during the read is not lost.
func (t *tail) beginRead() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.hinted = false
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
		t.learn(bounds[t.topic.ID])
	}
	return nil
}

// onTopicHint reads the bounds again if anyone waits on them; hints that come meanwhile share the next read.
func (b *Broker) onTopicHint(key wake.Key) {
	t := b.tail(key.ID)
	if t == nil {
		return
	}
	wanted := func(hinted bool) bool {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.hinted = t.hinted || hinted; hinted && t.refreshing {
			return false
		}
		t.refreshing = t.hinted && (t.changed != nil || len(t.waiting) > 0)
		return t.refreshing
	}
	if wanted(true) {
		go func() {
			for again := true; again; again = wanted(false) {
				_ = b.refreshTails(context.Background(), t) // the poll makes up for a failure
			}
		}()
	}
}
