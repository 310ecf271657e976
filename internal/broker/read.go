package broker

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/filter"
	"github.com/halfpast/halfpast/internal/logcache"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/wake"
)

const (
	// scanPatience is how long a read that would not wait goes on through messages that its filter rejects.
	scanPatience = 5 * time.Second
	// maxLogMoves is how often one read starts again because retention or a failover has come between.
	maxLogMoves = 8
)

// ReadOptions say where to read without a group, and what.
type ReadOptions struct {
	api.ReadMessagesParams
	Stream bool
	// A ticket's filters, which apply on top of the reader's own.
	TicketTags, TicketFilter string
}

// Reading is a place in a topic that keeps no state in the database. It is for one goroutine.
type Reading struct {
	Cursor mq.Cursor
	Wait   time.Duration // as the request asked
	Gap    bool          // messages were missed; set until the caller clears it

	broker        *Broker
	tail          *tail
	merge         *logcache.Merge // nil until the cursor is checked, and started anew whenever it is
	filters       [2]*filter.Filter
	max, maxBytes int // of one reply, or one burst of a stream
	stream        bool
}

// OpenReading starts a reading, for the caller to close.
func (b *Broker) OpenReading(ctx context.Context, topic string, opts ReadOptions) (*Reading, error) {
	r := &Reading{broker: b, stream: opts.Stream}
	start, startErr := r.parsePlace(opts)
	if err := cmp.Or(r.parseLimits(opts), startErr); err != nil {
		return nil, err
	}
	if opts.Stream && b.stopped() {
		return nil, errStopping
	}
	found, err := b.repo.Topics.Get(ctx, topic)
	if err != nil {
		return nil, err
	}
	if r.waits() {
		if err := b.admitWaiter(); err != nil {
			return nil, err
		}
	}
	b.mu.Lock()
	r.tail = b.useTail(found.TopicRef)
	b.mu.Unlock()
	if err := r.place(ctx, start); err != nil {
		r.Close()
		return nil, r.refusal(err)
	}
	return r, nil
}

// waits reports whether the reading counts against --max-waiting.
func (r *Reading) waits() bool { return r.stream || r.Wait > 0 }

// parseLimits reads what the reader wants, how much of it at a time, and how long it will wait.
func (r *Reading) parseLimits(opts ReadOptions) error {
	limits := &r.broker.Limits
	var errs [4]error
	r.filters[0], errs[0] = limits.CompileFilter(mq.Deref(opts.Tags), mq.Deref(opts.Filter))
	r.filters[1], errs[1] = limits.CompileFilter(opts.TicketTags, opts.TicketFilter)
	r.max, errs[2] = limits.ParseMax("max", opts.Max)
	r.Wait, errs[3] = limits.ParseWait(opts.Wait)
	r.maxBytes = limits.ReplyBytes
	if opts.Stream {
		r.maxBytes = streamBytes
	}
	if opts.Stream && opts.Max == nil {
		r.max = limits.Max
	}
	return cmp.Or(errs[:]...)
}

// parsePlace reads the reader's cursor, and returns where to start if it has none.
func (r *Reading) parsePlace(opts ReadOptions) (start mq.Start, err error) {
	switch text := mq.Deref(opts.Start); {
	case text != "":
		start, err = mq.ParseStart("start", text)
	case opts.Stream:
		start = mq.Latest
	default:
		start = mq.Earliest
	}
	if err != nil {
		return start, err
	}
	// A browser that reconnects sends the same URL again, so its header is the newer of the two.
	if text := mq.Deref(opts.LastEventID); text != "" {
		r.Cursor, err = mq.ParseCursor("Last-Event-ID", text)
	} else if text := mq.Deref(opts.Cursor); text != "" {
		r.Cursor, err = mq.ParseCursor("cursor", text)
	}
	return start, err
}

