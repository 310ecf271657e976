// Package wake is the server's own way to say that something may have changed: within a node, between nodes, and at
// a later time. A wake-up is only a hint, and polling stands behind every one.
package wake

import (
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Kind is what a key is about. Nodes of different releases exchange these, and ignore those they do not know.
type Kind byte

// The kinds.
const (
	Topic  Kind = 't' // ID's log grew, or it was deleted
	Group  Kind = 'g' // ID's settings changed, or it was deleted
	State  Kind = 's' // the state of group ID and consumer Name changed
	Lease  Kind = 'l' // a lease or backoff of that state has ended
	Checks Kind = 'c' // checks of producer ID are due
	Keys   Kind = 'k' // an API key was revoked
	Resync Kind = 'x' // hints may have been missed, or the database is another one
	hello  Kind = 'h' // a node has begun to listen
)

// Key names what to wake.
type Key struct {
	Kind Kind
	ID   int64
	Name string
}

func (k Key) String() string { return string(k.Kind) + strconv.FormatInt(k.ID, 36) + "/" + k.Name }

func parseKey(text string) (Key, bool) {
	id, name, _ := strings.Cut(text[1:], "/")
	n, err := strconv.ParseInt(id, 36, 64)
	return Key{Kind(text[0]), n, name}, err == nil
}

// Hub passes wake-ups to their handlers. Add every handler before the first wake-up.
type Hub struct {
	handlers   map[Kind][]func(Key)
	listening  atomic.Bool
	peersUntil atomic.Int64 // other nodes are known to listen until this Unix second

	mu      sync.Mutex
	unsent  map[Key]struct{}
	pending chan struct{}
}

// NewHub returns a hub with no handlers.
func NewHub() *Hub {
	return &Hub{handlers: map[Kind][]func(Key){}, unsent: map[Key]struct{}{}, pending: make(chan struct{}, 1)}
}

// On adds a handler, which must not block.
func (h *Hub) On(kind Kind, handler func(Key)) { h.handlers[kind] = append(h.handlers[kind], handler) }

// WakeLocal wakes a key on this node.
func (h *Hub) WakeLocal(key Key) {
	for _, handler := range h.handlers[key.Kind] {
		handler(key)
	}
}

// WakePeers wakes a key on the other nodes. With none, it costs nothing.
func (h *Hub) WakePeers(key Key) {
	if time.Now().Unix() <= h.peersUntil.Load() {
		h.enqueue(key)
	}
}

// WakeAll wakes a key on every node.
func (h *Hub) WakeAll(key Key) {
	h.WakeLocal(key)
	h.WakePeers(key)
}

// SawPeers notes that other nodes are listening.
func (h *Hub) SawPeers() { h.peersUntil.Store(time.Now().Add(peerMemory).Unix()) }

// Listening reports whether hints from other nodes arrive. When they do not, polling must be quick.
func (h *Hub) Listening() bool { return h.listening.Load() }

// Alone reports whether this node would have heard of any other, and has not.
func (h *Hub) Alone() bool { return h.Listening() && time.Now().Unix() > h.peersUntil.Load() }
