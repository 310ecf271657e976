package broker

import (
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/halfpast/halfpast/internal/mq"
)

const (
	cacheBytes = 32 << 20
	cacheAge   = 10 * time.Second
)

// cache holds the messages that were last appended or read, for all topics, so that live consumers and the second
// group on a topic read nothing from the database. What came in first goes out first.
type cache struct {
	mu     sync.Mutex
	queues map[cacheKey][]*run // sorted by offset; none contains another
	order  []*run
	bytes  int
}

type cacheKey struct {
	topic, era int64
	queue      int
}

// run is consecutive messages of a queue.
type run struct {
	key      cacheKey
	from, to int64
	messages []*mq.Message
	bytes    int
	added    time.Time
}

// covering returns the index of the last run that starts at or before an offset, or -1.
func covering(runs []*run, offset int64) int {
	return sort.Search(len(runs), func(i int) bool { return runs[i].from > offset }) - 1
}

// get returns the cached run that holds an offset, or nil.
func (c *cache) get(key cacheKey, offset int64) []*mq.Message {
	c.mu.Lock()
	defer c.mu.Unlock()
	runs := c.queues[key]
	if i := covering(runs, offset); i >= 0 && offset < runs[i].to {
		return runs[i].messages
	}
	return nil
}

func (c *cache) add(key cacheKey, messages []*mq.Message) {
	r := &run{key: key, from: messages[0].Offset, to: messages[0].Offset + int64(len(messages)), messages: messages, added: time.Now()}
	for _, m := range messages {
		r.bytes += m.Size()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	runs := c.queues[key]
	if i := covering(runs, r.from); i >= 0 && runs[i].to >= r.to {
		return
	}
	first := covering(runs, r.from-1) + 1
	last := first
	for last < len(runs) && runs[last].to <= r.to {
		last++
	}
	if c.queues == nil {
		c.queues = map[cacheKey][]*run{}
	}
	c.queues[key], c.order, c.bytes = slices.Replace(runs, first, last, r), append(c.order, r), c.bytes+r.bytes
	for c.bytes > cacheBytes {
		c.evict()
	}
}

func (c *cache) expire() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.order) > 0 && time.Since(c.order[0].added) > cacheAge {
		c.evict()
	}
}

func (c *cache) evict() {
	r := c.order[0]
	c.order[0], c.order, c.bytes = nil, c.order[1:], c.bytes-r.bytes
	runs := c.queues[r.key]
	switch i := covering(runs, r.from); {
	case i < 0 || runs[i] != r: // a longer run has taken its place
	case len(runs) == 1:
		delete(c.queues, r.key)
	case i == 0:
		runs[0], c.queues[r.key] = nil, runs[1:]
	default:
		c.queues[r.key] = slices.Delete(runs, i, i+1)
	}
}
