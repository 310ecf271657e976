package wake

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// bus carries hints to every listener, the sender's own too, as NOTIFY does.
type bus struct {
	mu        sync.Mutex
	listeners map[*func(string, []string)]bool
	notices   int
	cut       chan struct{}
}

func (b *bus) Notify(_ context.Context, sender string, hints []string) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.notices++
	for hear := range b.listeners {
		(*hear)(sender, hints)
	}
	return nil
}

func (b *bus) Listen(ctx context.Context, up func(), hear func(string, []string)) error {
	set := func(change func()) {
		b.mu.Lock()
		defer b.mu.Unlock()
		change()
	}
	set(func() { b.listeners[&hear] = true })
	defer set(func() { delete(b.listeners, &hear) })
	up()
	select {
	case <-ctx.Done():
	case <-b.cut:
	}
	return errors.New("cut")
}

type node struct {
	*Hub
	woken   []Key
	resyncs atomic.Int64
}

func (b *bus) join(t *testing.T) *node {
	relay := NewRelay(b, func(error) {})
	n := &node{Hub: NewHub(relay, "shop")}
	other := NewHub(relay, "other")
	other.On(State, func(Key) { t.Error("a hint crossed into another namespace") })
	other.Attach()
	n.On(State, func(key Key) { n.woken = append(n.woken, key) })
	n.On(Resync, func(Key) { n.resyncs.Add(1) })
	n.Attach()
	go relay.Send(t.Context())
	go relay.Listen(t.Context())
	settle()
	return n
}

func settle() {
	time.Sleep(10 * sendGap)
	synctest.Wait()
}

func newBus() *bus {
	return &bus{listeners: map[*func(string, []string)]bool{}, cut: make(chan struct{})}
}

func TestHintsReachPeersAndCostALoneNodeNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, key := newBus(), Key{Kind: State, ID: 1 << 51, Name: "worker-1"}
		first := b.join(t)
		hellos := b.notices
		first.WakePeers(key)
		settle()
		if !first.Alone() || b.notices != hellos {
			t.Errorf("alone: %t, and %d notices", first.Alone(), b.notices-hellos)
		}

		second := b.join(t)
		first.WakePeers(key)
		settle()
		if first.Alone() || len(first.woken) > 0 || !slices.Equal(second.woken, []Key{key}) {
			t.Errorf("alone: %t; the sender woke %v, and its peer %v", first.Alone(), first.woken, second.woken)
		}

		time.Sleep(peerMemory + 2*time.Second)
		if !first.Alone() {
			t.Error("a peer that has gone quiet is remembered")
		}
	})
}

func TestALostListenerComesBackWithAResync(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBus()
		n := b.join(t)
		b.cut <- struct{}{}
		settle()
		if n.Listening() || n.Alone() {
			t.Error("a node that cannot hear its peers trusts their silence")
		}
		if n.resyncs.Load() != 2 {
			t.Errorf("after %d resyncs, its namespaces have not heard that they must poll quickly", n.resyncs.Load())
		}
		time.Sleep(relistenIn)
		settle()
		if !n.Listening() || n.resyncs.Load() != 3 {
			t.Errorf("listening: %t, after %d resyncs", n.Listening(), n.resyncs.Load())
		}
	})
}
