package scheduler

import (
	"context"
	"sync"
	"time"

	"github.com/halfpast/halfpast/internal/checkback"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/wake"
)

// checks asks producers about undecided transactions. Each producer has a lane of its own, so a slow endpoint
// delays only its own checks.
type checks struct {
	*Scheduler
	client *checkback.Client
	due    signal

	mu    sync.Mutex
	lanes map[int64]*lane
}

type lane struct {
	from     time.Time // the earliest check heard of since the last claim began; zero if none
	wanted   bool
	claiming bool
	inFlight int
}

func (c *checks) lane(producerID int64) *lane {
	if c.lanes[producerID] == nil {
		c.lanes[producerID] = new(lane)
	}
	return c.lanes[producerID]
}

func (c *checks) announce(producerID int64, due time.Time) {
	if due.Sub(c.repo.Now()) > horizon {
		return
	}
	c.mu.Lock()
	l := c.lane(producerID)
	l.from = earlier(l.from, due)
	c.mu.Unlock()
	c.near(due, wake.Key{Kind: wake.Checks, ID: producerID})
}

func (c *checks) want(producerID int64) { c.update(producerID, func(l *lane) { l.wanted = true }) }

func (c *checks) update(producerID int64, change func(*lane)) {
	c.mu.Lock()
	change(c.lane(producerID))
	c.mu.Unlock()
	c.due.raise()
}

func (c *checks) run(ctx context.Context) {
	var work sync.WaitGroup
	defer work.Wait()
	for c.due.wait(ctx) {
		c.mu.Lock()
		for id, l := range c.lanes {
			switch room := c.ChecksPerProducer - l.inFlight; {
			case *l == lane{}:
				delete(c.lanes, id)
			case l.wanted && !l.claiming && room > 0:
				from := earlier(l.from, c.repo.Now().Add(-lateCommit))
				l.from, l.wanted, l.claiming = time.Time{}, false, true
				work.Go(func() { c.claim(ctx, &work, id, from, room) })
			}
		}
		c.mu.Unlock()
	}
}

func (c *checks) claim(ctx context.Context, work *sync.WaitGroup, producerID int64, from time.Time, room int) {
	claim, err := c.repo.Checks.Claim(ctx, producerID, from, room, horizon)
	if c.failed("claim checks", err) {
		claim.Transactions, claim.Next = nil, nil
	}
	if claim.Next != nil {
		if len(claim.Transactions) == 0 && claim.Next.Before(c.repo.Now()) {
			sleep(ctx, 5*time.Millisecond) // its row is locked, most likely by its commit: do not spin
		}
		c.announce(producerID, *claim.Next)
	}
	c.update(producerID, func(l *lane) { l.claiming, l.inFlight = false, l.inFlight+len(claim.Transactions) })
	for _, txn := range claim.Transactions {
		work.Go(func() {
			c.check(ctx, claim.Producer, txn)
			c.update(producerID, func(l *lane) { l.inFlight-- })
		})
	}
}

func (c *checks) check(ctx context.Context, p mq.Producer, txn *mq.Transaction) {
	check, err := c.client.Ask(ctx, p, txn.CheckRequest(), c.repo.Now())
	if ctx.Err() != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		c.failed("release a check", c.repo.Checks.Release(ctx, p.ID, txn.ID))
		return
	}
	if c.failed("check", err) {
		return // the claim runs out, and some node asks again
	}
	c.Checked(check)
	after, err := c.repo.Checks.Record(context.WithoutCancel(ctx), p, txn.ID, check, true)
	if !c.failed("record a check", err) && after.Undecided() && after.NextCheckAt == nil {
		c.Log.Warn("a transaction is out of checks and unresolved", "producer", p.Name, "transaction", txn.ID)
	}
}
