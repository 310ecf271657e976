package client

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/halfpast/halfpast/client/api"
)

const (
	// A batch stays far below a server's default limits on a request.
	maxBatchMessages = 100
	maxBatchBytes    = 1 << 20
	// maxBatchedBytes is the size past which a message gains little from a batch, and would slow the others.
	maxBatchedBytes = 64 << 10
	// maxHold is how long a request keeps later messages of its topic back, however far away or stuck the server is.
	maxHold = 10 * time.Millisecond
)

// Batching says whether concurrent calls to [Client.Publish] share requests. A message goes at once unless its topic
// has a request out. Those that come meanwhile go together when that ends, or has been out for 10 ms.
type Batching int

const (
	// BatchingAuto batches unless [Options.HTTPClient] has a Transport that is not an [*http.Transport]. Such a one may
	// read each call's context, for a trace or a token, and a batch carries no caller's context.
	BatchingAuto Batching = iota
	// BatchingOn batches whatever the Transport.
	BatchingOn
	// BatchingOff gives each message a request of its own.
	BatchingOff
)

func (b Batching) appliesTo(c *http.Client) bool {
	_, plain := cmp.Or(c.Transport, http.DefaultTransport).(*http.Transport)
	return b == BatchingOn || b == BatchingAuto && plain
}

// batcher merges concurrent publishes. A batch has one topic, so another's grants or trouble never touch it.
type batcher struct {
	client *Client

	mu    sync.Mutex
	lanes map[string]*lane // by topic, while it has a request that holds others back
	// abandoned are the calls that were cancelled while their batch was out, for as long as it may be repeated.
	abandoned []*call
}

// lane is a topic that has requests out.
type lane struct {
	holds int
	next  *sharedRequest // gathers what comes meanwhile; nil if nothing has
}

// sharedRequest is one batch. Its calls change only until it is sent, and its outcome is read only after done is closed.
type sharedRequest struct {
	calls []*call
	bytes int

	// These are set when it is sent.
	cancel  context.CancelFunc
	release func()
	waiting atomic.Int32 // callers that have neither taken their result nor left

	done      chan struct{}
	err       error
	unwritten bool // it failed, and surely stored nothing
}

// depart notes that a caller has its result. The last one lets the next batch go, so that those who publish again at
// once are in it. Otherwise steady callers would split into two halves that take turns, each with its own commit.
func (r *sharedRequest) depart() {
	if r.waiting.Add(-1) == 0 {
		r.release()
	}
}

// call is one Publish in a batch.
type call struct {
	message   api.NewMessage
	encoded   []byte // a copy, as the batch may be repeated after a cancelled caller has reused what it passed
	request   *sharedRequest
	published api.Published
}

func (b *batcher) publish(ctx context.Context, message api.NewMessage) (api.Published, error) {
	a := b.client.newAttempts(b.client.writing())
	if err := b.awaitAbandoned(ctx, message); err != nil {
		return api.Published{}, err
	}
	if len(message.Body)+len(message.BodyBase64) > maxBatchedBytes {
		return b.client.publishAlone(ctx, a, message, func() {})
	}
	encoded, err := marshalMessage(message)
	if err != nil {
		return api.Published{}, err
	}
	joined := &call{message: message, encoded: encoded}
	if release := b.join(joined); release != nil {
		defer release()
		return b.client.publishAlone(ctx, a, message, release)
	}

	request := joined.request
	select {
	case <-request.done:
	case <-ctx.Done():
		if err := b.leave(joined, ctx.Err()); err != nil {
			return api.Published{}, err
		}
	}
	request.depart()
	if !request.unwritten {
		return joined.published, request.err
	}
	// The fault may be another message's, or the batch's size, so only a request of its own can judge this one.
	if temporary(request.err) {
		if err := a.pause(ctx, request.err); err != nil {
			return api.Published{}, err
		}
	}
	return b.client.publishAlone(ctx, a, message, func() {})
}

// join adds a call to its topic's next batch. If the topic has no request out, it returns a function instead: the
// caller sends the message itself, and calls that when its attempt ends.
func (b *batcher) join(c *call) (release func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	topic := c.message.Topic
	l := b.lanes[topic]
	if l == nil {
		l = &lane{}
		b.lanes[topic] = l
		return b.hold(topic, l)
	}
	if l.next == nil {
		l.next = &sharedRequest{done: make(chan struct{})}
	}
	request := l.next
	c.request = request
	request.calls = append(request.calls, c)
	request.bytes += len(c.encoded)
	if len(request.calls) >= maxBatchMessages || request.bytes >= maxBatchBytes {
		b.sendNext(topic, l)
	}
	return nil
}

