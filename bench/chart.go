package main

import (
	"fmt"
	"html"
	"strings"
)

// chart draws a group of bars for each headline load, two groups abreast, each scaled to its fastest target.
func chart(results []result) string {
	const (
		panelWidth, labelWidth, barWidth = 450, 140, 220
		margin, rowHeight                = 16, 18
	)
	colours := map[role]string{subject: "#1a7f5a", rival: "#8795a5", reference: "#cdd4dc"}
	var body strings.Builder
	top, bottom, column := 44, 44, 0
	for _, r := range results {
		if !r.chart {
			continue
		}
		x, y := margin+column*panelWidth, top+rowHeight
		fmt.Fprintf(&body, "<text x=\"%d\" y=\"%d\" font-weight=\"bold\">%s</text>\n", x, y, html.EscapeString(r.name))
		fastest := r.best(func(score) bool { return true }).rate
		for _, s := range r.scores {
			y += rowHeight
			width := int(barWidth * s.rate / fastest)
			fmt.Fprintf(&body, `<text x="%d" y="%d">%s</text><rect x="%d" y="%d" width="%d" height="13" fill="%s"/><text x="%d" y="%[2]d">%[9]s</text>`+"\n",
				x, y, html.EscapeString(s.name), x+labelWidth, y-11, width, colours[s.role], x+labelWidth+width+6, figure(s.rate))
		}
		bottom = max(bottom, y+margin)
		if column = 1 - column; column == 0 {
			top = bottom
		}
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="12" fill="#1f2328">
<rect width="100%%" height="100%%" fill="#fff"/>
<text x="%d" y="28" font-size="15" font-weight="bold">Operations a second, with 50 clients (pN: pipeline N)</text>
%s</svg>
`, 2*panelWidth+margin, bottom, margin, &body)
}
