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
	// mainBodies is the kind that every workload runs with.
	mainBodies = "order"
	// backlog is how many messages a drain is timed over.
	backlog = 200_000
	// latencyWarmUp lets a server's slow loops open their connections and prepare their statements. A p99 would
	// otherwise be that of its first seconds.
	latencyWarmUp = 3 * time.Second
	// turnLimit ends a turn that is stuck. It is lengthened for a larger size, a longer duration or a used database.
	turnLimit = 3 * time.Minute
)

type workload struct {
	name, title, unit string
	consumes          bool
}

// rounds are the workloads by the turn that they share: a drain takes what the batches left.
var rounds = [][]workload{
	{{"single", "Single publishes, 64 clients", report.Rate, false}},
	{
		{"batch", "Batches of 100, 8 clients", report.Rate, false},
		{"drain", "Drain: receive 100 and ack, 8 clients", report.Rate, true},
	},
	{{"live", "Single publishes with live consumers", report.Rate, true}},
	{{"latency", "Publish to receive at 200/s, p99", report.Millis, true}},
	{{"timers", "Timer lateness at 1,000/s, p99", report.Millis, true}},
}

// sample is the result of one turn.
type sample struct {
	value float64
	note  string
	cost  rig.Usage // of one message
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
				if c := compare(w, bodies.Title, results); len(c.Entries) > 0 {
					out.Comparisons = append(out.Comparisons, c)
				}
			}
		}
	}
}

// takeTurn adds to the results only if the check at the end passes.
func (c contender) takeTurn(ctx context.Context, r *rig.Rig, s setup, entered []workload, results samples) error {
	limit := time.Duration(max(s.Scale, 1)*float64(turnLimit)) + 10*s.Duration + time.Duration(s.Used)*time.Millisecond
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	var measured []sample
	err := r.Turn(ctx, func(t *rig.Turn) {
		s.Turn, s.db, s.timers = t, t.Database(), entered[0].name == "timers"
		queue := c.open(s)
		if s.Used > 0 && !c.onlyAccepts {
			s.use(queue)
		}
		run := load.New(t, queue, s.bodies)
		run.LongerWarmUp = latencyWarmUp
		for _, w := range entered {
			result := c.measure(s, run, w)
			result.cost = c.charge(run.Cost)
			measured = append(measured, result)
			log.Printf("%-7s %-8s %11s  µs a message: %s", w.name, c.name, report.Format(result.value, w.unit), result.cost)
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

// use passes messages through a queue, and leaves it as that left it: with no vacuum, checkpoint or restart. Most go in
// batches, to be quick. A twentieth go singly, and as timers if the workload has them.
func (s setup) use(queue system.System) {
	run := load.New(s.Turn, queue, s.bodies)
	singles := s.Used / 20
	var due time.Time
	if s.timers {
		due = time.Now().Add(load.TimerDelay).Truncate(time.Millisecond)
	}
	// No workload has fewer consumers, so none that has left is still holding a cluster group's queue.
	finish := run.Consume(load.Listeners)
	run.Fill(load.Singles, singles, due)
	run.Fill(load.Batches, s.Used-singles, time.Time{})
	finish()
}

// charge gives an external server the processor time that the rig cannot account for.
func (c contender) charge(cost rig.Usage) rig.Usage {
	if c.external {
		cost.Servers = cost.Others
		cost.Others = 0
	}
	return cost
}

func (c contender) measure(s setup, run *load.Run, w workload) sample {
	switch w.name {
	case "single":
		return sample{value: run.PublishRate(load.Singles, s.Duration)}
	case "prepare":
		run.System.(*system.Topic).UseProducer(s.Turn)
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
	return sample{value: run.DrainRate(n), note: "over " + report.Format(float64(n), " messages")}
}

func percentiles(lateness []float64) sample {
	return sample{value: p99(lateness), note: "p50 " + report.Format(stats.Median(lateness), report.Millis)}
}

func compare(w workload, bodies string, results samples) report.Comparison {
	comparison := report.Comparison{Workload: w.name, Title: w.title, Bodies: bodies, Unit: w.unit}
	baseline := results[[2]string{w.name, baselineName}]
	for _, c := range contenders {
		turns := results[[2]string{w.name, c.name}]
		if len(turns) == 0 {
			continue
		}
		entry := c.summarise(w, turns)
		if len(baseline) > 0 {
			entry.Ratio = entry.Median / stats.Median(values(baseline))
			if w.unit == report.Millis {
				entry.Ratio = 1 / entry.Ratio
			}
		}
		comparison.Entries = append(comparison.Entries, entry)
	}
	return comparison
}

// summarise takes the median of each figure, and the note of the middle turn.
func (c contender) summarise(w workload, turns []sample) report.Entry {
	var server, database, generator []float64
	for _, turn := range turns {
		server = append(server, turn.cost.Servers)
		database = append(database, turn.cost.Database)
		generator = append(generator, turn.cost.Load)
	}
	runs := values(turns)
	middle := turns[slices.Index(runs, stats.Percentile(runs, 50))]
	notes := []string{middle.note, c.notes[w.name]}
	if c.external {
		notes = append(notes, "the server's time is all else on the machine")
	}
	return report.Entry{
		System:  c.title,
		Summary: stats.Summarise(runs),
		CPU:     report.CPU{Server: stats.Median(server), Database: stats.Median(database), Load: stats.Median(generator)},
		Note:    strings.Join(slices.DeleteFunc(notes, func(note string) bool { return note == "" }), "; "),
	}
}

func values(turns []sample) (values []float64) {
	for _, turn := range turns {
		values = append(values, turn.value)
	}
	return values
}
