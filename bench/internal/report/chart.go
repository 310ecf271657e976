package report

import (
	"fmt"
	"html"
	"slices"
	"strings"

	"github.com/halfpast/halfpast/bench/internal/stats"
)

// The chart has no background, and its colours are mid-tones that show on a white page and on a black one.
const (
	inkColour  = "#747d88"
	ourColour  = "#2f81f7"
	peerColour = "#8c959f"

	panelWidth  = 470
	labelWidth  = 138
	barWidth    = 225
	rowHeight   = 21
	titleHeight = 26
	panelGap    = 20
	// outlier is how many times the middle result a bar may be before it is cut, or it would flatten all the others.
	outlier = 5
)

// Chart draws, as SVG, a panel of bars for each workload with the first kind of body.
func (r *Report) Chart() string {
	bodies := r.Comparisons[0].Bodies
	panels := slices.DeleteFunc(slices.Clone(r.Comparisons), func(c Comparison) bool { return c.Bodies != bodies })
	var b strings.Builder
	top := 0
	for pair := range slices.Chunk(panels, 2) {
		rows := 0
		for i, c := range pair {
			fmt.Fprintf(&b, "<g transform=\"translate(%d %d)\">\n%s</g>\n", i*panelWidth, top, panel(c))
			rows = max(rows, len(c.Entries))
		}
		top += titleHeight + rows*rowHeight + panelGap
	}
	caption := html.EscapeString("Bodies: " + bodies + ". Bars are medians and lines the spread; a bar marked » is cut short.")
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %[1]d %[2]d" width="%[1]d" height="%[2]d"`+
		` role="img" font-family="system-ui, sans-serif" font-size="13" fill="%[3]s">
<title>Halfpast beside its peers</title>
%[4]s<text y="%[5]d" font-size="12">%[6]s</text>
</svg>
`, 2*panelWidth, top+16, inkColour, b.String(), top+8, caption)
}

func panel(c Comparison) string {
	var b strings.Builder
	better := "more is better"
	if c.Unit == Millis {
		better = "less is better"
	}
	fmt.Fprintf(&b, "<text y=\"16\"><tspan font-weight=\"700\">%s</tspan> (%s)</text>\n", html.EscapeString(c.Title), better)
	full := axisEnd(c.Entries)
	x := func(value float64) float64 { return labelWidth + barWidth*min(value/full, 1) }
	for i, e := range c.Entries {
		y, colour, weight := titleHeight+i*rowHeight, peerColour, 400
		if strings.HasPrefix(e.System, "Halfpast") {
			colour, weight = ourColour, 700
		}
		value := Format(e.Median, c.Unit)
		if e.Median > full {
			value = "» " + value
		}
		fmt.Fprintf(&b, "<text x=\"%d\" y=\"%d\" text-anchor=\"end\" font-weight=\"%d\">%s</text>\n",
			labelWidth-8, y+12, weight, html.EscapeString(e.System))
		fmt.Fprintf(&b, "<rect x=\"%d\" y=\"%d\" width=\"%.1f\" height=\"15\" rx=\"2\" fill=\"%s\" opacity=\".8\"/>\n",
			labelWidth, y, max(x(e.Median)-labelWidth, 1), colour)
		fmt.Fprintf(&b, "<path d=\"M%.1f %d.5H%.1f\" stroke=\"#d1760a\" stroke-width=\"2\"/>\n", x(e.Min), y+7, x(e.Max))
		fmt.Fprintf(&b, "<text x=\"%.1f\" y=\"%d\" font-weight=\"%d\">%s</text>\n", x(e.Max)+6, y+12, weight, value)
	}
	return b.String()
}

// axisEnd is the value of a bar of full width. Halfpast's own bars are never cut.
func axisEnd(entries []Entry) (end float64) {
	var medians []float64
	for _, e := range entries {
		medians = append(medians, e.Median)
	}
	limit := outlier * stats.Median(medians)
	for _, e := range entries {
		if strings.HasPrefix(e.System, "Halfpast") {
			end = max(end, e.Max)
		}
		end = max(end, min(e.Max, limit))
	}
	return end
}
