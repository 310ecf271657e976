package wake

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync"
	"time"
)

const (
	peerMemory = 5 * time.Second
	sendGap    = 3 * time.Millisecond // hints coalesce meanwhile
	relistenIn = 250 * time.Millisecond
	maxUnsent  = 20_000
)

// Report takes a failure of the transport. Hints are only for speed: without them, nodes poll.
type Report func(source string, err error, attrs ...any)

// Transport carries hints between nodes.
type Transport interface {
	Notify(ctx context.Context, sender string, hints []string) error
	Listen(ctx context.Context, up func(), hear func(sender string, hints []string)) error
}

func (h *Hub) enqueue(key Key) {
	h.mu.Lock()
	if len(h.unsent) < maxUnsent {
		h.unsent[key] = struct{}{}
	}
	h.mu.Unlock()
	select {
	case h.pending <- struct{}{}:
	default:
	}
}

// Relay sends hints to other nodes and, if listen is set, takes theirs, until ctx ends.
func (h *Hub) Relay(ctx context.Context, transport Transport, listen bool, report Report) {
	self := rand.Text()[:10]
	var listener sync.WaitGroup
	defer listener.Wait()
	if listen {
		listener.Go(func() { h.listen(ctx, transport, self, report) })
	}
	for {
		select {
		case <-ctx.Done():
			return
		case <-h.pending:
		}
		h.mu.Lock()
		hints := make([]string, 0, len(h.unsent))
		for key := range h.unsent {
			hints = append(hints, key.String())
		}
		clear(h.unsent)
		h.mu.Unlock()
		if len(hints) == 0 {
			continue
		}
		if err := transport.Notify(ctx, self, hints); err != nil {
			report("hints", fmt.Errorf("send hints to other nodes: %w", err))
		}
		time.Sleep(sendGap)
	}
}

func (h *Hub) listen(ctx context.Context, transport Transport, self string, report Report) {
	up := func() {
		h.listening.Store(true)
		h.enqueue(Key{Kind: hello})
		h.WakeLocal(Key{Kind: Resync})
	}
	hear := func(sender string, hints []string) {
		if sender == self {
			return
		}
		h.SawPeers()
		for _, hint := range hints {
			if key, ok := parseKey(hint); ok {
				h.WakeLocal(key)
			}
		}
	}
	for ctx.Err() == nil {
		err := transport.Listen(ctx, up, hear)
		h.listening.Store(false)
		if ctx.Err() == nil {
			report("hints", fmt.Errorf("cannot listen to other nodes, so this one polls: %w", err))
		}
		select {
		case <-ctx.Done():
		case <-time.After(relistenIn):
		}
	}
}
