package group_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/group"
)

// crowd does random things to a state that is large enough to have a journal.
type crowd struct {
	*world
	random *rand.Rand
	out    []mq.Receipt
}

func (c *crowd) someReceipts(most int) (picked []mq.Receipt) {
	for n := c.random.IntN(most) + 1; n > 0 && len(c.out) > 0; n-- {
		i := c.random.IntN(len(c.out))
		picked = append(picked, c.out[i])
		c.out = slices.Delete(c.out, i, i+1)
	}
	return picked
}

func (c *crowd) act(m *group.Machine) {
	switch n := c.random.IntN(100); {
	case n < 35:
		r := group.Request{Consumer: "c" + strconv.Itoa(n%3), Max: 1 + c.random.IntN(100), Lease: 20 * lease, Stream: int64(n % 2 * n)}
		c.out = append(c.out, c.receipts(c.receive(m, r)...)...)
	case n < 65:
		m.Ack(c.someReceipts(10))
	case n < 85:
		m.Nack(c.someReceipts(10), group.Failure{Error: "no", Delay: new(time.Duration(n%3) * 10 * lease)})
	case n < 92:
		m.Release(c.someReceipts(5))
	case n < 99:
		m.Extend(c.someReceipts(5), 0)
	default:
		m.RetryNow()
	}
}

// Two nodes take turns. Each also makes steps that are never stored, and catches up from the journal.
func TestNodeThatCatchesUpFromTheJournalHasTheStoredState(t *testing.T) {
	t.Parallel()
	for _, mode := range []mq.Mode{mq.ModeOrdered, mq.ModeShared} {
		c := &crowd{world: newWorld(t, mode, 2), random: rand.New(rand.NewPCG(1230, 1))}
		for range 10_000 {
			key := c.random.IntN(1500)
			c.publish(key%2, "", strconv.Itoa(key))
		}
		other, otherHas := decode(t, c.stored.row), c.stored
		advances := 0
		for range 150 {
			for range 1 + c.random.IntN(3) {
				c.now += c.random.Int64N(20)
				c.step(c.act)
			}
			c.store()
			c.checkErrors()

			loser := group.Begin(other, c.group, c.bounds, time.UnixMilli(c.now+c.random.Int64N(2000)))
			loser.Log = c
			loser.Ack(c.out[:len(c.out)/10])
			loser.Receive(group.Request{Max: 20, MaxBytes: noLimit})
			if otherHas.restarts == c.stored.restarts {
				advances++
				c.must(other.Advance(c.stored.row, c.stored.entries[len(otherHas.entries):]...) == nil, "it cannot advance")
			} else {
				other = decode(t, c.stored.row, c.stored.entries...)
			}
			if !bytes.Equal(other.Encode(), c.state.Encode()) {
				wantState(t, other, c.state)
			}
			// What is derived from the spans must agree too, so both must make the same of one more step.
			r := group.Request{Max: 30, Stream: 1, MaxBytes: noLimit}
			loser = group.Begin(other, c.group, c.bounds, time.UnixMilli(c.now))
			loser.Log = c
			got := loser.Receive(r)
			c.step(func(m *group.Machine) {
				c.must(slices.Equal(got, m.Receive(r)) && loser.Lag() == m.Lag(), "the nodes deliver different messages")
				m.Dirty = true
			})
			c.out = append(c.out, c.receipts(got...)...)
			if c.stored.entries != nil && c.random.IntN(2) == 0 {
				c.state, other = decode(t, c.stored.row, c.stored.entries...), c.state
			} else {
				other = decode(t, c.stored.row, c.stored.entries...)
			}
			otherHas = c.stored
		}
		c.must(advances > 30, "only %d loads in %s used the journal", advances, mode)
	}
}

// withKeysInBackoff returns an ordered group in which so many keys wait for a retry, each with a message behind it.
func withKeysInBackoff(t failer, keys int) *world {
	w := newWorld(t, mq.ModeOrdered, 4)
	for i := range 2 * keys {
		w.publish(i%keys%4, "", strconv.Itoa(i%keys))
	}
	out := w.take(group.Request{Max: 2 * keys})
	w.step(func(m *group.Machine) {
		m.Nack(w.receipts(out...), group.Failure{Error: "the warehouse is down", Delay: new(time.Hour)})
	})
	return w
}

// withScatteredLeases returns a shared group that has so many leases out, no two of them neighbours.
func withScatteredLeases(t failer, leases int) *world {
	w := newWorld(t, mq.ModeShared, 4)
	for i := range 2 * leases {
		w.publish(i%4, "", "")
	}
	for w.state.Queues[3].Next < w.bounds.Heads[3] {
		out := w.take(group.Request{Max: 1000, Lease: time.Hour})
		even := slices.DeleteFunc(out, func(d group.Delivery) bool { return d.Offset%2 == 1 })
		w.step(func(m *group.Machine) { m.Ack(w.receipts(even...)) })
	}
	return w
}

// healthyMessage takes one more message through the two steps that a broker makes of it.
func (w *world) healthyMessage() {
	w.publish(0, "", "healthy")
	var out []group.Delivery
	for _, step := range []func(*group.Machine){
		func(m *group.Machine) { out = w.receive(m, group.Request{Max: 10, Stream: 1}) },
		func(m *group.Machine) { m.Ack(w.receipts(out[0])) },
	} {
		m := w.step(step)
		m.Wake(true)
		m.AllOut()
		m.Lag()
	}
}

func TestStepWritesInProportionToWhatItChanged(t *testing.T) {
	t.Parallel()
	const messages = 1000
	for name, w := range map[string]*world{"backoffs": withKeysInBackoff(t, 10_000), "leases": withScatteredLeases(t, 40_000)} {
		w.written, w.stored.restarts = 0, 0
		for range messages {
			w.healthyMessage()
		}
		if perStep := w.written / (2 * messages); perStep > 1024 || w.stored.restarts == 0 {
			t.Errorf("beside the %s, a step writes %d bytes over %d restarts of the journal", name, perStep, w.stored.restarts)
		}
	}
}

func TestStateThatHasShrunkIsOneRowAgain(t *testing.T) {
	t.Parallel()
	w := withKeysInBackoff(t, 1000)
	w.must(w.state.HasJournal(), "a large state has no journal")
	w.step(func(m *group.Machine) {
		for queue, head := range w.bounds.Heads {
			m.Seek(queue, head)
		}
	})
	w.must(w.stored.entries == nil && len(w.errors) == 0, "%d entries and %d errors are left", len(w.stored.entries), len(w.errors))
}

func BenchmarkHealthyMessage(b *testing.B) {
	for name, build := range map[string]func(failer, int) *world{"backoffs": withKeysInBackoff, "leases": withScatteredLeases} {
		for _, size := range []int{4, 10_000, 40_000} {
			if name == "backoffs" && size > 4*group.MaxWaitingKeys {
				continue // the queues would be full
			}
			b.Run(fmt.Sprint(size, name), func(b *testing.B) {
				w := build(b, size)
				for b.Loop() {
					w.healthyMessage()
				}
			})
		}
	}
}
