package broker

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/filter"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/wake"
)

// scanPatience is how long a read that would not wait goes on through messages that its filter rejects.
const scanPatience = 5 * time.Second

// ReadOptions say where to read without a group, and what.
type ReadOptions struct {
	api.ReadMessagesParams
	Stream bool
	// A ticket's filters, which apply on top of the reader's own.
	TicketTags, TicketFilter string
}

// Reading is a place in a topic that keeps no state in the database.
type Reading struct {
	Cursor mq.Cursor
	Wait   time.Duration
	Gap    bool // messages were missed; set until the caller clears it

	broker        *Broker
	tail          *tail
	filters       [2]*filter.Filter
	max, maxBytes int
	era           int64 // in which the cursor was last checked
	waits, stream bool
}

// OpenReading starts a reading, for the caller to close.
func (b *Broker) OpenReading(ctx context.Context, topic string, opts ReadOptions) (*Reading, error) {
	r := &Reading{broker: b, stream: opts.Stream, maxBytes: b.Limits.ReplyBytes}
	start, err := r.configure(opts)
	if err != nil {
		return nil, err
	}
	if opts.Stream && b.stopped() {
		return nil, errStopping
	}
	found, err := b.repo.Topics.Get(ctx, topic)
	if err != nil {
		return nil, err
	}
	if r.waits {
		if err := b.admitWaiter(); err != nil {
			return nil, err
		}
	}
	b.mu.Lock()
	r.tail = b.useTail(found.TopicRef)
	b.mu.Unlock()
	if err = b.refreshTails(ctx, r.tail); err == nil {
		err = r.place(ctx, start)
	}
	if err != nil {
		r.Close()
		return nil, goneAs(err, mq.NoTopic(topic))
	}
	return r, nil
}

func (r *Reading) configure(opts ReadOptions) (start mq.Start, err error) {
	limits, errs := &r.broker.Limits, make([]error, 6)
	r.filters[0], errs[0] = limits.CompileFilter(mq.Deref(opts.Tags), mq.Deref(opts.Filter))
	r.filters[1], errs[1] = limits.CompileFilter(opts.TicketTags, opts.TicketFilter)
	r.max, errs[2] = limits.ParseMax("max", opts.Max)
	r.Wait, errs[3] = limits.ParseWait(opts.Wait)
	r.waits, start = opts.Stream || r.Wait > 0, mq.Earliest
	if opts.Stream {
		if r.maxBytes, start = streamBytes, mq.Latest; opts.Max == nil {
			r.max = limits.Max
		}
	}
	if text := mq.Deref(opts.Start); text != "" {
		start, errs[4] = mq.ParseStart("start", text)
	}
	if text := mq.Deref(opts.LastEventID); text != "" {
		r.Cursor, errs[5] = mq.ParseCursor("Last-Event-ID", text)
	} else if text := mq.Deref(opts.Cursor); text != "" {
		r.Cursor, errs[5] = mq.ParseCursor("cursor", text)
	}
	return start, cmp.Or(errs...)
}

// place sets the cursor from start, unless the reader has brought one for this topic.
func (r *Reading) place(ctx context.Context, start mq.Start) (err error) {
	topic := r.tail.topic
	bounds, gone, _ := r.tail.watch()
	switch {
	case gone:
		return mq.NoTopic(topic.Name)
	case r.Cursor.TopicID == topic.ID && len(r.Cursor.Offsets) == topic.Queues:
		return nil
	case r.Cursor.Offsets != nil: // from before the topic was made anew
		r.Gap, start = true, mq.Earliest
	}
	r.Cursor, r.era = mq.Cursor{TopicID: topic.ID, Stamp: slices.MaxFunc(bounds.Stamps, time.Time.Compare)}, bounds.Era
	switch start {
	case mq.Earliest:
		r.Cursor.Offsets, r.Cursor.Stamp = slices.Clone(bounds.Floors), time.Time{}
	case mq.Latest:
		r.Cursor.Offsets = slices.Clone(bounds.Heads)
	default:
		r.Cursor.Offsets, err = r.broker.repo.Log.Reader(ctx).Offsets(topic.ID, start)
		for queue := range r.Cursor.Offsets { // a later append must not get ahead of the stamp
			r.Cursor.Offsets[queue] = min(r.Cursor.Offsets[queue], bounds.Heads[queue])
		}
	}
	return err
}

// Close ends the reading.
func (r *Reading) Close() {
	r.broker.mu.Lock()
	r.tail.release()
	r.broker.mu.Unlock()
	if r.waits {
		r.broker.waiting.Add(-1)
	}
}

