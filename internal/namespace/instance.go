// Package namespace opens a node's namespaces when they are needed, and closes them when they are idle, so that an idle
// one costs nothing. The default namespace is always open.
package namespace

import (
	"context"
	"sync"

	"github.com/halfpast/halfpast/internal/access"
	"github.com/halfpast/halfpast/internal/broker"
	"github.com/halfpast/halfpast/internal/metrics"
	"github.com/halfpast/halfpast/internal/quota"
	"github.com/halfpast/halfpast/internal/wake"
	"github.com/halfpast/halfpast/repo"
	"github.com/halfpast/halfpast/scheduler"
)

// Parts are one namespace's share of a node.
type Parts struct {
	Repo      *repo.Repo
	Hub       *wake.Hub
	Broker    *broker.Broker
	Scheduler *scheduler.Scheduler
	Keys      *access.Keyring
	Quotas    *quota.Meter
	Metrics   *metrics.Namespace
	// Background are the loops that run while the namespace is open.
	Background []func(context.Context)
}

// Build wires the parts of a namespace together, on its storage.
type Build func(context.Context, *repo.Repo) (Parts, error)

// Instance is a namespace while it is open on this node.
type Instance struct {
	Parts
	id int64 // in the directory

	stop       context.CancelFunc
	background sync.WaitGroup
}

// start runs an instance's background work until its halt.
func start(parts Parts, id int64) *Instance {
	ctx, stop := context.WithCancel(context.Background())
	i := &Instance{Parts: parts, id: id, stop: stop}
	context.AfterFunc(ctx, parts.Hub.Attach())
	for _, run := range parts.Background {
		i.background.Go(func() { run(ctx) })
	}
	return i
}

// halt ends the instance's waits and streams, and returns when its background work has stopped.
func (i *Instance) halt() {
	i.Broker.Drain()
	i.stop()
	i.background.Wait()
}
