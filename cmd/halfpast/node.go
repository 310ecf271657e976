package main

import (
	"context"
	"log/slog"
	"net/http"

	"github.com/halfpast/halfpast/handlers"
	"github.com/halfpast/halfpast/internal/access"
	"github.com/halfpast/halfpast/internal/broker"
	"github.com/halfpast/halfpast/internal/logcache"
	"github.com/halfpast/halfpast/internal/metrics"
	"github.com/halfpast/halfpast/internal/namespace"
	"github.com/halfpast/halfpast/internal/quota"
	"github.com/halfpast/halfpast/internal/tracing"
	"github.com/halfpast/halfpast/internal/trouble"
	"github.com/halfpast/halfpast/internal/wake"
	"github.com/halfpast/halfpast/internal/webhook"
	"github.com/halfpast/halfpast/repo"
	"github.com/halfpast/halfpast/scheduler"
)

// node is the parts of a server, wired together.
type node struct {
	log        *slog.Logger
	trouble    *trouble.Reporter
	tracer     *tracing.Tracer
	repo       *repo.Repo
	namespaces *namespace.Registry
	handler    http.Handler
	background []func(context.Context)
}

// newNode wires a node. The caller closes its namespaces, and then its tracer.
func (c *serveCommand) newNode(ctx context.Context, db *repo.Repo, s settings, log *slog.Logger, drain *drain) (*node, error) {
	// What all namespaces share.
	counts := metrics.New(currentVersion())
	troubles := trouble.New(log, counts.Failed)
	standby, err := c.readStandby(counts, troubles)
	if err != nil {
		return nil, err
	}
	relay := wake.NewRelay(db.Nodes, func(err error) { troubles.Report("hints", err) })
	tracer := tracing.FromEnvironment(ctx, currentVersion(), func(err error) { troubles.Report("tracing", err) })
	webhooks := webhook.NewClient(s.guard)
	cache := logcache.New(cacheBytes(c.MaxBytesInFlight))
	waiters := broker.NewWaiters(c.MaxWaiting)
	pushRoom := broker.NewPushRoom(c.MaxBytesInFlight / 4)
	directory := db.Namespaces

	// What each has of its own while it is open.
	build := func(ctx context.Context, db *repo.Repo) (namespace.Parts, error) {
		if err := db.Outbox.SetRules(ctx, s.limits, c.AutoCreate); err != nil {
			return namespace.Parts{}, err
		}
		troubles := troubles.In(db.Namespace())
		counts := counts.In(db.Namespace())
		counts.Watch(db)
		webhooks := webhooks.Traced(tracer.In(db.Namespace()))
		hub := wake.NewHub(relay, db.Namespace())
		keys, err := access.NewKeyring(ctx, db, hub, troubles, c.AdminToken)
		if err != nil {
			return namespace.Parts{}, err
		}
		clock := scheduler.New(db, hub, webhooks, scheduler.Options{
			ChecksPerProducer: c.MaxChecksPerProducer, Log: troubles.Log(), Trouble: troubles, Fired: counts.Fired, Checked: counts.Checked,
		})
		quotas := quota.New(db, directory, troubles)
		b := broker.New(db, hub, webhooks, broker.Options{
			Limits: s.limits, AutoCreate: c.AutoCreate, Waiters: waiters, Quotas: quotas, Cache: cache.Apart(), Log: troubles.Log(), Trouble: troubles,
			Alarm: clock.Alarm, Checked: counts.Checked, Waiting: counts.Waiting.Add, PushRoom: pushRoom, Pushed: counts.Pushed, Standby: standby,
		})
		return namespace.Parts{
			Repo: db, Hub: hub, Broker: b, Scheduler: clock, Keys: keys, Quotas: quotas, Metrics: counts,
			Background: []func(context.Context){clock.Run, b.Run, b.RunPushes, keys.Run, quotas.Run},
		}, nil
	}
	namespaces, err := namespace.Open(ctx, db, build, log, troubles)
	if err != nil {
		return nil, err
	}
	counts.WatchNamespaces(namespaces.Count)

	handler, err := handlers.New(handlers.Options{
		Namespaces: namespaces, Limits: s.limits, Metrics: counts, Scraper: metrics.NewScraper(counts, db, troubles),
		Log: log, Trouble: troubles, Tracer: tracer, Version: currentVersion(), LoopbackHostsOnly: c.AdminToken == "" && !c.NoAuth,
		AllowOrigins: s.origins, MaxBytesInFlight: int64(c.MaxBytesInFlight), Draining: drain.begun.Load,
	})
	if err != nil {
		namespaces.Close()
		return nil, err
	}
	heartbeat := scheduler.NewHeartbeat(db, relay, log, troubles)
	background := []func(context.Context){heartbeat.Run, namespaces.Run, relay.Send, manageMemory, c.limitMemory}
	if !db.Pooled() {
		background = append(background, relay.Listen)
	}
	if standby != nil {
		background = append(background, standby.Run)
	}
	return &node{log: log, trouble: troubles, tracer: tracer, repo: db, namespaces: namespaces, handler: handler, background: background}, nil
}
