package cadence

import (
	"testing"
	"time"
)

func TestLoopsWakeTogetherAndNeverLate(t *testing.T) {
	t.Parallel()
	const fast, slow = 100 * time.Millisecond, time.Second
	for _, c := range []Cadence{Node(), Of("team"), Node().In(Survey)} {
		for elapsed := time.Duration(0); elapsed < 3*slow; elapsed += 7 * time.Millisecond {
			soon, later := c.until(fast, elapsed), c.until(slow, elapsed)
			if soon <= 0 || soon > fast || later > slow || (later-soon)%fast != 0 {
				t.Fatalf("after %v the loops sleep for %v and %v", elapsed, soon, later)
			}
		}
	}
	if Of("default") != Node() || Of("a") == Of("b") {
		t.Error("the default namespace must share the node's cadence, and the others must not share one")
	}
}

func TestSlotsFallOnPollsOfTheOutboxAndOnNothingElse(t *testing.T) {
	t.Parallel()
	const outbox, loader = 100 * time.Millisecond, 200 * time.Millisecond
	taken := map[time.Duration]bool{}
	for _, slot := range []Slot{Heartbeat, Survey, Waiters, Namespaces, Pushes} {
		at := Node().In(slot).until(time.Second, 0)
		if taken[at] || at%outbox != 0 || at%loader == 0 {
			t.Errorf("the slot %v wakes at %v", time.Duration(slot), at)
		}
		taken[at] = true
	}
}
