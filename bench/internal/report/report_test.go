package report

import (
	"encoding/xml"
	"strings"
	"testing"

	"github.com/halfpast/halfpast/bench/internal/stats"
)

func TestFormatRoundsAndGroupsDigits(t *testing.T) {
	t.Parallel()
	for value, want := range map[float64]string{
		0: "0", 0.12345: "0.123", 12.96: "13", 999.9: "1,000", 1024: "1,024", 58_449: "58,400", 1_234_567: "1,230,000", -123_456: "-123,000",
	} {
		if got := Format(value, ""); got != want {
			t.Errorf("%v is %q, want %q", value, got, want)
		}
	}
}

func TestTablesGiveTheMedianAndTheSpread(t *testing.T) {
	t.Parallel()
	runs := stats.Summarise([]float64{70, 79, 99})
	entry := Entry{System: "Ours", Summary: runs, Ratio: 2, CPU: CPU{Server: 1, Database: 2, Load: 3}}
	dearer := Entry{Summary: stats.Summarise([]float64{40}), CPU: CPU{Server: 4, Database: 5, Load: 6}}
	r := Report{
		Comparisons: []Comparison{{Unit: Rate, Entries: []Entry{entry}}},
		Changes:     []Change{{Title: "Drain", Unit: Rate, Old: entry, New: dearer, Cost: stats.Summarise([]float64{2, 3, 4}), Worse: true}},
		Figures:     []Figure{{Case: "a", Name: "size", Unit: MiB, Summary: runs}},
	}
	for _, want := range []string{
		"| Ours | 79/s | 70 to 99 | 2x | 1 µs | 2 µs | 3 µs |  |\n",
		"| Drain | 79 → 40/s | 1 → 4 µs | 2 → 5 µs | 3 → 6 µs | 3x | 2 to 4 | **worse** |\n",
		"| a | size | 79 MiB | 70 to 99 |\n",
	} {
		if !strings.Contains(r.Markdown(), want) {
			t.Errorf("no %q in\n%s", want, r.Markdown())
		}
	}
}

func TestChartIsWellFormedAndMarksACutBar(t *testing.T) {
	t.Parallel()
	entry := func(system string, value float64) Entry {
		return Entry{System: system, Summary: stats.Summarise([]float64{value})}
	}
	r := Report{Comparisons: []Comparison{
		{Title: "a < b", Unit: Millis, Entries: []Entry{entry("Halfpast", 2), entry("Near", 8), entry("Far", 4000)}},
	}}
	chart := r.Chart()
	if err := xml.Unmarshal([]byte(chart), new(struct{})); err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(chart, ">» 4,000 ms<") || !strings.Contains(chart, ">8 ms<") {
		t.Errorf("only the far bar should be cut:\n%s", chart)
	}
}