// hold keeps a lane's messages back until release is called or maxHold has passed. The caller has the lock.
func (b *batcher) hold(topic string, l *lane) (release func()) {
	l.holds++
	once := sync.OnceFunc(func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		l.holds--
		if l.next != nil {
			b.sendNext(topic, l)
		}
		if l.holds == 0 {
			delete(b.lanes, topic)
		}
	})
	timer := time.AfterFunc(maxHold, once)
	return func() {
		timer.Stop()
		once()
	}
}

// sendNext starts the batch that a lane has gathered. The caller has the lock.
func (b *batcher) sendNext(topic string, l *lane) {
	request := l.next
	l.next = nil
	if len(request.calls) == 0 { // they have all left
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	request.cancel = cancel
	request.release = b.hold(topic, l)
	request.waiting.Store(int32(len(request.calls)))
	go func() {
		defer cancel()
		request.unwritten, request.err = b.send(ctx, request.calls, request.release)
		b.finish(request)
	}()
}

// send stores a batch and gives each call its result. It repeats the batch only if it may have been written, as it must
// then stay whole under its key. Otherwise each caller does better by itself, under its own context.
func (b *batcher) send(ctx context.Context, calls []*call, failed func()) (unwritten bool, err error) {
	body := marshalBatch(calls)
	key := rand.Text()
	send := func(ctx context.Context) (api.BatchResult, error) {
		return b.client.api.PublishEncodedBatch(ctx, key, body)
	}

	a := b.client.newAttempts(b.client.writing())
	result, mayHaveWritten, err := attempt(ctx, a.timeout, send)
	if err != nil {
		failed()
		if !mayHaveWritten {
			return true, err
		}
		a.unknown = true
		if err := a.pause(ctx, err); err != nil {
			return false, err
		}
		result, err = persist(ctx, a, send)
		if err != nil {
			return false, err
		}
	}
	if len(result.Messages) != len(calls) {
		return false, fmt.Errorf("%w: %d messages got %d results", ErrOutcomeUnknown, len(calls), len(result.Messages))
	}
	for i, c := range calls {
		c.published = result.Messages[i]
	}
	return false, nil
}

func (b *batcher) finish(request *sharedRequest) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.abandoned = slices.DeleteFunc(b.abandoned, func(c *call) bool { return c.request == request })
	close(request.done)
}

// leave takes a cancelled call out of its batch and returns its error, or nil if the batch has ended after all.
func (b *batcher) leave(c *call, cause error) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	request := c.request
	select {
	case <-request.done:
		return nil
	default:
	}
	if request.cancel == nil {
		request.calls = slices.DeleteFunc(request.calls, func(other *call) bool { return other == c })
		request.bytes -= len(c.encoded)
		return cause
	}
	b.abandoned = append(b.abandoned, c)
	if request.waiting.Add(-1) == 0 {
		request.cancel()
	}
	return fmt.Errorf("%w: %w", ErrOutcomeUnknown, cause)
}

// awaitAbandoned keeps a message behind a cancelled one with its order key or timer. The cancelled one's batch goes on
// for its other callers, and could otherwise store it long after the message that its caller sent next.
func (b *batcher) awaitAbandoned(ctx context.Context, m api.NewMessage) error {
	if m.OrderKey == "" && m.Timer == "" {
		return ctx.Err()
	}
	b.mu.Lock()
	abandoned := slices.Clone(b.abandoned)
	b.mu.Unlock()
	for _, c := range abandoned {
		sameKey := m.OrderKey != "" && m.OrderKey == c.message.OrderKey
		sameTimer := m.Timer != "" && m.Timer == c.message.Timer
		if m.Topic == c.message.Topic && (sameKey || sameTimer) {
			select {
			case <-c.request.done:
			case <-ctx.Done():
			}
		}
	}
	return ctx.Err()
}

// marshalMessage splices in the body, which is valid JSON already, and which the encoder would scan again.
func marshalMessage(m api.NewMessage) ([]byte, error) {
	body := m.Body
	m.Body = nil
	fields, err := json.Marshal(m)
	if err != nil || body == nil {
		return fields, err
	}
	start := `,"body":`
	if string(fields) == "{}" {
		start = `"body":`
	}
	return slices.Concat(fields[:len(fields)-1], []byte(start), body, []byte("}")), nil
}

func marshalBatch(calls []*call) []byte {
	parts := make([][]byte, 0, 2*len(calls)+1)
	parts = append(parts, []byte(`{"messages":[`))
	comma := []byte(",")
	for _, c := range calls {
		parts = append(parts, c.encoded, comma)
	}
	parts[len(parts)-1] = []byte("]}")
	return bytes.Join(parts, nil)
}
