package suite

import (
	"testing"

	"github.com/halfpast/halfpast/bench/internal/report"
)

func TestARatioAboveOneIsBetterThanTheBaseline(t *testing.T) {
	t.Parallel()
	results := samples{
		{"w", "halfpast"}:   {{value: 1, note: "best"}, {value: 90, note: "worst"}, {value: 2, note: "middle"}},
		{"w", baselineName}: {{value: 8}},
	}
	for unit, want := range map[string]float64{report.Rate: 0.25, report.Millis: 4} {
		entries := compare(workload{name: "w", unit: unit}, "", results).Entries
		if ours := entries[0]; ours.Ratio != want || ours.Note != "middle" {
			t.Errorf("in %s got %+v, want a ratio of %v", unit, ours, want)
		}
		if baseline := entries[1]; baseline.Ratio != 1 {
			t.Errorf("in %s the baseline is %+v", unit, baseline)
		}
	}
}
