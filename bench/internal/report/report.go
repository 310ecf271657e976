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
	Micros  = " µs"
	KiB     = " KiB"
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
	// Comparisons are of systems, Changes of two builds, and Figures of Halfpast under a strain.
	Comparisons []Comparison `json:"comparisons,omitempty"`
	Changes     []Change     `json:"changes,omitempty"`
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
	CPU   CPU     `json:"cpu_us"`
	Note  string  `json:"note,omitempty"`
}

// Figure is one number from a case.
type Figure struct {
	Case string `json:"case"`
	Name string `json:"name"`
	Unit string `json:"unit"`
	stats.Summary
}

// CPU is the median processor time for one message, in microseconds.
type CPU struct {
	Server   float64 `json:"server"`
	Database float64 `json:"database"`
	Load     float64 `json:"load"`
}

// Change is one workload on two builds.
type Change struct {
	Workload string `json:"workload"`
	Title    string `json:"title"`
	Unit     string `json:"unit"`
	Old      Entry  `json:"old"`
	New      Entry  `json:"new"`
	// Cost is the new build's processor time against the old one's in each pair of turns, for node and database together.
	Cost  stats.Summary `json:"cost"`
	Worse bool          `json:"worse"`
}

func (c Change) cells() []string {
	both := func(before, after float64, unit string) string {
		return Format(before, "") + " → " + Format(after, unit)
	}
	var verdict string
	if c.Worse {
		verdict = "**worse**"
	}
	return []string{
		c.Title,
		both(c.Old.Median, c.New.Median, c.Unit),
		both(c.Old.CPU.Server, c.New.CPU.Server, Micros),
		both(c.Old.CPU.Database, c.New.CPU.Database, Micros),
		both(c.Old.CPU.Load, c.New.CPU.Load, Micros),
		Format(c.Cost.Median, Times),
		spread(c.Cost),
		verdict,
	}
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
	return fmt.Sprintf("%s: %s: %s", f.Case, f.Name, Format(f.Median, f.Unit))
}

// Markdown returns the tables.
func (r *Report) Markdown() string {
	var b strings.Builder
	row := func(cells ...string) { fmt.Fprintf(&b, "| %s |\n", strings.Join(cells, " | ")) }
	fmt.Fprintf(&b, "## Suite: %s\n\n`%s` on %s.\n", r.Suite, r.Command, r.Machine)
	for _, c := range r.Comparisons {
		fmt.Fprintf(&b, "\n### %s (%s)\n\n", c.Title, c.Bodies)
		row("System", "Median", "Spread", "Times better than the baseline", "Server", "PostgreSQL", "Load", "Note")
		row("---", "--:", "--:", "--:", "--:", "--:", "--:", "---")
		for _, e := range c.Entries {
			var ratio string
			if e.Ratio > 0 {
				ratio = Format(e.Ratio, Times)
			}
			row(e.System, Format(e.Median, c.Unit), spread(e.Summary), ratio,
				Format(e.CPU.Server, Micros), Format(e.CPU.Database, Micros), Format(e.CPU.Load, Micros), e.Note)
		}
	}
	if len(r.Changes) > 0 {
		b.WriteString("\n")
		row("Workload", "Result", "Node", "PostgreSQL", "Load", "Node and PostgreSQL, new against old", "Spread", "")
		row("---", "--:", "--:", "--:", "--:", "--:", "--:", "---")
	}
	for _, c := range r.Changes {
		row(c.cells()...)
	}
	if len(r.Comparisons)+len(r.Changes) > 0 {
		b.WriteString("\nFigures in µs are processor time for one message.\n")
	}
	if len(r.Figures) > 0 {
		b.WriteString("\n")
		row("Case", "Measure", "Figure", "Spread")
		row("---", "---", "--:", "--:")
	}
	for _, f := range r.Figures {
		row(f.Case, f.Name, Format(f.Median, f.Unit), spread(f.Summary))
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
