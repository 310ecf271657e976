// Package stats summarises samples.
package stats

import (
	"math"
	"slices"
)

// Summary is the median of some runs and their spread.
type Summary struct {
	Median float64   `json:"median"`
	Min    float64   `json:"min"`
	Max    float64   `json:"max"`
	Runs   []float64 `json:"runs"`
}

// Summarise needs at least one run.
func Summarise(runs []float64) Summary {
	return Summary{Median: Median(runs), Min: slices.Min(runs), Max: slices.Max(runs), Runs: runs}
}

// Median needs at least one sample. Of an even number it is the mean of the middle two.
func Median(samples []float64) float64 {
	sorted := slices.Sorted(slices.Values(samples))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// Percentile is the smallest sample that p percent of the samples do not exceed. It needs at least one.
func Percentile(samples []float64, p int) float64 {
	sorted := slices.Sorted(slices.Values(samples))
	rank := int(math.Ceil(float64(p*len(sorted)) / 100))
	return sorted[max(rank, 1)-1]
}

// Mean needs at least one sample.
func Mean(samples []float64) float64 {
	var sum float64
	for _, sample := range samples {
		sum += sample
	}
	return sum / float64(len(samples))
}
