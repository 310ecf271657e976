package cadence

import (
	"testing"
	"time"
)

func TestLoopsWakeTogetherAndNeverLate(t *testing.T) {
	t.Parallel()
	const fast, slow = 100 * time.Millisecond, time.Second
	for _, c := range []Cadence{Node(), Of("team")} {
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
