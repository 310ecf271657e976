package metrics

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/repo"
)

var groupPushStatus = gauge("group_push_status", "1 for the status of a push group's endpoint, which is the only one listed.",
	"topic", "group", "status")

func (r *reading) addPushStatus(g *repo.GroupStatus) {
	if g.Group.Push != nil {
		r.add(groupPushStatus, 1, g.Group.Topic.Name, g.Group.Name, string(g.States[0].PushStatus()))
	}
}

// pushCounts counts a node's pushes, by outcome.
type pushCounts struct {
	acked, throttled, failed, unreachable prometheus.Counter
	duration                              prometheus.Histogram
}

func newPushCounts(with promauto.Factory) pushCounts {
	outcomes := with.NewCounterVec(prometheus.CounterOpts{
		Name: "halfpast_pushes_total", Help: "Pushes that this node has made.",
	}, []string{"outcome"})
	return pushCounts{
		acked: outcomes.WithLabelValues("acked"), throttled: outcomes.WithLabelValues("throttled"),
		failed: outcomes.WithLabelValues("failed"), unreachable: outcomes.WithLabelValues("unreachable"),
		duration: with.NewHistogram(prometheus.HistogramOpts{
			Name: "halfpast_push_duration_seconds", Help: "Time from the start of a push until its reply or its failure.", Buckets: seconds,
		}),
	}
}

// Pushed counts a push. It is a delivery too.
func (n *Namespace) Pushed(outcome *mq.PushOutcome, took time.Duration) {
	n.delivered.Inc()
	n.pushes.duration.Observe(took.Seconds())
	switch {
	case outcome.Succeeded():
		n.pushes.acked.Inc()
	case outcome.Status == http.StatusTooManyRequests:
		n.pushes.throttled.Inc()
	case outcome.Connected:
		n.pushes.failed.Inc()
	default:
		n.pushes.unreachable.Inc()
	}
}
