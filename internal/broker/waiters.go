package broker

import (
	"sync/atomic"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
)

// Waiters bounds the polls and streams that are open on a node.
type Waiters struct {
	limit int64
	count atomic.Int64
}

// NewWaiters returns room for a number of polls and streams.
func NewWaiters(limit int) *Waiters { return &Waiters{limit: int64(limit)} }

// admitWaiter counts a poll or stream in. The caller counts it out with dismissWaiter.
func (b *Broker) admitWaiter() error {
	if err := b.Quotas.AdmitWaiter(); err != nil {
		return err
	}
	if err := b.holdRequest(); err != nil {
		b.Quotas.DismissWaiter()
		return err
	}
	return nil
}

func (b *Broker) dismissWaiter() {
	b.releaseRequest()
	b.Quotas.DismissWaiter()
}

// holdRequest counts in any request that waits, against the node's limit alone. The caller calls releaseRequest.
func (b *Broker) holdRequest() error {
	if b.Waiters.count.Add(1) > b.Waiters.limit {
		b.Waiters.count.Add(-1)
		return mq.Errorf(api.ProblemCodeOverloaded,
			"this node has %d waiting polls and streams, which is its --max-waiting; try again, or use another node", b.Waiters.limit)
	}
	b.Waiting(1)
	return nil
}

func (b *Broker) releaseRequest() {
	b.Waiters.count.Add(-1)
	b.Waiting(-1)
}
