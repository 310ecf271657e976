package broker

import (
	"fmt"
	"testing"

	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/group"
)

const shared = `{"mode": "shared"}`

func TestAReceiveFromAFreshCacheCostsOneRoundTrip(t *testing.T) {
	r := newRig(t)
	g := r.group("orders", shared)
	r.take(g, 1)
	r.fill(g, 5)
	var received Received
	if trips := r.roundTrips(func() { received = r.take(g, 5) }); trips != 1 || len(received.Deliveries) != 5 {
		t.Errorf("%d messages took %d round trips", len(received.Deliveries), trips)
	}
}

func TestAPanicInAStepIsReportedAndStrandsNobody(t *testing.T) {
	r := newRig(t)
	other := r.peer()
	for i, contended := range []bool{false, true} {
		g := r.group(fmt.Sprint("topic", i), shared)
		waiter := r.waiter(g, "a")
		tries := 0
		err := r.change(g, "", func(m *group.Machine) {
			tries++
			if !contended || tries > 1 {
				panic("a bug")
			}
			// Another node gets in first, so the next try holds the state's lock when it panics.
			m.Dirty = true
			if err := other.change(g, "", func(m *group.Machine) { m.Dirty = true }); err != nil {
				t.Error(err)
			}
		})
		if _, waiterErr := r.next(waiter); err == nil || waiterErr == nil || r.reports("deliver") != i+1 {
			t.Fatalf("the request got %v and the waiter %v, and %d failures are reported", err, waiterErr, r.reports("deliver"))
		}
		r.fill(g, 2)
		if here, there := r.take(g, 1), other.take(g, 1); len(here.Deliveries) != 1 || len(there.Deliveries) != 1 {
			t.Errorf("afterwards the nodes got %d and %d messages", len(here.Deliveries), len(there.Deliveries))
		}
	}
}

func TestThePollCostsNothingUnlessSomebodyWaits(t *testing.T) {
	r := newRig(t)
	var groups []*mq.Group
	for i := range 5 {
		groups = append(groups, r.group(fmt.Sprint("topic", i), shared))
		r.take(groups[i], 1)
	}
	poll := func() { r.poll(t.Context()) }
	poll()
	if trips := r.roundTrips(poll); trips != 0 {
		t.Errorf("with nobody waiting, a poll makes %d queries", trips)
	}
	r.waiter(groups[0], "a")
	r.waiter(groups[1], "a")
	if tails, actors := r.watched(); len(tails) != 2 || len(actors) != 2 {
		t.Errorf("two waiters make a poll of %d topics and %d states", len(tails), len(actors))
	}
	if trips := r.roundTrips(poll); trips != 2 {
		t.Errorf("with waiters, a poll makes %d queries", trips)
	}
}

func TestThePollFindsWhatHintsDidNotBring(t *testing.T) {
	r := newRig(t)
	other := r.peer()
	g := r.group("orders", shared)
	waiter := r.waiter(g, "a")
	expect := func(what string) {
		t.Helper()
		r.poll(t.Context())
		if n, err := r.next(waiter); n != 1 {
			t.Fatalf("after %s the waiter got %d messages, %v", what, n, err)
		}
	}
	other.fill(g, 1)
	expect("a publish")

	other.fill(g, 1)
	received := other.take(g, 1)
	r.poll(t.Context())
	waiter = r.waiter(g, "b")
	other.GiveBack(&received)
	expect("a release")
}

func TestAPollThatFailsIsReportedAndStrandsNobody(t *testing.T) {
	r := newRig(t)
	waiter := r.waiter(r.group("orders", shared), "a")
	r.sql(`ALTER VIEW halfpast.bounds RENAME TO broken`)
	r.poll(t.Context())
	if _, err := r.next(waiter); err == nil || r.reports("poll") != 1 {
		t.Errorf("the waiter got %v, and %d failures are reported", err, r.reports("poll"))
	}
}

func TestAGiveBackThatFailsIsReported(t *testing.T) {
	r := newRig(t)
	g := r.group("orders", shared)
	r.fill(g, 1)
	received := r.take(g, 1)
	r.sql(`ALTER TABLE halfpast.group_states RENAME TO broken`)
	r.GiveBack(&received)
	if r.reports("give back") != 1 {
		t.Errorf("%d failures are reported", r.reports("give back"))
	}
}
