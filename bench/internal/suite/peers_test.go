package suite

import (
	"testing"

	"github.com/halfpast/halfpast/bench/internal/report"
)

func TestARatioAboveOneIsBetterThanTheBaseline(t *testing.T) {
	t.Parallel()
	results := samples{
		{"w", "halfpast"}:   {{1, "best"}, {90, "worst"}, {2, "middle"}},
		{"w", baselineName}: {{8, ""}},
	}
	for unit, want := range map[string]float64{report.Rate: 0.25, report.Millis: 4} {
		entries := compare(workload{name: "w", unit: unit, target: 3}, "", true, results).Entries
		if ours := entries[0]; ours.Ratio != want || ours.Note != "middle" || ours.Target.Bound != 3 {
			t.Errorf("in %s got %+v, want a ratio of %v", unit, ours, want)
		}
		if baseline := entries[1]; baseline.Ratio != 1 || baseline.Target != nil {
			t.Errorf("in %s the baseline is %+v", unit, baseline)
		}
	}
}
