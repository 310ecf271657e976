package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"math/rand/v2"
	"time"

	"github.com/tmaxmax/go-sse"

	"github.com/halfpast/halfpast/client/api"
)

const (
	// keepAlive is the longest that a healthy stream stays silent.
	keepAlive = 15 * time.Second
	// reopenPause is the least wait before a stream is opened again. Up to as much again spreads the readers out.
	reopenPause = 500 * time.Millisecond
	// maxEventBytes is far above any message that the server takes.
	maxEventBytes = 1 << 30
)

// Reading says what [Client.Read] reads. Only Topic is required.
type Reading struct {
	Topic string
	// Cursor, from an earlier [Event], says where to go on. Without one, Start does: "earliest", "latest" (the
	// default) or a time.
	Cursor, Start string
	// Tags and Filter select messages, as they do for a group.
	Tags, Filter string
}

// Event is a message, or word of a gap.
type Event struct {
	// Message is empty in a gap.
	Message api.Message
	// Gap says that messages were missed: retention overtook the cursor, or its log is gone. Reading goes on.
	Gap bool
	// Cursor is the place just after this event.
	Cursor string
}

// Read follows a topic without a group until ctx ends or the loop is left. It resumes by cursor after any outage, and
// so misses and repeats nothing. It yields an error, and ends, only when trying again cannot help.
func (c *Client) Read(ctx context.Context, r Reading) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		params := api.ReadMessagesParams{Cursor: r.Cursor, Start: r.Start, Tags: r.Tags, Filter: r.Filter}
		for backoff := reopenPause; ctx.Err() == nil; backoff = min(2*backoff, longestPause/2) {
			from := params.Cursor
			err := c.readStream(ctx, r.Topic, &params, yield)
			if errors.Is(err, errLoopLeft) || ctx.Err() != nil {
				return
			}
			if err != nil && !errors.Is(err, errStreamBroke) && !temporary(err) {
				yield(Event{}, fmt.Errorf("read %s: %w", r.Topic, err))
				return
			}
			if params.Cursor != from {
				backoff = reopenPause
			}
			pause := backoff + rand.N(backoff)
			if refusal, ok := errors.AsType[*api.Error](err); ok {
				pause += refusal.RetryAfter
			}
			c.log.WarnContext(ctx, "halfpast: a stream ended; opening it again", "topic", r.Topic, "error", err)
			select {
			case <-time.After(pause):
			case <-ctx.Done():
			}
		}
	}
}

var (
	errLoopLeft    = errors.New("the caller left the loop")
	errStreamBroke = errors.New("the stream broke")
)

// readStream yields the events of one connection, and keeps the cursor in params up to date.
func (c *Client) readStream(ctx context.Context, topic string, params *api.ReadMessagesParams, yield func(Event, error) bool) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(c.timeout, func() { cancel(fmt.Errorf("%w: it fell silent", errStreamBroke)) })
	defer watchdog.Stop()
	body, err := c.api.StreamMessages(ctx, topic, *params)
	if err != nil {
		return errors.Join(err, context.Cause(ctx))
	}
	defer body.Close()

	stream := watchedReader{Reader: body, watchdog: watchdog, limit: keepAlive + c.timeout}
	for sent, err := range sse.Read(stream, &sse.ReadConfig{MaxEventSize: maxEventBytes}) {
		if err != nil {
			return fmt.Errorf("%w: %w", errStreamBroke, err)
		}
		if sent.Data == "" {
			continue
		}
		params.Cursor = sent.LastEventID
		event := Event{Gap: sent.Type == "gap", Cursor: sent.LastEventID}
		if sent.Type == "" {
			if err := json.Unmarshal([]byte(sent.Data), &event.Message); err != nil {
				return err
			}
		} else if !event.Gap {
			continue
		}
		if !yield(event, nil) {
			return errLoopLeft
		}
	}
	return nil
}

// watchedReader runs a watchdog only while it waits for bytes, so that a slow caller is not taken for a dead link.
type watchedReader struct {
	io.Reader
	watchdog *time.Timer
	limit    time.Duration
}

func (w watchedReader) Read(p []byte) (int, error) {
	w.watchdog.Reset(w.limit)
	defer w.watchdog.Stop()
	return w.Reader.Read(p)
}
