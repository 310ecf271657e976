package suite

import (
	"context"
	"fmt"
	"log"
	"slices"

	"github.com/halfpast/halfpast/bench/internal/body"
	"github.com/halfpast/halfpast/bench/internal/report"
	"github.com/halfpast/halfpast/bench/internal/rig"
	"github.com/halfpast/halfpast/bench/internal/stats"
)

const (
	// tolerance is how many times the old build's processor time the new one may take before that counts as a change.
	tolerance = 1.1
	// extraPairs are run of a workload that looks worse, so that one slow moment cannot fail a build.
	extraPairs = 3
)

// compareRounds adds the workload that no peer has.
var compareRounds = append(slices.Clone(rounds), []workload{{"prepare", "Prepare and commit, 64 clients", report.Rate, false}})

// The builds enter as two contenders.
var (
	oldBuild = contender{name: "old", title: "Old", open: halfpast("shared", false)}
	newBuild = contender{name: "new", title: "New", open: halfpast("shared", false)}
)

// Compare runs the main workloads on two builds, and fails if a message clearly costs more on the new one. It judges by
// processor time, which other work on the machine disturbs less than it does a rate.
func Compare(ctx context.Context, r *rig.Rig, o Options, out *report.Report) {
	old, err := r.Build(ctx, o.Against)
	if err != nil {
		out.Failures = append(out.Failures, "-against: "+err.Error())
		return
	}
	bodies := body.New(mainBodies)
	for _, round := range compareRounds {
		round = slices.DeleteFunc(slices.Clone(round), func(w workload) bool { return !o.Only.MatchString(w.name) })
		if len(round) == 0 || ctx.Err() != nil {
			continue
		}
		m := match{rig: r, setup: setup{Options: o, bodies: bodies}, oldBinary: old, round: round, results: samples{}}
		err := m.play(ctx, o.Runs)
		if err == nil && slices.ContainsFunc(round, m.looksWorse) {
			err = m.play(ctx, extraPairs)
		}
		if err != nil {
			log.Print("FAILED ", err)
			out.Failures = append(out.Failures, err.Error())
			continue
		}
		m.report(out)
	}
}

// match is one round between the builds.
type match struct {
	rig       *rig.Rig
	setup     setup
	oldBinary string
	round     []workload
	results   samples
	pairs     int
}

// play gives each build some turns. They alternate at going first, so that a drift in the machine favours neither.
func (m *match) play(ctx context.Context, pairs int) error {
	for range pairs {
		builds := []contender{oldBuild, newBuild}
		if m.pairs%2 == 1 {
			slices.Reverse(builds)
		}
		for _, build := range builds {
			s := m.setup
			if build.name == oldBuild.name {
				s.binary = m.oldBinary
			}
			if err := build.takeTurn(ctx, m.rig, s, m.round, m.results); err != nil {
				return fmt.Errorf("%s, %s build: %w", m.round[0].name, build.name, err)
			}
		}
		m.pairs++
	}
	return nil
}

func (m *match) turns(w workload, build contender) []sample {
	return m.results[[2]string{w.name, build.name}]
}

// costs returns the new build's processor time against the old one's, for each pair of turns.
func (m *match) costs(w workload) (ratios []float64) {
	old := m.turns(w, oldBuild)
	for i, turn := range m.turns(w, newBuild) {
		ratios = append(ratios, turn.cost.Service()/old[i].cost.Service())
	}
	return ratios
}

func (m *match) looksWorse(w workload) bool { return stats.Median(m.costs(w)) > tolerance }

// clearlyWorse also asks that the new build has lost more than three pairs in four.
func (m *match) clearlyWorse(w workload) bool {
	return m.looksWorse(w) && stats.Percentile(m.costs(w), 25) > 1
}

func (m *match) report(out *report.Report) {
	for _, w := range m.round {
		change := report.Change{
			Workload: w.name,
			Title:    w.title,
			Unit:     w.unit,
			Old:      oldBuild.summarise(w, m.turns(w, oldBuild)),
			New:      newBuild.summarise(w, m.turns(w, newBuild)),
			Cost:     stats.Summarise(m.costs(w)),
			Worse:    m.clearlyWorse(w),
		}
		out.Changes = append(out.Changes, change)
		if change.Worse {
			out.Failures = append(out.Failures,
				fmt.Sprintf("%s: a message takes %.2f times the old build's processor time", w.name, change.Cost.Median))
		}
	}
}
