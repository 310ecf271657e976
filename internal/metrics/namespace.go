package metrics

import (
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/repo"
)

// Namespace counts what this node does in one namespace. It outlives the namespace being closed, so that its counters
// do not start again.
type Namespace struct {
	registry *prometheus.Registry
	state    *state

	requests  *prometheus.CounterVec
	latency   *prometheus.HistogramVec
	appended  prometheus.Counter
	delivered prometheus.Counter
	lateness  prometheus.Histogram
	checks    *prometheus.CounterVec
	refusals  *prometheus.CounterVec
	pushes    pushCounts
	audited   *prometheus.CounterVec
	// Waiting counts the polls and streams that are open.
	Waiting prometheus.Gauge
}

var seconds = []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 10, 60}

func newNamespace(name string, registry *prometheus.Registry) *Namespace {
	var registerer prometheus.Registerer = registry
	if name != mq.DefaultNamespace {
		registerer = prometheus.WrapRegistererWith(prometheus.Labels{"ns": name}, registry)
	}
	with := promauto.With(registerer)
	n := &Namespace{
		registry: registry,
		state:    new(state),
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
		lateness: with.NewHistogram(prometheus.HistogramOpts{
			Name: "halfpast_timer_lateness_seconds", Help: "Time from when a timer was due until its message was in the log.", Buckets: seconds,
		}),
		checks: with.NewCounterVec(prometheus.CounterOpts{
			Name: "halfpast_checks_total", Help: "Check-backs that this node has made.",
		}, []string{"outcome"}),
		pushes: newPushCounts(with),
		audited: with.NewCounterVec(prometheus.CounterOpts{
			Name: "halfpast_audit_events_total", Help: "Events that this node has put in the audit trail.",
		}, []string{"action"}),
		refusals: with.NewCounterVec(prometheus.CounterOpts{
			Name: "halfpast_quota_refusals_total", Help: "Requests that this node has refused at a quota.",
		}, []string{"quota"}),
		Waiting: with.NewGauge(prometheus.GaugeOpts{Name: "halfpast_waiting_requests", Help: "Polls and streams open on this node."}),
	}
	registerer.MustRegister(n.state)
	for _, outcome := range []mq.CheckOutcome{mq.CheckCommit, mq.CheckRollback, mq.CheckUnknown} {
		n.checks.WithLabelValues(string(outcome)) // so that a rate has a first sample
	}
	return n
}

// Watch counts what a namespace's storage does.
func (n *Namespace) Watch(db *repo.Repo) {
	db.Events().Audited.Subscribe(func(action string) { n.audited.WithLabelValues(action).Inc() })
	db.Events().Appended.Subscribe(func(batches []mq.Batch) {
		for _, b := range batches {
			n.appended.Add(float64(len(b.Messages)))
		}
	})
}

// Answered counts a request.
func (n *Namespace) Answered(operation string, status int, took time.Duration) {
	n.requests.WithLabelValues(operation, strconv.Itoa(status)).Inc()
	n.latency.WithLabelValues(operation).Observe(took.Seconds())
}

// Refused counts a request that a quota has refused.
func (n *Namespace) Refused(quota mq.Quota) { n.refusals.WithLabelValues(string(quota)).Inc() }

// Delivered counts deliveries.
func (n *Namespace) Delivered(count int) { n.delivered.Add(float64(count)) }

// Fired counts a timer.
func (n *Namespace) Fired(lateness time.Duration) { n.lateness.Observe(lateness.Seconds()) }

// Checked counts a check.
func (n *Namespace) Checked(check mq.Check) { n.checks.WithLabelValues(string(check.Outcome)).Inc() }
