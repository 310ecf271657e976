package suite

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/halfpast/halfpast/bench/internal/body"
	"github.com/halfpast/halfpast/bench/internal/load"
	"github.com/halfpast/halfpast/bench/internal/report"
	"github.com/halfpast/halfpast/bench/internal/rig"
	"github.com/halfpast/halfpast/bench/internal/stats"
	"github.com/halfpast/halfpast/bench/internal/system"
)

type scaleCase struct {
	name string
	run  func(trial)
	// once is for cases that take long and whose figures vary little.
	once bool
}

var scaleCases = []scaleCase{
	{"ordered", orderedKeys, false},
	{"stuck-key", stuckKey, false},
	{"retrying", retrying, false},
	{"groups", tenGroups, true},
	{"backlog", longBacklog, true},
	{"topics", manyTopics, false},
	{"quiet", quietTopic, false},
	{"transactions", transactions, false},
	{"go-client", goClient, false},
	{"open-transaction", openTransaction, true},
	{"link", slowLink, false},
	{"nodes", twoNodes, false},
	{"wake", wakeAcrossNodes, false},
	{"push-rate", pushRate, false},
	{"push-latency", pushLatency, false},
	{"push-idle", idlePushGroups, true},
	{"idle", idleNode, true},
	{"streams", idleStreams, true},
	{"big-bodies", bigBodies, true},
	{"retention", shortRetention, true},
	{"stored", millionsStored, true},
	{"far-timers", farTimers, true},
	{"pending-timers", pendingTimers, true},
	{"burst", timerBurst, true},
	{"downtime", downtime, true},
	{"standby", replayFromStandby, true},

	// One topic's trouble, as other topics feel it.
	{"beside-timers", besideTimers, true},
	{"beside-sql", besideSQL, true},
	{"beside-delete", besideDelete, false},
	{"beside-readers", besideSlowReaders, true},
	{"beside-schedules", besideSchedules, true},
	{"beside-failure", besideFailure, true},

	// Many teams on one node.
	{"ns-idle", idleNamespaces, true},
	{"ns-spread", manyNamespaces, false},
	{"ns-beside", besideNamespace, false},

	// The cost of a little work, where much is held.
	{"cost-backoff", ackWithKeysInBackoff, true},
	{"cost-leases", ackWithScatteredLeases, true},
	{"cost-held", idleWithHeldTopics, true},
	{"cost-topics", idleWithEmptyTopics, true},
	{"cost-stalled", stalledReaders, true},
	{"cost-replay", replayOverQueues, true},
	{"cost-backlogs", readsFromBacklogs, true},
	{"cost-undecided", lookupWithUndecided, true},
}

// Names returns the workloads and the cases, for [Options.Only].
func Names() (workloads, cases []string) {
	for _, round := range compareRounds {
		for _, w := range round {
			workloads = append(workloads, w.name)
		}
	}
	for _, c := range scaleCases {
		cases = append(cases, c.name)
	}
	return workloads, cases
}

// Scale compares Halfpast under a strain with Halfpast without it.
func Scale(ctx context.Context, r *rig.Rig, o Options, out *report.Report) {
	for _, c := range scaleCases {
		if o.Only.MatchString(c.name) {
			c.measure(ctx, r, o, out)
		}
	}
}

// measure reports the median of each figure, which every run gives in the same order. A run that fails ends
// the case, and what was measured before it is reported beside the failure.
func (c scaleCase) measure(ctx context.Context, r *rig.Rig, o Options, out *report.Report) {
	if c.once {
		o.Runs = 1
	}
	var figures []report.Figure
	for start, run := time.Now(), 0; run < o.Runs && ctx.Err() == nil; run++ {
		next := 0
		record := func(name string, value float64, unit string) {
			figure := report.Figure{Case: c.name, Name: name, Unit: unit}
			figure.Summary = stats.Summarise([]float64{value})
			log.Print(figure)
			if run == 0 {
				figures = append(figures, figure)
			} else {
				figures[next].Summary = stats.Summarise(append(figures[next].Runs, value))
			}
			next++
		}
		err := r.Turn(ctx, func(t *rig.Turn) { c.run(trial{t, o, body.New(mainBodies), record}) })
		if err != nil {
			log.Printf("FAILED %s: %v", c.name, err)
			out.Failures = append(out.Failures, fmt.Sprintf("%s: %v", c.name, err))
			break
		}
		log.Printf("%s: %s so far", c.name, time.Since(start).Round(time.Second))
	}
	out.Figures = append(out.Figures, figures...)
}

// trial is one run of a case.
type trial struct {
	*rig.Turn
	Options
	bodies *body.Pool
	record func(name string, value float64, unit string)
}

// apart runs one side of a comparison, and ends its nodes and databases before the other side starts.
func (c trial) apart(f func(trial)) { c.together(1, f) }

// together runs f n times at once.
func (c trial) together(n int, f func(trial)) {
	c.Each(n, func(t *rig.Turn, _ int) { f(trial{t, c.Options, c.bodies, c.record}) })
}

// start starts a node on an empty database, with a topic and its group.
func (c trial) start(mode string) (*system.Topic, *load.Run) {
	return c.topic("bench", mode, c.Node(c.Database()))
}

func (c trial) topic(name, mode string, nodes ...*rig.Process) (*system.Topic, *load.Run) {
	topic := system.NewTopic(c.Turn, name, mode, c.bodies, nodes...)
	return topic, load.New(c.Turn, topic, c.bodies)
}

// share records two rates, and the second as a percentage of the first.
func (c trial) share(usualName string, usual float64, name string, rate float64) {
	c.record(usualName, usual, report.Rate)
	c.record(name, rate, report.Rate)
	c.record(name+", against that", 100*rate/usual, report.Percent)
}

// times records a time without the strain and with it.
func (c trial) times(usualName string, usual float64, name string, millis float64) {
	c.record(usualName, usual, report.Millis)
	c.record(name, millis, report.Millis)
}

func (c trial) peakMemory(name string, node *rig.Process) {
	_, peak := node.Memory(c.Turn)
	c.record(name, peak, report.MiB)
}

func p99(lateness []float64) float64 { return stats.Percentile(lateness, 99) }

func number(n int) string { return report.Format(float64(n), "") }

func millisSince(start time.Time) float64 { return time.Since(start).Seconds() * 1000 }
