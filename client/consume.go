package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"github.com/halfpast/halfpast/client/api"
)

const (
	defaultMaxInFlight = 10
	defaultGrace       = 10 * time.Second
	// pollWait is below the idle timeouts that proxies commonly have.
	pollWait = 20 * time.Second
)

// Subscription says what [Client.Consume] consumes, and how. Topic and Group are required.
type Subscription struct {
	Topic string
	// Group must exist: see [api.Client.PutGroup].
	Group string
	// Consumer is this process's own name. A broadcast group requires it, as it keeps
	// offsets under that name. Default: a random one.
	Consumer string
	// Concurrency is how many handlers may run at once. Default 1. In cluster and
	// broadcast groups, the messages of one queue are still handled one by one, in order.
	Concurrency int
	// MaxInFlight bounds the messages that are received and not yet settled, and must be
	// within the server's limit on one reply (1,000). Default: 10 or Concurrency, if that is more.
	MaxInFlight int
	// Lease replaces the group's. It is extended for as long as a message is held, so it
	// only says how soon the messages of a dead process come again.
	Lease time.Duration
	// Grace is how long running handlers have, once shutdown begins, before their context
	// is cancelled. Default 10 s; negative for none.
	Grace time.Duration
}

// Handler deals with one message. Returning nil settles it. An error or a panic costs it
// an attempt, and it comes again after the group's backoff; see also [RetryAfter],
// [ReleaseAfter] and [DeadLetter]. Delivery is at least once, so a handler must bear repeats.
type Handler func(ctx context.Context, message api.Message) error

// DeadLetter wraps a handler's error so that the message is dead-lettered at once.
func DeadLetter(err error) error { return &nackError{cause: err, dead: true} }

// RetryAfter wraps a handler's error so that the message comes again after delay, in
// place of the group's backoff.
func RetryAfter(err error, delay time.Duration) error {
	return &nackError{cause: err, delay: formatDuration(delay)}
}

// ReleaseAfter returns the error with which a handler says "not yet": the message comes
// again after delay, at no cost in attempts.
func ReleaseAfter(delay time.Duration) error { return &releaseError{delay: formatDuration(delay)} }

type releaseError struct{ delay api.Duration }

func (e *releaseError) Error() string { return "released for " + e.delay }

type nackError struct {
	cause error
	delay api.Duration
	dead  bool
}

func (e *nackError) Error() string { return fmt.Sprint(e.cause) }
func (e *nackError) Unwrap() error { return e.cause }

// Consume hands a group's messages to handle until ctx ends, in whichever mode the group
// has. It extends leases, settles in batches, and backs off for as long as the server is
// away. It returns an error only when trying again cannot help, as for a missing group.
//
// When ctx ends, Consume waits for the running handlers, settles what they finished,
// releases the rest at no cost in attempts, and returns nil. A plain error from a handler
// during shutdown also releases its message.
func (c *Client) Consume(ctx context.Context, s Subscription, handle Handler) error {
	loop, err := c.subscribe(ctx, s, handle)
	if err == nil {
		err = loop.run(ctx)
	}
	if err == nil || ctx.Err() != nil {
		return nil
	}
	return fmt.Errorf("consume %s as %s: %w", s.Topic, s.Group, err)
}

// consumer is one call to Consume.
type consumer struct {
	Subscription
	client   *Client
	handle   Handler
	byOffset bool
	held     *holdings
}

func (c *Client) subscribe(ctx context.Context, s Subscription, handle Handler) (*consumer, error) {
	if s.Concurrency < 0 || s.MaxInFlight < 0 || s.Lease < 0 {
		return nil, errors.New("a negative Concurrency, MaxInFlight or Lease")
	}
	group, err := retry(ctx, c, patience{timeout: c.timeout, retryFor: forever}, func(ctx context.Context) (api.Group, error) {
		return c.api.GetGroup(ctx, s.Topic, s.Group)
	})
	if err != nil {
		return nil, err
	}
	if group.Mode == api.GroupModeBroadcast && s.Consumer == "" {
		return nil, errors.New("a broadcast group needs a consumer name that stays the same from run to run")
	}
	if s.Lease == 0 {
		s.Lease, err = parseDuration(group.Lease)
		if err != nil {
			return nil, fmt.Errorf("the group's lease: %w", err)
		}
	}
	s.Consumer = cmp.Or(s.Consumer, "go-"+rand.Text()[:12])
	s.Concurrency = cmp.Or(s.Concurrency, 1)
	s.MaxInFlight = cmp.Or(s.MaxInFlight, max(defaultMaxInFlight, s.Concurrency))
	s.Grace = cmp.Or(s.Grace, defaultGrace)
	byOffset := group.Mode == api.GroupModeCluster || group.Mode == api.GroupModeBroadcast
	return &consumer{Subscription: s, client: c, handle: handle, byOffset: byOffset, held: newHoldings(c, s)}, nil
}

