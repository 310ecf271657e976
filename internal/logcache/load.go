package logcache

import (
	"context"
	"errors"
	"math"

	"github.com/halfpast/halfpast/internal/mq"
)

const (
	// MaxLoadBytes bounds one load, unless it is of a single larger message.
	MaxLoadBytes = 1 << 20
	// maxLargeLoads is how many rows over their load's limit are fetched at once. The driver holds up to twice a row's
	// size while it reads one, which on every connection at once would dwarf the cache.
	maxLargeLoads = 2
	// maxPrefetches is how many loads that nobody waits for run at once.
	maxPrefetches = 4
)

// ErrMoved means that the log does not hold what the caller's bounds say: retention or a failover has come between.
// The caller reads the bounds again.
var ErrMoved = errors.New("the log has moved")

// Store is where the log is kept. repo.Reader and repo.CatchUp are such.
type Store interface {
	// Log returns the rows that hold each range, in order, for as long as a range's rows fit maxBytes.
	Log(topicID int64, ranges []mq.Range, maxBytes int) ([]mq.Batch, error)
	// Locked reports whether the caller holds a connection. Such a caller never waits for another's load, which may
	// itself be waiting for a connection.
	Locked() bool
}

// Limit bounds a load. The log is read in whole rows, so a load has at least one row, and may have a few more
// messages than it asked for.
type Limit struct {
	Messages int
	Bytes    int // as stored; 0 for MaxLoadBytes
}

// flight is a load that is under way. Its result is set before done is closed.
type flight struct {
	done     chan struct{}
	messages []*mq.Message
}

type flightKey struct {
	owner uint64
	at    Place
}

// Load is Peek, except that it fetches what is not cached. It returns at least one message, and the size of what it
// fetched. Callers at the same place share one fetch.
func (c *Cache) Load(ctx context.Context, store Store, at Place, limit Limit) (messages []*mq.Message, loaded int, err error) {
	if limit.Bytes == 0 || limit.Bytes > MaxLoadBytes {
		limit.Bytes = MaxLoadBytes
	}
	messages, err = c.shared(ctx, store, at, func() ([]*mq.Message, error) {
		wanted := mq.Range{Queue: at.Queue, From: at.Offset, To: at.Offset + int64(max(limit.Messages, 1))}
		runs, err := c.fetch(store, at, []mq.Range{wanted}, limit.Bytes)
		if err == nil && len(runs) == 0 {
			runs, err = c.fetchLarge(ctx, store, at)
		}
		if err != nil {
			return nil, err
		}
		messages := startingAt(runs, at)
		if messages == nil {
			return nil, ErrMoved
		}
		loaded = sizeOf(messages)
		return messages, nil
	})
	return messages, loaded, err
}

// Prefetch starts to cache what Load would, unless that is under way or too many prefetches are. It does not wait. It
// keeps a failure to itself, as whoever needs the messages then loads them, and meets it too.
func (c *Cache) Prefetch(store Store, at Place, limit Limit) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.prefetches == maxPrefetches || c.flights[flightKey{c.owner, at}] != nil {
		return
	}
	c.prefetches++
	current := &flight{done: make(chan struct{})}
	c.flights[flightKey{c.owner, at}] = current
	go func() {
		defer c.landPrefetch(at, current)
		wanted := mq.Range{Queue: at.Queue, From: at.Offset, To: at.Offset + int64(limit.Messages)}
		runs, _ := c.fetch(store, at, []mq.Range{wanted}, limit.Bytes)
		current.messages = startingAt(runs, at)
	}()
}

func (c *Cache) landPrefetch(at Place, f *flight) {
	_ = recover() // A panic is one more failure, and must not end the node.
	c.land(at, f)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.prefetches--
}

// LoadRanges caches ranges of several queues with one query, up to maxBytes of each. One of them starts at the given
// place, and its messages are returned as by Peek: there are none if its first row is gone, or is over maxBytes.
func (c *Cache) LoadRanges(ctx context.Context, store Store, at Place, ranges []mq.Range, maxBytes int) ([]*mq.Message, error) {
	return c.shared(ctx, store, at, func() ([]*mq.Message, error) {
		runs, err := c.fetch(store, at, ranges, maxBytes)
		return startingAt(runs, at), err
	})
}

// shared returns the messages at a place from the cache, from a load that is under way, or else by calling load.
func (c *Cache) shared(ctx context.Context, store Store, at Place, load func() ([]*mq.Message, error)) ([]*mq.Message, error) {
	c.mu.Lock()
	cached := c.peek(at)
	current := c.flights[flightKey{c.owner, at}]
	leads := cached == nil && current == nil
	if leads {
		current = &flight{done: make(chan struct{})}
		c.flights[flightKey{c.owner, at}] = current
	}
	c.mu.Unlock()

	switch {
	case cached != nil:
		return cached, nil
	case leads:
		defer c.land(at, current)
		messages, err := load()
		current.messages = messages
		return messages, err
	case store.Locked():
		return load()
	}
	select {
	case <-current.done:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if current.messages == nil { // The failure may be the other caller's own, such as a client that left.
		return load()
	}
	return current.messages, nil
}

func (c *Cache) land(at Place, f *flight) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.flights, flightKey{c.owner, at})
	close(f.done)
}

// fetchLarge fetches the row at a place, whatever its size.
func (c *Cache) fetchLarge(ctx context.Context, store Store, at Place) ([]mq.Batch, error) {
	if !store.Locked() {
		select {
		case c.largeLoads <- struct{}{}:
			defer func() { <-c.largeLoads }()
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return c.fetch(store, at, []mq.Range{{Queue: at.Queue, From: at.Offset, To: at.Offset + 1}}, math.MaxInt32)
}

// fetch is the one place where readers and consumers get the log from the database. It joins each queue's rows into
// one run, and caches it.
func (c *Cache) fetch(store Store, at Place, ranges []mq.Range, maxBytes int) ([]mq.Batch, error) {
	rows, err := store.Log(at.Topic, ranges, maxBytes)
	if err != nil {
		return nil, err
	}
	var runs []mq.Batch
	for _, row := range rows {
		if row.Era != at.Era {
			return nil, ErrMoved
		}
		if last := len(runs) - 1; last >= 0 && follows(row, runs[last]) {
			runs[last].Messages = append(runs[last].Messages, row.Messages...)
		} else {
			runs = append(runs, row)
		}
	}
	for _, run := range runs {
		c.Add(run)
	}
	return runs, nil
}

func follows(row, run mq.Batch) bool {
	next, last := row.Messages[0], run.Messages[len(run.Messages)-1]
	return next.Queue == last.Queue && next.Offset == last.Offset+1
}

// startingAt returns the part of a run that starts at a place, or nil if no run holds it.
func startingAt(runs []mq.Batch, at Place) []*mq.Message {
	for _, run := range runs {
		first := run.Messages[0]
		skip := at.Offset - first.Offset
		if first.Queue == at.Queue && skip >= 0 && skip < int64(len(run.Messages)) {
			return run.Messages[skip:]
		}
	}
	return nil
}
