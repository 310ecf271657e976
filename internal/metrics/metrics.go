// Package metrics is the server's own Prometheus metrics. Those of a namespace other than the default one have the
// label ns.
package metrics

import (
	"context"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	dto "github.com/prometheus/client_model/go"

	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/repo"
)

// Metrics counts what this node does as a whole, and keeps the counts of each namespace.
type Metrics struct {
	registry   *prometheus.Registry // of the node, and of the default namespace
	dropped    prometheus.Counter
	failures   *prometheus.CounterVec
	databaseUp prometheus.Gauge

	mu         sync.Mutex
	namespaces map[string]*Namespace
}

// New returns metrics that are all at zero.
func New(version string) *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with := promauto.With(registry)
	with.NewGauge(prometheus.GaugeOpts{
		Name: "halfpast_build_info", Help: "Always 1; the label is the server's version.", ConstLabels: prometheus.Labels{"version": version},
	}).Set(1)
	m := &Metrics{
		registry: registry,
		dropped: with.NewCounter(prometheus.CounterOpts{
			Name: "halfpast_slow_readers_dropped_total", Help: "Replies and streams that were cut off, having stalled while others needed the room.",
		}),
		failures: with.NewCounterVec(prometheus.CounterOpts{
			Name: "halfpast_failures_total", Help: "Failures of this node's own work. The log has each cause.",
		}, []string{"source"}),
		databaseUp: with.NewGauge(prometheus.GaugeOpts{Name: "halfpast_database_up", Help: "1 if this scrape could read the database."}),
		namespaces: map[string]*Namespace{mq.DefaultNamespace: newNamespace(mq.DefaultNamespace, registry)},
	}
	for _, source := range []string{"request", "stream", "database", "connections", "metrics"} {
		m.failures.WithLabelValues(source) // so that a rate has a first sample
	}
	return m
}

// Gather returns the metrics of the node and of the default namespace, with its state as the last scrape read it.
func (m *Metrics) Gather() ([]*dto.MetricFamily, error) { return m.registry.Gather() }

// In returns the metrics of a namespace.
func (m *Metrics) In(namespace string) *Namespace {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.namespaces[namespace] == nil {
		m.namespaces[namespace] = newNamespace(namespace, prometheus.NewRegistry())
	}
	return m.namespaces[namespace]
}

// ReaderDropped counts a stalled reader that was cut off.
func (m *Metrics) ReaderDropped() { m.dropped.Inc() }

// Failed counts a failure.
func (m *Metrics) Failed(source string) { m.failures.WithLabelValues(source).Inc() }

// WatchReplies adds the gauge of the bytes that replies hold.
func (m *Metrics) WatchReplies(used func() int) {
	m.watch("halfpast_reply_bytes", "Memory that this node has set aside for replies and streams that are being read or written.", used)
}

// WatchNamespaces adds the gauge of the namespaces that are open.
func (m *Metrics) WatchNamespaces(open func() int) {
	m.watch("halfpast_namespaces_open", "Namespaces that this node has open, besides the default one.", open)
}

func (m *Metrics) watch(name, help string, value func() int) {
	promauto.With(m.registry).NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return float64(value()) })
}

var (
	poolConnections = gauge("db_pool_connections", "Database connections of this node.", "state")
	poolMax         = gauge("db_pool_max_connections", "The size of this node's pool.")
	poolWait        = counter("db_pool_wait_seconds_total", "Time spent waiting for a connection.")
	writesBlocked   = gauge("writes_blocked", "1 for the cause, if there is one, that fails this node's /readyz.", "cause")
	workerUp        = gauge("worker_up", "1 if this node can reach a Citus worker that it uses.", "worker")
)

// connection is the node's pool, and whether a write would work, which each scrape finds out.
type connection struct{ db *repo.Repo }

// Describe describes nothing, so that registering does not reach the database.
func (connection) Describe(chan<- *prometheus.Desc) {}

func (c connection) Collect(out chan<- prometheus.Metric) {
	pool := c.db.PoolStat()
	out <- poolConnections.metric(float64(pool.AcquiredConns()), "busy")
	out <- poolConnections.metric(float64(pool.IdleConns()), "idle")
	out <- poolMax.metric(float64(pool.MaxConns()))
	out <- poolWait.metric(pool.EmptyAcquireWaitTime().Seconds())

	for _, worker := range c.db.Nodes.Workers() {
		var up float64
		if worker.Reachable {
			up = 1
		}
		out <- workerUp.metric(up, worker.Address)
	}

	err := c.db.Health.Ready(context.Background())
	for _, obstacle := range repo.Obstacles() {
		var blocked float64
		if err != nil && repo.ObstacleOf(err) == obstacle {
			blocked = 1
		}
		out <- writesBlocked.metric(blocked, string(obstacle))
	}
}
