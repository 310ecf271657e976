package scheduler

import (
	"context"
	"sync"
	"time"

	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/trouble"
	"github.com/halfpast/halfpast/internal/wake"
	"github.com/halfpast/halfpast/internal/webhook"
	"github.com/halfpast/halfpast/repo"
)

const (
	// lockedRowPause keeps a lane from spinning on a due check whose row is locked, most likely by its commit.
	lockedRowPause = 5 * time.Millisecond
	// releaseTimeout bounds handing a check back when the node stops.
	releaseTimeout = time.Second
)

// checks asks producers about undecided transactions. It is not one of the runner's jobs, as it waits for other
// people's servers: each producer has a lane of its own, so a slow endpoint delays only its own checks.
type checks struct {
	Options
	repo    repo.Checks
	client  *webhook.Client
	alarms  *alarms[wake.Key]
	changed signal

	mu    sync.Mutex
	lanes map[int64]*lane
}

// lane is one producer's checks on this node.
type lane struct {
	from     time.Time // the earliest check heard of since the last claim began; zero if none
	wanted   bool      // some check is due
	claiming bool
	inFlight int
}

func newChecks(r repo.Checks, client *webhook.Client, alarms *alarms[wake.Key], opts Options) *checks {
	return &checks{Options: opts, repo: r, client: client, alarms: alarms, changed: newSignal(), lanes: map[int64]*lane{}}
}

// announce takes in that one of a producer's checks has been planned.
func (c *checks) announce(due repo.Due) {
	if near(due.At, c.repo.Now()).IsZero() {
		return
	}
	c.update(due.ID, func(l *lane) { l.from = earlier(l.from, due.At) })
	c.alarms.set(due.At, wake.Key{Kind: wake.Checks, ID: due.ID})
}

// want takes in that one of a producer's checks is due.
func (c *checks) want(producerID int64) { c.update(producerID, func(l *lane) { l.wanted = true }) }

func (c *checks) update(producerID int64, change func(*lane)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lanes[producerID] == nil {
		c.lanes[producerID] = new(lane)
	}
	change(c.lanes[producerID])
	c.changed.raise()
}

func (c *checks) busy() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, l := range c.lanes {
		if l.claiming || l.inFlight > 0 {
			return true
		}
	}
	return false
}

func (c *checks) run(ctx context.Context) {
	var work sync.WaitGroup
	defer work.Wait()
	for c.changed.wait(ctx) {
		c.startClaims(ctx, &work)
	}
}

// startClaims starts a claim in each lane that has checks due and room for them.
func (c *checks) startClaims(ctx context.Context, work *sync.WaitGroup) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for id, l := range c.lanes {
		room := c.ChecksPerProducer - l.inFlight
		switch {
		case *l == lane{}:
			delete(c.lanes, id)
		case l.wanted && !l.claiming && room > 0:
			from := earlier(l.from, c.repo.Now().Add(-lateCommit))
			*l = lane{claiming: true, inFlight: l.inFlight}
			work.Go(func() { c.claim(ctx, work, id, from, room) })
		}
	}
}

func (c *checks) claim(ctx context.Context, work *sync.WaitGroup, producerID int64, from time.Time, room int) {
	claim, err := c.repo.Claim(ctx, producerID, from, room, horizon)
	if err != nil { // the loader finds the checks again
		c.Trouble.Report("check", err, "producer", claim.Producer.Name)
		claim = repo.Claim{}
	}
	if claim.Next != nil {
		if len(claim.Transactions) == 0 && claim.Next.Before(c.repo.Now()) {
			sleep(ctx, lockedRowPause)
		}
		c.announce(repo.Due{ID: producerID, At: *claim.Next})
	}
	c.update(producerID, func(l *lane) {
		l.claiming = false
		l.inFlight += len(claim.Transactions)
	})
	for _, txn := range claim.Transactions {
		work.Go(func() {
			defer c.update(producerID, func(l *lane) { l.inFlight-- })
			// If this fails, the claim runs out, and some node asks again.
			if err := c.check(ctx, claim.Producer, txn); !mq.IsNotFound(err) && !repo.IsSetAside(err) {
				c.Trouble.Report("check", err, "producer", txn.Producer, "transaction", txn.ID)
			}
		})
	}
}

func (c *checks) check(ctx context.Context, p mq.Producer, txn *mq.Transaction) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = trouble.Panic(cause)
		}
	}()
	if txn.Unreadable != nil {
		return c.repo.SetAside(ctx, p.ID, txn, txn.Unreadable)
	}
	check, err := c.client.Ask(ctx, p, txn.CheckRequest(), c.repo.Now())
	switch {
	case ctx.Err() != nil:
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseTimeout)
		defer cancel()
		return c.repo.Release(ctx, p.ID, txn.ID)
	case err != nil: // its messages cannot be put in a request
		return c.repo.SetAside(ctx, p.ID, txn, err)
	}
	c.Checked(check)
	after, err := c.repo.Record(context.WithoutCancel(ctx), p, txn, check, true)
	if err == nil && after.State == mq.Unresolved {
		c.Log.Warn("a transaction is out of checks and unresolved", "producer", p.Name, "transaction", txn.ID)
	}
	return err
}
