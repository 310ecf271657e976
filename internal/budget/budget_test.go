package budget

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

const (
	large     = 4 << 20
	roomFor3  = 3 * (large + Small)
	replySize = 8 << 20
)

// holding returns a claim that has got its bytes.
func holding(t *testing.T, b *Budget, bytes int) *Claim {
	t.Helper()
	c := b.Claim()
	if !c.TryHold(bytes) {
		t.Fatalf("no room for %d bytes with %d used", bytes, b.Used())
	}
	return &c
}

// stall starts a write that ends only if it is interrupted or the test ends. The claim is then released.
func stall(t *testing.T, c *Claim, interrupted func()) {
	ctx, cancel := context.WithCancel(t.Context())
	t.Cleanup(cancel)
	go func() {
		defer c.Release()
		c.Write(func() { <-ctx.Done() }, func() { interrupted(); cancel() })
	}()
	synctest.Wait()
}

// releaseAfter releases claims after a test, which stops the budget's timer.
func releaseAfter(t *testing.T, claims ...*Claim) {
	t.Cleanup(func() {
		for _, c := range claims {
			c.Release()
		}
	})
}

func TestTheSlowestReaderIsDroppedFirstAndOnlyForRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var dropped []int
		counted := 0
		b := New(roomFor3, func() { counted++ })
		claims := []*Claim{holding(t, b, large), holding(t, b, large), holding(t, b, large)}
		for _, i := range []int{1, 2, 0} {
			stall(t, claims[i], func() { dropped = append(dropped, i) })
			time.Sleep(time.Minute)
		}
		next := b.Claim()
		releaseAfter(t, &next)
		if err := next.Hold(t.Context(), large); err != nil || !slices.Equal(dropped, []int{1}) || counted != 1 {
			t.Errorf("got %v after dropping %v, counted as %d; want only reader 1 dropped", err, dropped, counted)
		}
	})
}

func TestSmallClaimsPassALineThatIsServedInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(roomFor3, func() {})
		first, second := holding(t, b, large), holding(t, b, large)
		big, late := b.Claim(), b.Claim()
		releaseAfter(t, second, &big)
		done := make(chan error)
		go func() { done <- big.Hold(t.Context(), 2*large) }()
		synctest.Wait()

		holding(t, b, Small).Release()
		if late.TryHold(large) || late.Offer(1000, replySize, false) > Small {
			t.Error("a large claim went past the line")
		}
		first.Release()
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
}

func TestAReaderThatKeepsReadingIsNotDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(large, func() { t.Error("dropped") })
		reader, next := holding(t, b, 2*large), b.Claim() // It is alone, so it may be over the limit.
		done := make(chan error)
		go func() { done <- next.Hold(t.Context(), large) }()
		for range 20 {
			reader.Write(func() { time.Sleep(stalledAfter / 2) }, func() {})
		}
		if err := <-done; !errors.Is(err, ErrFull) {
			t.Errorf("got %v", err)
		}
		reader.Release()
		if b.Used() != 0 {
			t.Errorf("%d bytes are still used", b.Used())
		}
	})
}

func TestStalledSmallClaimsAreDroppedDownToTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(4*cost(Small), func() {})
		for range 10 {
			stall(t, holding(t, b, Small), func() {})
		}
		time.Sleep(2 * stalledAfter)
		if b.Used() != b.limit {
			t.Errorf("%d bytes are used, want %d", b.Used(), b.limit)
		}
	})
}

func TestOffersShrinkAsRoomGoesAndLapseWhileTheyWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(64<<20, func() {})
		var limits []int
		for range 1000 {
			c := b.Claim()
			limits = append(limits, c.Offer(1000, replySize, true))
		}
		if limits[0] != replySize || limits[999] != usualReply || b.Used() > b.limit {
			t.Errorf("offered from %d down to %d, and %d are used", limits[0], limits[999], b.Used())
		}
		served := b.Claim()
		served.Offer(1, replySize, true)
		served.TryHold(100)
		time.Sleep(2 * offerLife)
		if b.Used() != cost(100) {
			t.Errorf("%d bytes are used, want only those of the poll that was served", b.Used())
		}
	})
}