// place checks the cursor that the reader has brought for this topic, or else sets one from start.
func (r *Reading) place(ctx context.Context, start mq.Start) error {
	if err := r.broker.refreshTails(ctx, r.tail); err != nil {
		return err
	}
	topic := r.tail.topic
	bounds, gone, _ := r.tail.watch()
	if gone {
		return mq.NoTopic(topic.Name)
	}

	switch {
	case r.Cursor.TopicID == topic.ID && len(r.Cursor.Offsets) == topic.Queues:
		return r.checkCursor(ctx, bounds)
	case r.Cursor.Offsets != nil: // It is from before the topic was made anew.
		r.Gap = true
		return r.startAt(ctx, mq.Earliest, bounds)
	}
	return r.startAt(ctx, start, bounds)
}

func (r *Reading) startAt(ctx context.Context, start mq.Start, bounds mq.Bounds) (err error) {
	r.Cursor = mq.Cursor{TopicID: r.tail.topic.ID}
	switch start {
	case mq.Earliest:
		r.Cursor.Offsets = slices.Clone(bounds.Floors)
	case mq.Latest:
		r.Cursor.Offsets = slices.Clone(bounds.Heads)
	default:
		r.Cursor.Offsets, err = r.broker.repo.Log.Reader(ctx).Offsets(r.Cursor.TopicID, start)
	}
	if err != nil {
		return err
	}
	return r.vouch(ctx, &r.Cursor, bounds.Era)
}

// Close ends the reading.
func (r *Reading) Close() {
	r.broker.mu.Lock()
	r.tail.release()
	r.broker.mu.Unlock()
	if r.waits() {
		r.broker.dismissWaiter()
	}
}

// Topic returns the name of the topic.
func (r *Reading) Topic() string { return r.tail.topic.Name }

// Stopping reports whether the node is stopping, so that a stream should end.
func (r *Reading) Stopping() bool { return r.broker.stopped() }

// Next returns the next messages, and moves Cursor past them. It returns once there are some, or there is a gap, or
// the wait is over. The messages are held against room, and the caller releases it when it has sent them.
func (r *Reading) Next(ctx context.Context, wait time.Duration, room Room) (Read, error) {
	started := time.Now()
	timer := time.NewTimer(wait)
	defer timer.Stop()
	var reserved, moves int
	for {
		bounds, gone, changed := r.tail.watch()
		if gone {
			return Read{}, mq.NoTopic(r.Topic())
		}
		if _, behind := r.tail.view(); behind { // A hint came while nobody waited.
			r.broker.onTopicHint(wake.Key{ID: r.tail.topic.ID})
		}

		s := &scan{Reading: r, room: room, reserved: reserved}
		err := s.run(ctx, bounds)
		room.TryHold(s.bytes)
		if len(s.read.Messages) > 0 {
			return s.read, nil // An error will come again, with the cursor past these messages.
		}
		reserved = 0
		switch {
		case errors.Is(err, logcache.ErrNoRoom):
			err = room.Hold(ctx, s.wanted)
			if err == nil {
				reserved = s.wanted
				continue
			}
		case errors.Is(err, logcache.ErrMoved) && moves < maxLogMoves:
			moves++
			err = r.broker.refreshTails(ctx, r.tail)
		}
		if err != nil || r.Gap {
			return Read{}, r.refusal(err)
		}
		if !s.atEnd && ctx.Err() == nil && time.Since(started) < max(wait, scanPatience) {
			continue
		}
		if !s.atEnd || !r.awaitChange(ctx, changed, timer) {
			return Read{}, nil
		}
	}
}

// refusal returns an error as the reader should see it.
func (r *Reading) refusal(err error) error {
	if errors.Is(err, logcache.ErrMoved) {
		return &mq.Error{Code: api.ProblemCodeUnavailable, Detail: "the log changed during the read; try again", Cause: err}
	}
	return goneAs(err, mq.NoTopic(r.Topic()))
}

// awaitChange reports whether the log changed before the wait ended, the client left or the node began to stop.
func (r *Reading) awaitChange(ctx context.Context, changed <-chan struct{}, timer *time.Timer) bool {
	select {
	case <-changed:
		return true
	case <-timer.C:
	case <-ctx.Done():
	case <-r.broker.stopping:
	}
	return false
}
