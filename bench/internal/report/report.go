// Package report turns results into Markdown, JSON and a chart.
package report

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/halfpast/halfpast/bench/internal/stats"
)

// Units.
const (
	Rate    = "/s"
	Millis  = " ms"
	MiB     = " MiB"
	Times   = "x"
	Percent = "%"
	Count   = ""
)

// Report is the outcome of one suite.
type Report struct {
	Suite   string `json:"suite"`
	Command string `json:"command"`
	Machine string `json:"machine"`
	// Comparisons are of systems, and Figures of Halfpast with a target.
	Comparisons []Comparison `json:"comparisons,omitempty"`
	Figures     []Figure     `json:"figures,omitempty"`
	Failures    []string     `json:"failures,omitempty"`
}

// Comparison is one workload with one kind of body.
type Comparison struct {
	Workload string  `json:"workload"`
	Title    string  `json:"title"`
	Bodies   string  `json:"bodies"`
	Unit     string  `json:"unit"`
	Entries  []Entry `json:"entries"`
}

// Entry is one system's result in a comparison.
type Entry struct {
	System string `json:"system"`
	stats.Summary
	// Ratio is how many times better the median is than the baseline's; 0 if that did not run.
	Ratio float64 `json:"ratio,omitempty"`
	// Target is for the ratio.
	Target *Target `json:"target,omitempty"`
	Note   string  `json:"note,omitempty"`
}

// Figure is one number from a case.
type Figure struct {
	Case string `json:"case"`
	Name string `json:"name"`
	Unit string `json:"unit"`
	stats.Summary
	Target *Target `json:"target,omitempty"`
}

// Target is a bound, and the side of it on which a figure should be.
type Target struct {
	Bound  float64 `json:"bound"`
	AtMost bool    `json:"at_most"`
}

// AtLeast is a lower bound.
func AtLeast(bound float64) *Target { return &Target{Bound: bound} }

// AtMost is an upper bound.
func AtMost(bound float64) *Target { return &Target{Bound: bound, AtMost: true} }

// judge states the target and whether a value meets it.
func (t *Target) judge(value float64, unit string) (target, verdict string) {
	if t == nil {
		return "", ""
	}
	side, met := "at least ", value >= t.Bound
	if t.AtMost {
		side, met = "at most ", value <= t.Bound
	}
	if met {
		return side + Format(t.Bound, unit), "met"
	}
	return side + Format(t.Bound, unit), "**missed**"
}

// Format shows a value to three significant digits, or four in the thousands, with its unit.
func Format(value float64, unit string) string {
	digits := 3
	if 1000 <= value && value < 10_000 {
		digits = 4
	}
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', digits, 64), 64)
	text := strconv.FormatFloat(rounded, 'f', -1, 64)
	if math.Abs(rounded) >= 1000 {
		for i := len(text) - 3; i > 0 && text[i-1] != '-'; i -= 3 {
			text = text[:i] + "," + text[i:]
		}
	}
	return text + unit
}

func spread(s stats.Summary) string {
	if len(s.Runs) < 2 {
		return ""
	}
	return Format(s.Min, "") + " to " + Format(s.Max, "")
}

// String is the figure on one line.
func (f Figure) String() string {
	line := fmt.Sprintf("%s: %s: %s", f.Case, f.Name, Format(f.Median, f.Unit))
	if target, verdict := f.Target.judge(f.Median, f.Unit); target != "" {
		line += fmt.Sprintf(" (%s: %s)", target, strings.Trim(verdict, "*"))
	}
	return line
}

// Markdown returns the tables.
func (r *Report) Markdown() string {
	var b strings.Builder
	row := func(cells ...string) { fmt.Fprintf(&b, "| %s |\n", strings.Join(cells, " | ")) }
	fmt.Fprintf(&b, "## Suite: %s\n\n`%s` on %s.\n", r.Suite, r.Command, r.Machine)
	for _, c := range r.Comparisons {
		fmt.Fprintf(&b, "\n### %s (%s)\n\n", c.Title, c.Bodies)
		row("System", "Median", "Spread", "Times better than the baseline", "Target", "Result", "Note")
		row("---", "--:", "--:", "--:", "---", "---", "---")
		for _, e := range c.Entries {
			var ratio, target, verdict string
			if e.Ratio > 0 {
				ratio = Format(e.Ratio, Times)
				target, verdict = e.Target.judge(e.Ratio, Times)
			}
			row(e.System, Format(e.Median, c.Unit), spread(e.Summary), ratio, target, verdict, e.Note)
		}
	}
	if len(r.Figures) > 0 {
		b.WriteString("\n")
		row("Case", "Measure", "Figure", "Spread", "Target", "Result")
		row("---", "---", "--:", "--:", "---", "---")
	}
	for _, f := range r.Figures {
		target, verdict := f.Target.judge(f.Median, f.Unit)
		row(f.Case, f.Name, Format(f.Median, f.Unit), spread(f.Summary), target, verdict)
	}
	for _, failure := range r.Failures {
		fmt.Fprintf(&b, "\n**Failed:** %s\n", failure)
	}
	return b.String()
}

// Write saves SUITE.md and SUITE.json in a directory, and SUITE.svg if there are comparisons.
func (r *Report) Write(dir string) error {
	data, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	write := func(extension, text string) error {
		return os.WriteFile(filepath.Join(dir, r.Suite+extension), []byte(text), 0o644)
	}
	err = errors.Join(write(".md", r.Markdown()), write(".json", string(data)+"\n"))
	if len(r.Comparisons) > 0 {
		err = errors.Join(err, write(".svg", r.Chart()))
	}
	return err
}
