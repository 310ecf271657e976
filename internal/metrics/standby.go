package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/halfpast/halfpast/repo"
)

// StandbyReads adds the counter of the reads that are meant for the standby, and returns what counts one.
func (m *Metrics) StandbyReads() func(repo.StandbyOutcome) {
	reads := promauto.With(m.registry).NewCounterVec(prometheus.CounterOpts{
		Name: "halfpast_standby_reads_total", Help: "Catch-up reads of the log: served by the standby, or else why the primary served them.",
	}, []string{"outcome"})
	for _, outcome := range repo.StandbyOutcomes() {
		reads.WithLabelValues(string(outcome)) // so that a rate has a first sample
	}
	return func(outcome repo.StandbyOutcome) { reads.WithLabelValues(string(outcome)).Inc() }
}

// WatchStandby adds the gauge of whether the standby is in use.
func (m *Metrics) WatchStandby(up func() bool) {
	m.watch("halfpast_standby_up", "1 while this node sends catch-up reads to the standby.", func() int {
		if up() {
			return 1
		}
		return 0
	})
}
