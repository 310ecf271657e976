// Package metrics is the server's own Prometheus metrics.
package metrics

import (
	"context"
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/trouble"
	"github.com/halfpast/halfpast/repo"
)

// Metrics counts what this node does.
type Metrics struct {
	registry  *prometheus.Registry
	requests  *prometheus.CounterVec
	latency   *prometheus.HistogramVec
	appended  prometheus.Counter
	delivered prometheus.Counter
	dropped   prometheus.Counter
	lateness  prometheus.Histogram
	failures  *prometheus.CounterVec
	checks    *prometheus.CounterVec
}

// New returns metrics that are all at zero.
func New(version string) *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with, seconds := promauto.With(registry), []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 10, 60}
	with.NewGauge(prometheus.GaugeOpts{
		Name: "halfpast_build_info", Help: "Always 1; the label is the server's version.", ConstLabels: prometheus.Labels{"version": version},
	}).Set(1)
	m := &Metrics{
		registry: registry,
		requests: with.NewCounterVec(prometheus.CounterOpts{
			Name: "halfpast_http_requests_total", Help: "Requests that this node has answered.",
		}, []string{"operation", "status"}),
		latency: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "halfpast_http_request_duration_seconds", Help: "Time to answer, including any wait that was asked for.", Buckets: seconds,
		}, []string{"operation"}),
		appended: with.NewCounter(prometheus.CounterOpts{
			Name: "halfpast_messages_appended_total", Help: "Messages that this node has put in the log.",
		}),
		delivered: with.NewCounter(prometheus.CounterOpts{
			Name: "halfpast_messages_delivered_total", Help: "Deliveries that this node has sent to consumers of groups.",
		}),
		dropped: with.NewCounter(prometheus.CounterOpts{
			Name: "halfpast_slow_readers_dropped_total", Help: "Replies and streams that were cut off, having stalled while others needed the room.",
		}),
		lateness: with.NewHistogram(prometheus.HistogramOpts{
			Name: "halfpast_timer_lateness_seconds", Help: "Time from when a timer was due until its message was in the log.", Buckets: seconds,
		}),
		failures: with.NewCounterVec(prometheus.CounterOpts{
			Name: "halfpast_failures_total", Help: "Failures of this node's own work. The log has each cause.",
		}, []string{"source"}),
		checks: with.NewCounterVec(prometheus.CounterOpts{
			Name: "halfpast_checks_total", Help: "Check-backs that this node has made.",
		}, []string{"outcome"}),
	}
	for _, outcome := range []api.CheckOutcome{api.CheckOutcomeCommit, api.CheckOutcomeRollback, api.CheckOutcomeUnknown} {
		m.checks.WithLabelValues(string(outcome)) // so that a rate has a first sample
	}
	for _, source := range []string{"request", "stream", "database", "connections", "metrics"} {
		m.failures.WithLabelValues(source)
	}
	return m
}

// Handler serves a scrape. A metric that cannot be collected is reported, and the others are still served.
func (m *Metrics) Handler(troubles *trouble.Reporter) http.Handler {
	return promhttp.HandlerFor(prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) {
		families, err := m.registry.Gather()
		troubles.Report("metrics", err)
		return families, nil
	}), promhttp.HandlerOpts{DisableCompression: true})
}

// WatchHealth adds whether a write would work, which each scrape finds out.
func (m *Metrics) WatchHealth(health repo.Health) { m.registry.MustRegister(obstacles{health}) }

type obstacles struct{ health repo.Health }

// Describe describes nothing, so that registering does not reach the database.
func (obstacles) Describe(chan<- *prometheus.Desc) {}

func (o obstacles) Collect(out chan<- prometheus.Metric) {
	desc := prometheus.NewDesc("halfpast_writes_blocked", "1 for the cause, if there is one, that fails this node's /readyz.", []string{"cause"}, nil)
	err := o.health.Ready(context.Background())
	for _, obstacle := range repo.Obstacles() {
		var blocked float64
		if err != nil && repo.ObstacleOf(err) == obstacle {
			blocked = 1
		}
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, blocked, string(obstacle))
	}
}

// Answered counts a request.
func (m *Metrics) Answered(operation string, status int, took time.Duration) {
	m.requests.WithLabelValues(operation, strconv.Itoa(status)).Inc()
	m.latency.WithLabelValues(operation).Observe(took.Seconds())
}

// Appended counts messages that entered the log.
func (m *Metrics) Appended(batches []mq.Batch) {
	for _, b := range batches {
		m.appended.Add(float64(len(b.Messages)))
	}
}

// Delivered counts deliveries.
func (m *Metrics) Delivered(n int) { m.delivered.Add(float64(n)) }

// ReaderDropped counts a stalled reader that was cut off.
func (m *Metrics) ReaderDropped() { m.dropped.Inc() }

// WatchReplies adds the gauge of the bytes that replies hold.
func (m *Metrics) WatchReplies(used func() int) {
	promauto.With(m.registry).NewGaugeFunc(prometheus.GaugeOpts{
		Name: "halfpast_reply_bytes", Help: "Memory that this node has set aside for replies and streams that are being read or written.",
	}, func() float64 { return float64(used()) })
}

// Fired counts a timer.
func (m *Metrics) Fired(lateness time.Duration) {
	m.lateness.Observe(lateness.Seconds())
}

// Failed counts a failure.
func (m *Metrics) Failed(source string) { m.failures.WithLabelValues(source).Inc() }

// Checked counts a check.
func (m *Metrics) Checked(check mq.Check) { m.checks.WithLabelValues(string(check.Outcome)).Inc() }
