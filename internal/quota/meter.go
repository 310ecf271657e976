// Package quota holds a namespace to its quotas on one node, and says how much of each it uses. A namespace that has
// none pays one load from memory for each request, and has no background work.
//
// The quota of topics is kept by the transaction that creates one, in repo.
package quota

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/trouble"
	"github.com/halfpast/halfpast/repo"
)

// measureEvery is how often a namespace that has the quota measures its stored bytes, and reports its publish rate.
const measureEvery = time.Second

// Meter is one namespace's quotas on this node.
type Meter struct {
	usage   repo.Usage
	rate    *rate
	storage *storage

	setting  sync.Mutex // held to replace settings
	settings atomic.Pointer[settings]
	waiting  atomic.Int64
}

// settings are the quotas as this node last read them.
type settings struct {
	mq.Quotas
	changedAt time.Time // by the database's clock
	readAt    time.Time // when the read began, by this node's
}

// New returns a meter that has no quotas until Set is called. Its Run must be running.
func New(db *repo.Repo, directory repo.Namespaces, troubles *trouble.Reporter) *Meter {
	m := &Meter{usage: db.Usage, rate: newRate(directory, db.Namespace(), troubles), storage: newStorage(db.Usage, troubles)}
	m.settings.Store(new(settings))
	return m
}

// Set takes the quotas from a read of the directory that began at a time, unless one that began later has been set.
func (m *Meter) Set(n mq.Namespace, readAt time.Time) {
	m.setting.Lock()
	defer m.setting.Unlock()
	was := m.settings.Load()
	if readAt.Before(was.readAt) {
		return
	}
	m.usage.Enforce(n.Quotas)
	if n.Quotas != was.Quotas || !n.QuotasAt.Equal(was.changedAt) {
		m.rate.setLimit(n.Quotas.PublishRate)
		m.storage.setLimit(n.Quotas.StoredBytes, n.QuotasAt)
	}
	m.settings.Store(&settings{n.Quotas, n.QuotasAt, readAt})
}

// Quotas returns the quotas.
func (m *Meter) Quotas() mq.Quotas { return m.settings.Load().Quotas }

// Run keeps the usage up to date until ctx ends.
func (m *Meter) Run(ctx context.Context) {
	var all sync.WaitGroup
	all.Go(func() { m.rate.run(ctx) })
	m.storage.run(ctx)
	all.Wait()
}

// AdmitMessages lets in the messages of a publish or a prepare, or refuses them all. One that also settles messages is
// let past stored_bytes, as settling is what frees them. If they are then not stored, the caller calls Refund.
func (m *Meter) AdmitMessages(ctx context.Context, count int, settles bool) error {
	quotas := m.Quotas()
	if count > 0 && quotas.StoredBytes > 0 && !settles {
		if err := m.storage.admit(ctx); err != nil {
			return err
		}
	}
	if count > 0 && quotas.PublishRate > 0 {
		return m.rate.take(int64(count))
	}
	return nil
}

// Refund gives back what messages took of publish_rate.
func (m *Meter) Refund(count int) {
	if m.Quotas().PublishRate > 0 {
		m.rate.refund(int64(count))
	}
}

// AdmitWaiter counts a poll or stream in. The caller counts it out with DismissWaiter.
func (m *Meter) AdmitWaiter() error {
	limit := m.Quotas().Waiting
	waiting := m.waiting.Add(1)
	if limit > 0 && waiting > limit {
		m.waiting.Add(-1)
		return mq.OverWaiting(limit)
	}
	return nil
}

// DismissWaiter counts a poll or stream out.
func (m *Meter) DismissWaiter() { m.waiting.Add(-1) }

// Usage returns what the namespace uses. It measures the stored bytes only if asked to, as a first measurement reads
// the whole log.
func (m *Meter) Usage(ctx context.Context, withStoredBytes bool) (api.Usage, error) {
	topics, err := m.usage.Topics(ctx)
	if err != nil {
		return api.Usage{}, err
	}
	usage := api.Usage{Topics: topics, Waiting: m.waiting.Load()}
	if m.Quotas().PublishRate > 0 {
		rate, err := m.rate.overAllNodes(ctx)
		if err != nil {
			return api.Usage{}, err
		}
		usage.PublishRate = &rate
	}
	if withStoredBytes {
		usage.StoredBytes = m.storage.bytes(ctx)
	}
	return usage, nil
}

// nudge wakes the loop that receives from a channel with room for one.
func nudge(loop chan<- struct{}) {
	select {
	case loop <- struct{}{}:
	default:
	}
}

// rest waits for a nudge or, if there is a quota to keep, for the next round. It reports whether to go on.
func rest(ctx context.Context, nudges <-chan struct{}, hasQuota bool) bool {
	var round <-chan time.Time
	if hasQuota {
		round = time.After(measureEvery)
	}
	select {
	case <-ctx.Done():
	case <-nudges:
	case <-round:
	}
	return ctx.Err() == nil
}
