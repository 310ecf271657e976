// Package broker is the server's own request-driven work: publish, wait and settle.
//
// All that it keeps in memory is a cache. A write proves its cache fresh in the transaction that commits it, and an
// answer that writes nothing is checked against the database first.
//
// A consumer's call goes to the actor of its group's state (live.go finds it). The actor (actor.go) runs a
// dispatch.Core, which makes every decision, and carries out its calls to the database (calls.go). The tail of the
// topic (tail.go) wakes it when the log grows, and the poll (poll.go) when a hint has been lost.
package broker

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/logcache"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/quota"
	"github.com/halfpast/halfpast/internal/trouble"
	"github.com/halfpast/halfpast/internal/wake"
	"github.com/halfpast/halfpast/internal/webhook"
	"github.com/halfpast/halfpast/repo"
)

// Options are a broker's settings.
type Options struct {
	Limits     mq.Limits
	AutoCreate bool
	Waiters    *Waiters          // shared by all namespaces
	Standby    *repo.ReadStandby // likewise; nil if the primary serves all reads
	Cache      *logcache.Cache   // this namespace's own
	Quotas     *quota.Meter
	Log        *slog.Logger
	Trouble    *trouble.Reporter
	Alarm      func(time.Time, wake.Key) // wakes a key on this node at a time
	PushRoom   *PushRoom                 // shared by all namespaces
	Checked    func(mq.Check)
	Pushed     func(outcome *mq.PushOutcome, took time.Duration)
	Waiting    func(change float64) // counts this namespace's polls and streams in and out
}

// Broker serves requests.
type Broker struct {
	Options
	repo     *repo.Repo
	hub      *wake.Hub
	webhooks *webhook.Client
	pushes   *pushes

	stopping chan struct{} // closed by Drain
	stop     sync.Once
	pollNow  chan struct{} // asks Run for a poll ahead of its time

	topics sync.Map // mq.TopicRef by name, for publishing

	// The topics and groups that have readers on this node, or had a moment ago.
	mu         sync.Mutex
	tails      map[int64]*tail // by topic
	groups     map[groupName]*liveGroup
	groupsByID map[int64]*liveGroup
}

// Allow refuses a topic that the caller may not take an action on.
type Allow func(action api.Action, topic string) error

// New returns a broker. Its Run and RunPushes must be running.
func New(r *repo.Repo, hub *wake.Hub, webhooks *webhook.Client, opts Options) *Broker {
	b := &Broker{
		Options: opts, repo: r, hub: hub, webhooks: webhooks, stopping: make(chan struct{}), pollNow: make(chan struct{}, 1),
		tails: map[int64]*tail{}, groups: map[groupName]*liveGroup{}, groupsByID: map[int64]*liveGroup{},
	}
	r.Events().Appending.Subscribe(b.appending)
	r.Events().Appended.Subscribe(b.Appended)
	hub.On(wake.Topic, b.onTopicHint)
	hub.On(wake.Group, b.onGroupHint)
	hub.On(wake.State, b.onStateHint)
	hub.On(wake.Lease, b.onStateHint)
	hub.On(wake.Resync, b.onResync)
	b.pushes = newPushes(b)
	return b
}

// Drain ends every wait and stream, now and from now on. Other requests are still served.
func (b *Broker) Drain() { b.stop.Do(func() { close(b.stopping) }) }

var errStopping = mq.Errorf(api.ProblemCodeUnavailable, "this node is stopping; try again")

func (b *Broker) stopped() bool {
	select {
	case <-b.stopping:
		return true
	default:
		return false
	}
}

// Ready fails unless the node can serve.
func (b *Broker) Ready(ctx context.Context) error {
	if b.stopped() {
		return errStopping
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	return b.repo.Ping(ctx)
}

// withOperatorTimeout gives an operator's call longer than the usual bound, as its work may grow with the backlog.
func withOperatorTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, 5*time.Minute)
}

// asOutcomeUnknown keeps a failure that comes after a write from claiming that nothing was written.
func asOutcomeUnknown(err error) error {
	if mq.CodeOf(err) != api.ProblemCodeUnavailable {
		return err
	}
	return mq.OutcomeUnknown(err, "the database went away during the call; repeat it")
}
