package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

const moduleColour, extProcColour, peerColour = "#1f6feb", "#8fb8f5", "#6e7781"

// chart draws the main rows of the first job, from the cheapest to the dearest.
func chart(rows []row) string {
	rows = slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return r.job != rows[0].job || !r.setup.main })
	slices.SortStableFunc(rows, func(a, b row) int { return cmp.Compare(median(a.inB), median(b.inB)) })
	const left, width, pitch, top = 270, 400, 26, 62
	most := 1.0
	for _, r := range rows {
		most = max(most, median(r.inB))
	}
	var svg strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	line(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 %d" font-family="sans-serif" font-size="13">`, top+pitch*len(rows)+10)
	line(`<rect width="100%%" height="100%%" fill="#fff"/>`)
	line(`<text x="10" y="20" font-weight="bold">CPU added to one small call, where an ext_proc that does nothing is 1</text>`)
	for i, key := range [][2]string{
		{moduleColour, "mcplimit as a module"}, {extProcColour, "mcplimit as an ext_proc"}, {peerColour, "Others, with three rates"},
	} {
		line(`<rect x="%d" y="32" width="12" height="12" fill="%s"/><text x="%d" y="43">%s</text>`, 10+180*i, key[0], 27+180*i, key[1])
	}
	for i, r := range rows {
		colour := extProcColour
		if r.setup.module {
			colour = moduleColour
		} else if r.setup.peer != nil {
			colour = peerColour
		}
		y, length := top+i*pitch, max(median(r.inB), 0)/most*width
		line(`<text x="%d" y="%d" text-anchor="end">%s</text><rect x="%d" y="%d" width="%.1f" height="18" fill="%s"/><text x="%.1f" y="%d">%.2f</text>`,
			left-8, y+14, r.setup.label(), left, y, length, colour, left+length+6, y+14, median(r.inB))
	}
	return svg.String() + "</svg>\n"
}