// Topic returns the name of the topic.
func (r *Reading) Topic() string { return r.tail.topic.Name }

// Stopping reports whether the node is stopping, so that a stream should end.
func (r *Reading) Stopping() bool { return r.broker.stopped() }

// Next calls emit with each of the next messages, with Cursor just past it. It returns once there were some, or a
// gap, or the wait is over.
func (r *Reading) Next(ctx context.Context, wait time.Duration, emit func(*mq.Message)) error {
	started := time.Now()
	timer := time.NewTimer(wait)
	defer timer.Stop()
	for {
		bounds, gone, changed := r.tail.watch()
		if gone {
			return mq.NoTopic(r.Topic())
		}
		if _, behind := r.tail.view(); behind { // a hint came while nobody waited
			r.broker.onTopicHint(wake.Key{ID: r.tail.topic.ID})
		}
		emitted, more, err := r.scan(ctx, bounds, emit)
		if emitted {
			return nil // an error will come again, with the cursor past what was emitted
		}
		if errors.Is(err, errLogMoved) {
			more, err = true, r.broker.refreshTails(ctx, r.tail)
		}
		switch {
		case err != nil || r.Gap || more && time.Since(started) > max(wait, scanPatience):
			return goneAs(err, mq.NoTopic(r.Topic()))
		case more:
			continue
		}
		select {
		case <-changed:
			continue
		case <-timer.C:
		case <-ctx.Done():
		case <-r.broker.stopping:
		}
		return nil
	}
}

// scan goes through the queues together, by stored_at.
func (r *Reading) scan(ctx context.Context, bounds mq.Bounds, emit func(*mq.Message)) (emitted, more bool, err error) {
	log, at := r.broker.newSource(r.tail, r.broker.repo.Log.Reader(ctx), bounds.Era), r.Cursor.Offsets
	log.ahead = func(int, int64) int { return max(r.max, readAhead/len(at)) }
	if err := r.check(log, bounds); err != nil {
		return false, false, err
	}
	if r.Gap && r.stream {
		return false, false, nil // its event goes before the messages that follow it
	}
	for n, bytes, moved := 0, 0, false; n < r.max; moved = true {
		var next *mq.Message
		for queue, offset := range at {
			if offset >= bounds.Heads[queue] {
				continue
			}
			if !moved {
				log.loaded = 0 // the first look at each queue is free, or many queues would spend it all
			}
			run := log.Read(queue, offset)
			if run == nil {
				return n > 0, true, log.err
			}
			if next == nil || run[0].StoredAt.Before(next.StoredAt) {
				next = run[0]
			}
		}
		if next == nil {
			return n > 0, false, nil
		}
		accepted := next.Matches(r.filters[0]) && next.Matches(r.filters[1])
		if accepted {
			if bytes += next.Size(); n > 0 && bytes > r.maxBytes {
				break
			}
		}
		if at[next.Queue]++; next.StoredAt.After(r.Cursor.Stamp) {
			r.Cursor.Stamp = next.StoredAt
		}
		if accepted {
			n++
			emit(next)
		}
	}
	return true, false, nil
}

// check moves a cursor that retention has overtaken and, once in each era, one whose log a failover has rewritten.
func (r *Reading) check(log *source, bounds mq.Bounds) error {
	at := r.Cursor.Offsets
	var since []int64
	for queue := range at {
		if at[queue] < bounds.Floors[queue] {
			at[queue], r.Gap = bounds.Floors[queue], true
		}
		if r.era == bounds.Era || at[queue] == bounds.Floors[queue] && at[queue] <= bounds.Heads[queue] {
			continue
		}
		passed := bounds.Stamps[queue]
		if at[queue] < bounds.Heads[queue] {
			log.loaded = 0
			run := log.Read(queue, at[queue]-1)
			if run == nil {
				return log.err
			}
			passed = run[0].StoredAt
		}
		if at[queue] <= bounds.Heads[queue] && !passed.After(r.Cursor.Stamp) {
			continue
		}
		if since == nil {
			var err error
			after := mq.Start(r.Cursor.Stamp.Add(time.Millisecond).UTC().Format(time.RFC3339Nano))
			if since, err = log.reader.Offsets(r.Cursor.TopicID, after); err != nil {
				return err
			}
		}
		at[queue], r.Gap = min(at[queue], since[queue]), true
	}
	r.era = bounds.Era
	return nil
}
