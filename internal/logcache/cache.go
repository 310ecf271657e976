// Package logcache is the server's own way to read the log. It keeps the messages that were last appended or read, so
// that live consumers and the second group on a topic read nothing from the database, and it loads the rest.
//
// A stored message never changes, so nothing here is ever out of date. A failover can give an offset to another
// message, which is why every place names its era.
package logcache

import (
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/halfpast/halfpast/internal/mq"
)

// maxAge is how long a message stays cached, so that an idle node gives its memory back.
const maxAge = 10 * time.Second

// Place is where a message is.
type Place struct {
	Topic  int64
	Era    int64 // as in mq.Bounds
	Queue  int
	Offset int64
}

// Cache holds messages of a namespace's topics. What came in first goes out first. It is safe for concurrent use.
type Cache struct {
	*memory
	owner uint64
}

// memory is what all of a node's caches share.
type memory struct {
	maxBytes   int
	largeLoads chan struct{} // holds a token for each large row that is being fetched

	mu         sync.Mutex
	queues     map[queueKey][]*run // sorted by offset; none contains another
	order      []*run              // oldest first
	bytes      int
	flights    map[flightKey]*flight
	prefetches int    // how many of the flights are
	owners     uint64 // how many caches Apart has made
}

type queueKey struct {
	owner      uint64
	topic, era int64
	queue      int
}

func (c *Cache) queueOf(at Place) queueKey { return queueKey{c.owner, at.Topic, at.Era, at.Queue} }

// run is consecutive messages of a queue.
type run struct {
	key      queueKey
	from, to int64
	messages []*mq.Message
	bytes    int
	added    time.Time
}

// New returns a cache that holds up to maxBytes, or one run of messages if that is larger.
func New(maxBytes int) *Cache {
	return &Cache{memory: &memory{
		maxBytes:   maxBytes,
		largeLoads: make(chan struct{}, maxLargeLoads),
		queues:     map[queueKey][]*run{},
		flights:    map[flightKey]*flight{},
	}}
}

// Apart returns an empty cache that shares this one's limits. Each open namespace needs its own: one that is restored,
// under its own name or another, has the same topic ids as before, and will put other messages at their offsets.
func (c *Cache) Apart() *Cache {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.owners++
	return &Cache{memory: c.memory, owner: c.owners}
}

// Peek returns consecutive cached messages that start at a place, or nil. It does no I/O. The caller must not change
// the slice. Keeping the slice keeps the messages around it too; keeping a message keeps only that one.
func (c *Cache) Peek(at Place) []*mq.Message {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.peek(at)
}

func (c *Cache) peek(at Place) []*mq.Message {
	runs := c.queues[c.queueOf(at)]
	i := covering(runs, at.Offset)
	if i < 0 || at.Offset >= runs[i].to {
		return nil
	}
	return runs[i].messages[at.Offset-runs[i].from:]
}

// covering returns the index of the last run that starts at or before an offset, or -1.
func covering(runs []*run, offset int64) int {
	return sort.Search(len(runs), func(i int) bool { return runs[i].from > offset }) - 1
}

// Add takes in consecutive messages that are committed, such as those that this node has just appended.
func (c *Cache) Add(batch mq.Batch) {
	first := batch.Messages[0]
	added := &run{
		key:      queueKey{c.owner, batch.TopicID, batch.Era, first.Queue},
		from:     first.Offset,
		to:       first.Offset + int64(len(batch.Messages)),
		messages: batch.Messages,
		bytes:    sizeOf(batch.Messages),
		added:    time.Now(),
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	runs := c.queues[added.key]
	if i := covering(runs, added.from); i >= 0 && runs[i].to >= added.to {
		return
	}

	// The new run takes the place of those that it contains. They still count until their turn comes to go.
	start := covering(runs, added.from-1) + 1
	end := start
	for end < len(runs) && runs[end].to <= added.to {
		end++
	}
	c.queues[added.key] = slices.Replace(runs, start, end, added)
	c.order = append(c.order, added)
	c.bytes += added.bytes
	for c.bytes > c.maxBytes && len(c.order) > 1 {
		c.evictOldest()
	}
}

func sizeOf(messages []*mq.Message) (bytes int) {
	for _, m := range messages {
		bytes += m.Size()
	}
	return bytes
}

// Expire drops what has been cached for too long. Call it every second or so.
func (c *Cache) Expire() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.order) > 0 && time.Since(c.order[0].added) > maxAge {
		c.evictOldest()
	}
}

func (c *Cache) evictOldest() {
	oldest := c.order[0]
	c.order[0] = nil
	c.order = c.order[1:]
	c.bytes -= oldest.bytes

	runs := c.queues[oldest.key]
	i := covering(runs, oldest.from)
	switch {
	case i < 0 || runs[i] != oldest: // A longer run has taken its place.
	case len(runs) == 1:
		delete(c.queues, oldest.key)
	case i == 0: // This is the usual case, and needs no copy.
		runs[0] = nil
		c.queues[oldest.key] = runs[1:]
	default:
		c.queues[oldest.key] = slices.Delete(runs, i, i+1)
	}
}