// run is the order of start and shutdown: receiving stops first, then handlers, then settling.
func (c *consumer) run(ctx context.Context) error {
	running, stop := context.WithCancel(ctx)
	defer stop()
	handling, stopHandling := outlive(running, c.Grace)
	defer stopHandling()

	handled, allHandled := context.WithCancel(context.WithoutCancel(ctx))
	settling, stopSettling := outlive(handled, lastCallTimeout)
	defer stopSettling()
	var upkeep sync.WaitGroup
	upkeep.Go(func() { c.held.settleUntil(settling, handled.Done()) })
	upkeep.Go(func() { c.held.extendUntil(handled) })

	var handlers sync.WaitGroup
	slots := make(chan struct{}, c.Concurrency)
	err := c.receiveAll(running, func(lane []api.Message) {
		select {
		case slots <- struct{}{}:
			handlers.Go(func() {
				c.work(running, handling, lane)
				<-slots
			})
		case <-running.Done():
			c.held.release(lane)
		}
	})
	stop()
	handlers.Wait()
	allHandled()
	upkeep.Wait()
	return err
}

// outlive returns a context with the values of parent that ends some time after it.
func outlive(parent context.Context, by time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(parent))
	stop := context.AfterFunc(parent, func() {
		select {
		case <-time.After(by):
			cancel()
		case <-ctx.Done():
		}
	})
	return ctx, func() { stop(); cancel() }
}

func (c *consumer) receiveAll(ctx context.Context, start func(lane []api.Message)) error {
	// In the offset modes a receive repeats what is unsettled, so it waits for the whole batch.
	needed := 1
	if c.byOffset {
		needed = c.MaxInFlight
	}
	for idle := false; ; {
		room := c.held.awaitRoom(ctx, needed)
		if ctx.Err() != nil {
			return nil
		}
		messages, err := c.receive(ctx, room, idle)
		if err != nil {
			return err
		}
		idle = len(messages) == 0
		c.held.add(messages)
		for _, lane := range c.lanes(messages) {
			start(lane)
		}
	}
}

// receive waits only when the group was idle. Shutdown cuts such a poll short, but lets any
// other finish: messages in an abandoned reply could not be released.
func (c *consumer) receive(ctx context.Context, room int, idle bool) ([]api.Message, error) {
	request := api.ReceiveRequest{Consumer: c.Consumer, Max: room, Lease: formatDuration(c.Lease)}
	p := patience{timeout: c.client.timeout, retryFor: forever}
	linger := lastCallTimeout
	if idle {
		request.Wait, p.timeout, linger = formatDuration(pollWait), p.timeout+pollWait, 0
	}
	received, err := retry(ctx, c.client, p, func(attempt context.Context) (api.Received, error) {
		attempt, cancel := outlive(attempt, linger)
		defer cancel()
		return c.client.api.ReceiveMessages(attempt, c.Topic, c.Group, request)
	})
	return received.Messages, err
}

// lanes splits a reply into runs that must each be handled in order.
func (c *consumer) lanes(messages []api.Message) [][]api.Message {
	var lanes [][]api.Message
	laneOf := map[int]int{}
	for _, m := range messages {
		if c.byOffset {
			if i, ok := laneOf[*m.Queue]; ok {
				lanes[i] = append(lanes[i], m)
				continue
			}
			laneOf[*m.Queue] = len(lanes)
		}
		lanes = append(lanes, []api.Message{m})
	}
	return lanes
}

// work handles a lane up to its first failure, which the messages behind must not overtake.
func (c *consumer) work(running, handling context.Context, lane []api.Message) {
	for i, m := range lane {
		if running.Err() != nil || c.held.isLost(m) {
			c.held.release(lane[i:])
			return
		}
		err := c.call(handling, m)
		if err == nil {
			c.held.ack(m)
			continue
		}
		if asked, ok := errors.AsType[*releaseError](err); ok {
			c.held.releaseAfter(lane[i:], asked.delay)
			return
		}
		how := failure{text: err.Error()}
		if asked, ok := errors.AsType[*nackError](err); ok {
			how.delay, how.dead = asked.delay, asked.dead
		} else if running.Err() != nil {
			c.held.release(lane[i:])
			return
		}
		c.held.nack(m, how)
		c.held.release(lane[i+1:])
		return
	}
}

func (c *consumer) call(ctx context.Context, m api.Message) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
			c.client.log.ErrorContext(ctx, "halfpast: a handler panicked", "message", m.ID, "error", err, "stack", string(debug.Stack()))
		}
	}()
	return c.handle(ctx, m)
}
