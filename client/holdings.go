package client

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/halfpast/halfpast/client/api"
)

const (
	// lastCallTimeout is how long shutdown waits for the server, for the last receive and again to settle.
	lastCallTimeout = 5 * time.Second
	// extendsPerLease lets one extension fail without the lease ending.
	extendsPerLease = 3
	// minExtendTimeout is the least time that an extension gets, however short the lease.
	minExtendTimeout = time.Second
	// maxErrorBytes is as much of an error as the server keeps.
	maxErrorBytes = 2 << 10
)

// failure is what a nack says. Messages that failed alike share a request.
type failure struct {
	text  string
	delay api.Duration
	dead  bool
}

// outcomes are receipts that wait to be settled.
type outcomes struct {
	acks     []string
	releases map[api.Duration][]string // by delay
	nacks    map[failure][]string
}

// holdings keeps a consumer's messages leased from their receive until the server knows their outcome.
type holdings struct {
	client       *Client
	subscription Subscription
	due          chan struct{} // there are outcomes to send
	freed        chan struct{} // there is more room

	mu      sync.Mutex
	lost    map[string]bool // by receipt, for every held message: has the server called it stale?
	pending outcomes
}

func newHoldings(c *Client, s Subscription) *holdings {
	return &holdings{
		client: c, subscription: s,
		due: make(chan struct{}, 1), freed: make(chan struct{}, 1), lost: map[string]bool{},
	}
}

func nudge(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}

// awaitRoom waits until at least that many more messages may be held, and returns how many may.
func (h *holdings) awaitRoom(ctx context.Context, needed int) int {
	for {
		h.mu.Lock()
		room := h.subscription.MaxInFlight - len(h.lost)
		h.mu.Unlock()
		if room >= needed {
			return room
		}
		select {
		case <-h.freed:
		case <-ctx.Done():
			return 0
		}
	}
}

func (h *holdings) add(messages []api.Message) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, m := range messages {
		h.lost[m.Receipt] = false
	}
}

func (h *holdings) isLost(m api.Message) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.lost[m.Receipt]
}

func (h *holdings) ack(m api.Message) {
	h.record(func(o *outcomes) { o.acks = append(o.acks, m.Receipt) })
}

func (h *holdings) nack(m api.Message, how failure) {
	// The server must not refuse a nack for its text.
	how.text = strings.ReplaceAll(how.text, "\x00", "")
	how.text = strings.ToValidUTF8(how.text[:min(len(how.text), maxErrorBytes)], "?")
	h.record(func(o *outcomes) {
		if o.nacks == nil {
			o.nacks = map[failure][]string{}
		}
		o.nacks[how] = append(o.nacks[how], m.Receipt)
	})
}

func (h *holdings) release(messages []api.Message) { h.releaseAfter(messages, "") }

func (h *holdings) releaseAfter(messages []api.Message, delay api.Duration) {
	h.record(func(o *outcomes) {
		if o.releases == nil {
			o.releases = map[api.Duration][]string{}
		}
		for _, m := range messages {
			o.releases[delay] = append(o.releases[delay], m.Receipt)
		}
	})
}

func (h *holdings) record(add func(*outcomes)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	add(&h.pending)
	nudge(h.due)
}

// settleUntil sends whatever queued up while its last requests ran, and once more when done closes.
func (h *holdings) settleUntil(ctx context.Context, done <-chan struct{}) {
	for last := false; !last; {
		select {
		case <-h.due:
		case <-done:
			last = true
		}
		h.mu.Lock()
		batch := h.pending
		h.pending = outcomes{}
		h.mu.Unlock()

		server, s := h.client.api, h.subscription
		h.settle(ctx, batch.acks, func(ctx context.Context) (api.StaleReceipts, error) {
			return server.AckMessages(ctx, s.Topic, s.Group, api.Receipts{Receipts: batch.acks})
		})
		for how, receipts := range batch.nacks {
			h.settle(ctx, receipts, func(ctx context.Context) (api.StaleReceipts, error) {
				request := api.NackRequest{Receipts: receipts, Error: how.text, Delay: how.delay, Dead: how.dead}
				return server.NackMessages(ctx, s.Topic, s.Group, request)
			})
		}
		for delay, receipts := range batch.releases {
			h.settle(ctx, receipts, func(ctx context.Context) (api.StaleReceipts, error) {
				return server.ReleaseMessagesAfter(ctx, s.Topic, s.Group, api.ReleaseRequest{Receipts: receipts, Delay: delay})
			})
		}
	}
}

// settle ignores stale receipts: such a message is settled already, or will come again.
func (h *holdings) settle(ctx context.Context, receipts []string, send func(context.Context) (api.StaleReceipts, error)) {
	if len(receipts) == 0 {
		return
	}
	if _, err := retry(ctx, h.client, patience{timeout: h.client.timeout, retryFor: forever}, send); err != nil {
		h.client.log.WarnContext(ctx, "halfpast: messages could not be settled, and will come again",
			"topic", h.subscription.Topic, "group", h.subscription.Group, "count", len(receipts), "error", err)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, receipt := range receipts {
		delete(h.lost, receipt)
	}
	nudge(h.freed)
}

func (h *holdings) extendUntil(ctx context.Context) {
	ticker := time.NewTicker(max(h.subscription.Lease/extendsPerLease, time.Millisecond))
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			h.extend(ctx)
		case <-ctx.Done():
			return
		}
	}
}

func (h *holdings) extend(ctx context.Context) {
	h.mu.Lock()
	receipts := slices.Collect(maps.Keys(h.lost))
	h.mu.Unlock()
	if len(receipts) == 0 {
		return
	}
	s := h.subscription
	interval := s.Lease / extendsPerLease
	// A request that hangs must not use up the time of the next.
	p := patience{timeout: min(h.client.timeout, max(interval, minExtendTimeout)), retryFor: interval}
	reply, err := retry(ctx, h.client, p, func(ctx context.Context) (api.StaleReceipts, error) {
		return h.client.api.ExtendLeases(ctx, s.Topic, s.Group, api.ExtendRequest{Receipts: receipts, Lease: formatDuration(s.Lease)})
	})
	if err != nil && ctx.Err() == nil {
		h.client.log.WarnContext(ctx, "halfpast: leases could not be extended", "topic", s.Topic, "group", s.Group, "error", err)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, receipt := range reply.Stale {
		if _, held := h.lost[receipt]; held {
			h.lost[receipt] = true
		}
	}
}
