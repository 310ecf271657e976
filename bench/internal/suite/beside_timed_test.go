package suite

import (
	"testing"
	"time"
)

func TestALateRunIsNotASkippedOne(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		millis  []int64
		skipped int
		longest time.Duration
	}{
		{[]int64{1002, 2001, 3003}, 0, 1002 * time.Millisecond},
		{[]int64{1000, 2900, 3000}, 0, 1900 * time.Millisecond},
		{[]int64{1000, 3010, 3020, 4000}, 0, 2010 * time.Millisecond},
		{[]int64{1000, 4500, 5000}, 2, 3500 * time.Millisecond},
	} {
		var runs []time.Time
		for _, millis := range c.millis {
			runs = append(runs, time.UnixMilli(millis))
		}
		if skipped, longest := gaps(runs); skipped != c.skipped || longest != c.longest {
			t.Errorf("runs at %v ms: got %d and %s, want %d and %s", c.millis, skipped, longest, c.skipped, c.longest)
		}
	}
}
