package budget

import (
	"context"
	"time"
)

const (
	// usualMessage is what an offer sets aside for each message that is asked for. Nearly all are smaller.
	usualMessage = 64 << 10
	// usualReply has room for the most messages that a reply can have, if they are of a few hundred bytes.
	usualReply = 1 << 20
	// offerLife is how long an offer keeps its bytes for a call that may wait. By then the call has most likely found
	// nothing, and thousands of idle polls must not use up the budget.
	offerLife = 50 * time.Millisecond
)

// Claim is one request's part of a budget. It is for one goroutine, which must release it in the end.
type Claim struct {
	budget *Budget
	taken  bool        // it may hold something, so that a request with no reply to speak of never takes the lock
	lapse  *time.Timer // ends an offer

	// budget.mu guards these.
	bytes  int
	lapses bool // bytes is an offer that lapse is to end
}

// Claim returns a claim on nothing.
func (b *Budget) Claim() Claim { return Claim{budget: b} }

// Offer comes before a read of up to so many messages, whose size is not known yet. It sets room aside without waiting,
// and returns the limit to read under: maxBytes, or less while room is short. Follow the read with TryHold.
func (c *Claim) Offer(messages, maxBytes int, mayWait bool) (limit int) {
	b := c.lock()
	defer b.mu.Unlock()
	if b.line.Len() > 0 || b.used+cost(usualReply) > b.limit {
		return min(maxBytes, Small/2) // Half, so that the reply is still small with all that is added to its messages.
	}

	// Offers leave a quarter of the budget alone, for the replies that turn out larger than was set aside.
	free := max(b.limit/4*3-b.used, 0)
	limit = min(maxBytes, max(free, usualReply))
	b.resize(c, max(min(limit, free, messages*usualMessage), 0))
	if mayWait {
		c.lapses = true
		c.lapse = time.AfterFunc(offerLife, c.endOffer)
	}
	return limit
}

func (c *Claim) endOffer() {
	b := c.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if c.lapses {
		b.resize(c, 0)
	}
}

// TryHold changes the claim to so many bytes, unless that would have to wait.
func (c *Claim) TryHold(bytes int) bool {
	b := c.lock()
	defer b.mu.Unlock()
	granted := bytes <= max(Small, c.bytes) || b.line.Len() == 0 && b.fits(c, bytes)
	if granted {
		b.resize(c, bytes)
	}
	return granted
}

// Hold changes the claim to so many bytes. It gives up what it had while it waits for them, so the caller must have
// let go of that memory.
func (c *Claim) Hold(ctx context.Context, bytes int) error {
	if c.TryHold(bytes) {
		return nil
	}
	w := &waiter{claim: c, bytes: bytes, granted: make(chan struct{})}
	b := c.lock()
	place := b.line.PushBack(w)
	b.resize(c, 0)
	b.mu.Unlock()

	var err error
	select {
	case <-w.granted:
		return nil
	case <-ctx.Done():
		err = ctx.Err()
	case <-time.After(maxWait):
		err = ErrFull
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.line.Remove(place) // This does nothing if the claim was granted just now.
	b.resize(c, 0)
	return err
}

// Force changes the claim to so many bytes even if there is no room. It is for a reply that cannot be made again.
func (c *Claim) Force(bytes int) {
	b := c.lock()
	defer b.mu.Unlock()
	b.resize(c, bytes)
}

// Release gives back all that the claim holds. It may be used again afterwards.
func (c *Claim) Release() {
	if c.taken {
		c.Force(0)
		c.taken = false
	}
}

// Write runs a write to the client. If that stalls while room is short, interrupt is called on another goroutine and
// must make it fail. It is never called once Write has returned.
func (c *Claim) Write(send, interrupt func()) {
	b := c.lock()
	if c.bytes == 0 { // Dropping this reader would free nothing.
		b.mu.Unlock()
		send()
		return
	}
	place := b.writes.PushBack(&write{claim: c, began: time.Now(), interrupt: interrupt})
	b.mu.Unlock()
	defer func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.writes.Remove(place)
	}()
	send()
}

// lock begins a change by the claim's own goroutine, which means that the read under its offer is over.
func (c *Claim) lock() *Budget {
	if c.lapse != nil {
		c.lapse.Stop()
		c.lapse = nil
	}
	c.taken = true
	c.budget.mu.Lock()
	return c.budget
}
