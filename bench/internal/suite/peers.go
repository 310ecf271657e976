package suite

import (
	"context"
	"fmt"
	"log"
	"slices"
	"strings"
	"time"

	"github.com/halfpast/halfpast/bench/internal/body"
	"github.com/halfpast/halfpast/bench/internal/load"
	"github.com/halfpast/halfpast/bench/internal/report"
	"github.com/halfpast/halfpast/bench/internal/rig"
	"github.com/halfpast/halfpast/bench/internal/stats"
	"github.com/halfpast/halfpast/bench/internal/system"
)

const (
	// mainBodies is the kind that the targets are for.
	mainBodies = "order"
	// backlog is how many messages a drain is timed over.
	backlog = 200_000
)

type workload struct {
	name, title, unit string
	target            float64 // times better than the baseline
	consumes          bool
}

// rounds are the workloads by the turn that they share: a drain takes what the batches left.
var rounds = [][]workload{
	{{"single", "Single publishes, 64 clients", report.Rate, 1.3, false}},
	{
		{"batch", "Batches of 100, 8 clients", report.Rate, 1.8, false},
		{"drain", "Drain: receive 100 and ack, 8 clients", report.Rate, 3, true},
	},
	{{"live", "Single publishes with live consumers", report.Rate, 1.5, true}},
	{{"latency", "Publish to receive at 200/s, p99", report.Millis, 2.5, true}},
	{{"timers", "Timer lateness at 1,000/s, p99", report.Millis, 1.5, true}},
}

// sample is the result of one turn.
type sample struct {
	value float64
	note  string
}

// samples are by workload and contender.
type samples map[[2]string][]sample

// Peers runs the same workloads on every system. The systems take turns, so that a slow minute hurts them all alike.
func Peers(ctx context.Context, r *rig.Rig, o Options, out *report.Report) {
	for _, kind := range o.Bodies {
		bodies := body.New(kind)
		for _, round := range rounds {
			round = slices.DeleteFunc(slices.Clone(round), func(w workload) bool {
				return !o.Only.MatchString(w.name) || w.unit == report.Millis && kind != mainBodies
			})
			results := samples{}
			for range o.Runs {
				for _, c := range contenders {
					entered := slices.DeleteFunc(slices.Clone(round), func(w workload) bool { return !c.enters(o, w, kind) })
					if len(entered) == 0 || ctx.Err() != nil {
						continue
					}
					if err := c.takeTurn(ctx, r, setup{Options: o, bodies: bodies}, entered, results); err != nil {
						failure := fmt.Sprintf("%s, %s, %s: %v", entered[0].name, kind, c.name, err)
						log.Print("FAILED ", failure)
						out.Failures = append(out.Failures, failure)
					}
				}
			}
			for _, w := range round {
				if c := compare(w, bodies.Title, kind == mainBodies, results); len(c.Entries) > 0 {
					out.Comparisons = append(out.Comparisons, c)
				}
			}
		}
	}
}

// takeTurn adds to the results only if the check at the end passes.
func (c contender) takeTurn(ctx context.Context, r *rig.Rig, s setup, entered []workload, results samples) error {
	ctx, cancel := context.WithTimeout(ctx, time.Duration(max(s.Scale, 1)*float64(3*time.Minute))+10*s.Duration)
	defer cancel()
	var measured []sample
	err := r.Turn(ctx, func(t *rig.Turn) {
		s.Turn, s.db, s.timers = t, t.Database(), entered[0].name == "timers"
		run := load.New(t, c.open(s), s.bodies)
		for _, w := range entered {
			result := c.measure(s, run, w)
			measured = append(measured, result)
			log.Printf("%-7s %-8s %11s  %s", w.name, c.name, report.Format(result.value, w.unit), run.Usage)
		}
		if !c.onlyAccepts && !entered[len(entered)-1].consumes {
			run.Drain()
		}
	})
	if err != nil {
		return err
	}
	for i, w := range entered {
		key := [2]string{w.name, c.name}
		results[key] = append(results[key], measured[i])
	}
	return nil
}

func (c contender) measure(s setup, run *load.Run, w workload) sample {
	switch w.name {
	case "single":
		return sample{value: run.PublishRate(load.Singles, s.Duration)}
	case "batch":
		return sample{value: run.PublishRate(load.Batches, s.Duration)}
	case "drain":
		return c.drain(s, run)
	case "live":
		return sample{value: run.LiveRate(s.Duration)}
	case "latency":
		return percentiles(run.Lateness(200, 0, s.latencySpan()))
	default:
		return percentiles(run.Lateness(1000, load.TimerDelay, s.latencySpan()))
	}
}

func (c contender) drain(s setup, run *load.Run) sample {
	n := s.count(backlog)
	switch {
	case !c.shortBacklog:
		run.Fill(load.Batches, n-run.Ledger.Issued(), time.Time{})
	case run.Ledger.Issued() == 0:
		run.PublishRate(load.Batches, s.Duration)
	}
	if peer, ok := run.System.(system.Analyser); ok {
		peer.Analyse(s.Turn)
	}
	n = min(n, run.Ledger.Issued())
	return sample{run.DrainRate(n), "over " + report.Format(float64(n), " messages")}
}

func percentiles(lateness []float64) sample {
	return sample{stats.Percentile(lateness, 99), "p50 " + report.Format(stats.Median(lateness), report.Millis)}
}

func compare(w workload, bodies string, targeted bool, results samples) report.Comparison {
	comparison := report.Comparison{Workload: w.name, Title: w.title, Bodies: bodies, Unit: w.unit}
	values := func(name string) (values []float64) {
		for _, s := range results[[2]string{w.name, name}] {
			values = append(values, s.value)
		}
		return values
	}
	for _, c := range contenders {
		runs := values(c.name)
		if len(runs) == 0 {
			continue
		}
		entry := report.Entry{System: c.title, Summary: stats.Summarise(runs)}
		middle := results[[2]string{w.name, c.name}][slices.Index(runs, stats.Percentile(runs, 50))]
		entry.Note = strings.Trim(middle.note+"; "+c.notes[w.name], "; ")
		if baseline := values(baselineName); len(baseline) > 0 {
			if entry.Ratio = entry.Median / stats.Median(baseline); w.unit == report.Millis {
				entry.Ratio = 1 / entry.Ratio
			}
		}
		if c.ours && targeted {
			entry.Target = report.AtLeast(w.target)
		}
		comparison.Entries = append(comparison.Entries, entry)
	}
	return comparison
}
