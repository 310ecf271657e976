package stats

import (
	"slices"
	"testing"
)

func TestSummaryHasTheMedianAndTheSpread(t *testing.T) {
	t.Parallel()
	got := Summarise([]float64{90, 10, 20})
	if got.Median != 20 || got.Min != 10 || got.Max != 90 || !slices.Equal(got.Runs, []float64{90, 10, 20}) {
		t.Errorf("got %+v", got)
	}
	if got := Median([]float64{4, 1, 100, 2}); got != 3 {
		t.Errorf("the median of an even number is %v, want 3", got)
	}
}

func TestPercentileIsTheNearestRank(t *testing.T) {
	t.Parallel()
	var samples []float64
	for i := range 200 {
		samples = append(samples, float64(200-i))
	}
	for p, want := range map[int]float64{0: 1, 50: 100, 99: 198, 100: 200} {
		if got := Percentile(samples, p); got != want {
			t.Errorf("p%d is %v, want %v", p, got, want)
		}
	}
	if got := Percentile([]float64{1, 7}, 99); got != 7 {
		t.Errorf("p99 of two samples is %v, want the larger", got)
	}
}
