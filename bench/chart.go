package main

import (
	"bytes"
	"fmt"
	"html"
	"slices"
	"strings"
)

// The chart is a grid of panels, one for each row, each with a scale of its own that starts at 0.
const (
	columns              = 3
	panelWidth, panelGap = 340, 22
	margin, heading      = 16, 34
	labelWidth, barWidth = 134, 140
	barStep, barHeight   = 18, 12
	lineStep             = 15
)

const chartStyle = `text{font:11px system-ui,sans-serif;fill:#24292f}.title{font-size:13px;font-weight:600}` +
	`.note{fill:#57606a}.met{fill:#1a7f37;font-weight:600}.missed{fill:#cf222e;font-weight:600}` +
	`.ours{fill:#0969da}.peer{fill:#afb8c1}line{stroke:#24292f}`

func (r *report) chart() []byte {
	var panels bytes.Buffer
	height := margin + heading
	for line := range slices.Chunk(r.Rows, columns) {
		tallest := 0
		for i, row := range line {
			fmt.Fprintf(&panels, `<g transform="translate(%d %d)">`+"\n", margin+i*panelWidth, height)
			tallest = max(tallest, row.draw(&panels))
			panels.WriteString("</g>\n")
		}
		height += tallest + panelGap
	}
	width := 2*margin + columns*panelWidth
	var svg bytes.Buffer
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img">`+"\n", width, height)
	fmt.Fprintf(&svg, `<title>hermes-supervisor and its peers</title><style>%s</style><rect width="100%%" height="100%%" fill="#fff"/>`+"\n", chartStyle)
	fmt.Fprintf(&svg, `<text class="note" x="%d" y="%d">Bars are medians, and lines join the quartiles. Higher is better for MB/s, lower for the rest. %s</text>`+"\n",
		margin, margin+8, html.EscapeString(r.Machine.hardware()))
	svg.Write(panels.Bytes())
	svg.WriteString("</svg>\n")
	return svg.Bytes()
}

// draw returns the height of the panel.
func (r *row) draw(svg *bytes.Buffer) int {
	fmt.Fprintf(svg, `<text class="title" y="8">%s <tspan class="note" font-weight="400">(%s)</tspan></text>`+"\n", html.EscapeString(r.Title), html.EscapeString(r.Unit))
	for i, t := range r.Targets {
		class := missed
		if t.Verdict == met {
			class = met
		}
		fmt.Fprintf(svg, `<text class="note" y="%d">%s; target %s: <tspan class="%s">%s</tspan></text>`+"\n",
			24+i*lineStep, html.EscapeString(r.outcome(t)), html.EscapeString(r.demand(t)), class, html.EscapeString(string(t.Verdict)))
	}
	firstBar := 19 + len(r.Targets)*lineStep

	longest := 1e-9
	for _, s := range r.Series {
		longest = max(longest, s.Q3)
	}
	x := func(value float64) float64 { return labelWidth + barWidth*value/longest }
	for i, s := range r.Series {
		top, class := firstBar+i*barStep, "peer"
		if s.Name == ours || s.Name == r.Subject || strings.HasPrefix(s.Name, "ours, ") {
			class = "ours"
		}
		fmt.Fprintf(svg, `<text y="%d">%s</text>`, top+10, html.EscapeString(s.Name))
		fmt.Fprintf(svg, `<rect class="%s" x="%d" y="%d" width="%.1f" height="%d"/>`, class, labelWidth, top, max(x(s.Median)-labelWidth, 1), barHeight)
		fmt.Fprintf(svg, `<line x1="%.1f" x2="%.1f" y1="%d" y2="%[3]d"/>`, x(s.Q1), x(s.Q3), top+barHeight/2)
		fmt.Fprintf(svg, `<text x="%.1f" y="%d">%s</text>`+"\n", x(s.Q3)+5, top+10, figure(s.Median))
	}
	return firstBar + len(r.Series)*barStep
}
