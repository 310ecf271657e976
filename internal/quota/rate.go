package quota

import (
	"context"
	"crypto/rand"
	"sync"
	"sync/atomic"
	"time"

	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/trouble"
	"github.com/halfpast/halfpast/repo"
)

// maxRefusal is how long a node refuses messages without asking the database again.
const maxRefusal = time.Second

// rate keeps publish_rate. The nodes draw messages from one row, a tenth of a second's at a time, and spend them from
// memory. So a node gets as much of the rate as its requests call for, without knowing of the others.
type rate struct {
	directory repo.Namespaces
	namespace string
	node      string // names this node's reports
	trouble   *trouble.Reporter
	changed   chan struct{}

	allowance atomic.Pointer[allowance]
	admitted  atomic.Int64 // messages since the last report
}

// allowance is this node's part of one limit. A new limit gets a new one.
type allowance struct {
	limit int64

	mu     sync.Mutex // held during a draw, so that the requests which need one share it
	spare  int64      // messages that have been drawn and not spent
	nextAt time.Time  // when the namespace will have another message
	askAt  time.Time  // when to draw again; sooner than nextAt if that is far off
	failed error      // why the last draw failed, until askAt
}

func newRate(directory repo.Namespaces, namespace string, troubles *trouble.Reporter) *rate {
	r := &rate{directory: directory, namespace: namespace, node: rand.Text(), trouble: troubles, changed: make(chan struct{}, 1)}
	r.allowance.Store(new(allowance))
	return r
}

func (r *rate) setLimit(limit int64) {
	if limit != r.allowance.Load().limit {
		r.allowance.Store(&allowance{limit: limit})
		nudge(r.changed)
	}
}

func (r *rate) take(count int64) error {
	a := r.allowance.Load()
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.spare < count && !time.Now().Before(a.askAt) {
		r.draw(a, count-a.spare)
	}
	switch {
	case a.spare >= count:
		a.spare -= count
		r.admitted.Add(count)
		return nil
	case a.failed != nil:
		return a.failed
	}
	return mq.OverPublishRate(a.limit, time.Until(a.nextAt))
}

// failurePause is how long a failed draw answers for others, so that those queued behind it do not each wait in turn.
const failurePause = 100 * time.Millisecond

// draw adds at least need messages to a locked allowance, or notes why it cannot. It is no one request's work, so
// it has no request's context.
func (r *rate) draw(a *allowance, need int64) {
	drawn, wait, err := r.directory.DrawMessages(context.Background(), r.namespace, need)
	a.failed = nil
	switch {
	case err != nil:
		a.failed = mq.Unavailable(err, "the namespace's publish_rate could not be checked, and nothing was written; try again")
		a.askAt = time.Now().Add(failurePause)
	case drawn == 0:
		a.nextAt = time.Now().Add(wait)
		a.askAt = time.Now().Add(min(wait, maxRefusal))
	default:
		a.spare += drawn
	}
}

func (r *rate) refund(count int64) {
	a := r.allowance.Load()
	a.mu.Lock()
	defer a.mu.Unlock()
	a.spare += count
	r.admitted.Add(-count)
}

// run reports this node's rate each round in which it has let messages in, and in the round after.
func (r *rate) run(ctx context.Context) {
	var last int64
	since := time.Now()
	for rest(ctx, r.changed, r.allowance.Load().limit > 0) {
		admitted := max(r.admitted.Swap(0), 0)
		perSecond := float64(admitted) / max(time.Since(since), measureEvery).Seconds()
		since = time.Now()
		if admitted > 0 || last > 0 {
			r.trouble.Report("quotas", r.directory.ReportPublishRate(ctx, r.namespace, r.node, perSecond))
		}
		last = admitted
	}
}

func (r *rate) overAllNodes(ctx context.Context) (int64, error) {
	return r.directory.PublishRate(ctx, r.namespace)
}
