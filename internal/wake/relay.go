package wake

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

const (
	peerMemory = 5 * time.Second
	sendGap    = 3 * time.Millisecond // hints coalesce meanwhile
	relistenIn = 250 * time.Millisecond
	maxUnsent  = 20_000
)

// Transport carries hints between nodes.
type Transport interface {
	Notify(ctx context.Context, sender string, hints []string) error
	Listen(ctx context.Context, up func(), hear func(sender string, hints []string)) error
}

// Relay carries the hints of all of a node's namespaces to and from the other nodes.
type Relay struct {
	transport Transport
	report    func(error)
	self      string   // tells this node's own hints from others'
	hubs      sync.Map // *Hub by namespace

	listening  atomic.Bool
	peersUntil atomic.Int64 // other nodes are known to listen until this Unix second

	mu      sync.Mutex
	unsent  map[hint]struct{}
	pending chan struct{}
}

// NewRelay returns a relay that calls report with each failure.
func NewRelay(transport Transport, report func(error)) *Relay {
	return &Relay{
		transport: transport, report: report, self: rand.Text()[:10],
		unsent: map[hint]struct{}{}, pending: make(chan struct{}, 1),
	}
}

// SawPeers notes that other nodes are listening.
func (r *Relay) SawPeers() { r.peersUntil.Store(time.Now().Add(peerMemory).Unix()) }

func (r *Relay) hasPeers() bool { return time.Now().Unix() <= r.peersUntil.Load() }

// Resync tells every namespace that it may have missed hints.
func (r *Relay) Resync() {
	for _, hub := range r.hubs.Range {
		hub.(*Hub).WakeLocal(Key{Kind: Resync})
	}
}

func (r *Relay) enqueue(h hint) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.unsent) < maxUnsent {
		r.unsent[h] = struct{}{}
	}
	select {
	case r.pending <- struct{}{}:
	default:
	}
}

// Send sends hints to the other nodes until ctx ends.
func (r *Relay) Send(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.pending:
		}
		hints := r.takeUnsent()
		if len(hints) == 0 {
			continue
		}
		if err := r.transport.Notify(ctx, r.self, hints); err != nil {
			r.report(fmt.Errorf("send hints to other nodes: %w", err))
		}
		time.Sleep(sendGap)
	}
}

func (r *Relay) takeUnsent() (hints []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for h := range r.unsent {
		hints = append(hints, h.String())
	}
	clear(r.unsent)
	return hints
}

// Listen takes the other nodes' hints until ctx ends.
func (r *Relay) Listen(ctx context.Context) {
	up := func() {
		r.listening.Store(true)
		r.enqueue(hint{Key: Key{Kind: hello}})
		r.Resync()
	}
	for {
		err := r.transport.Listen(ctx, up, r.hear)
		wasListening := r.listening.Swap(false)
		if ctx.Err() != nil {
			return
		}
		if wasListening {
			r.Resync() // so that the namespaces begin to poll quickly
		}
		r.report(fmt.Errorf("cannot listen to other nodes, so this one polls: %w", err))
		select {
		case <-ctx.Done():
			return
		case <-time.After(relistenIn):
		}
	}
}

func (r *Relay) hear(sender string, hints []string) {
	if sender == r.self {
		return
	}
	r.SawPeers()
	for _, text := range hints {
		h, valid := parseHint(text)
		if hub, attached := r.hubs.Load(h.namespace); valid && attached {
			hub.(*Hub).WakeLocal(h.Key)
		}
	}
}
