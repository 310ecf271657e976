// Package wake is the server's own way to say that something may have changed: within a node, between nodes, and at
// a later time. A wake-up is only a hint, and polling stands behind every one.
package wake

import (
	"strconv"
	"strings"
)

// Kind is what a key is about. Nodes of different releases exchange these, and ignore those they do not know.
type Kind byte

// The kinds.
const (
	Topic     Kind = 't' // ID's log grew, or it was deleted
	Group     Kind = 'g' // ID's settings changed, or it was deleted
	State     Kind = 's' // the state of group ID and consumer Name changed
	Lease     Kind = 'l' // a lease or backoff of that state has ended
	Checks    Kind = 'c' // checks of producer ID are due
	Keys      Kind = 'k' // an API key was revoked
	Directory Kind = 'n' // a namespace was created, changed or deleted
	Resync    Kind = 'x' // hints may have been missed, or the database is another one
	hello     Kind = 'h' // a node has begun to listen
)

// Key names what to wake.
type Key struct {
	Kind Kind
	ID   int64
	Name string
}

// hint is a key of some namespace, on its way between nodes.
type hint struct {
	Key
	namespace string
}

func (h hint) String() string {
	return string(h.Kind) + strconv.FormatInt(h.ID, 36) + "/" + h.Name + "/" + h.namespace
}

func parseHint(text string) (hint, bool) {
	id, rest, _ := strings.Cut(text[1:], "/")
	name, namespace, _ := strings.Cut(rest, "/")
	n, err := strconv.ParseInt(id, 36, 64)
	return hint{Key{Kind(text[0]), n, name}, namespace}, err == nil
}

// Hub passes the wake-ups of one namespace to their handlers. Add every handler before Attach.
type Hub struct {
	relay     *Relay
	namespace string
	handlers  map[Kind][]func(Key)
}

// NewHub returns a hub with no handlers.
func NewHub(relay *Relay, namespace string) *Hub {
	return &Hub{relay: relay, namespace: namespace, handlers: map[Kind][]func(Key){}}
}

// On adds a handler, which must not block.
func (h *Hub) On(kind Kind, handler func(Key)) { h.handlers[kind] = append(h.handlers[kind], handler) }

// Attach lets other nodes' hints in, until the function that it returns is called.
func (h *Hub) Attach() (detach func()) {
	h.relay.hubs.Store(h.namespace, h)
	return func() { h.relay.hubs.CompareAndDelete(h.namespace, h) }
}

// WakeLocal wakes a key on this node.
func (h *Hub) WakeLocal(key Key) {
	for _, handler := range h.handlers[key.Kind] {
		handler(key)
	}
}

// WakePeers wakes a key on the other nodes. With none, it costs nothing.
func (h *Hub) WakePeers(key Key) {
	if h.relay.hasPeers() {
		h.relay.enqueue(hint{key, h.namespace})
	}
}

// WakeAll wakes a key on every node.
func (h *Hub) WakeAll(key Key) {
	h.WakeLocal(key)
	h.WakePeers(key)
}

// Listening reports whether hints from other nodes arrive. When they do not, polling must be quick.
func (h *Hub) Listening() bool { return h.relay.listening.Load() }

// Alone reports whether this node would have heard of any other, and has not.
func (h *Hub) Alone() bool { return h.Listening() && !h.relay.hasPeers() }
