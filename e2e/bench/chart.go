package main

import (
	"fmt"
	"slices"
	"strings"
)

// bar is a set-up's added cost in B, in parts that are drawn end to end.
type bar struct {
	label string
	parts []part
}

type part struct {
	size   float64
	colour string
}

const envoyColour, filterColour, storeColour, peerColour = "#b6c2cf", "#1f6feb", "#e3742f", "#6e7781"

// chart draws the first job's main rows, and peers, which were measured in B on another machine.
func chart(rows []row) string {
	var bars []bar
	for _, r := range rows[2:min(6, len(rows))] {
		added := cost{r.proxy - rows[0].proxy, r.filter, r.store}
		scale := median(r.inB) / added.total()
		bars = append(bars, bar{"mcplimit, " + r.name, []part{{added.proxy * scale, envoyColour}, {added.filter * scale, filterColour}, {added.store * scale, storeColour}}})
	}
	peer := func(name string, inB float64) bar { return bar{name, []part{{inB, peerColour}}} }
	bars = slices.Concat(bars, []bar{
		peer("Envoy local_ratelimit", 0.14), peer("Limitador, in memory", 0.67), peer("envoyproxy/ratelimit, Redis", 1.15),
		peer("Limitador, Redis", 1.3), peer("ToolHive, Redis", 1.55), peer("Kuadrant MCP router, Limitador", 1.95),
	})
	const left, perB, pitch, top = 230, 220, 26, 62
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 %d" font-family="sans-serif" font-size="13">`+"\n", top+pitch*len(bars)+10)
	svg.WriteString(`<rect width="100%" height="100%" fill="#fff"/><text x="10" y="20" font-weight="bold">CPU added to one small call, in B (less is better)</text>` + "\n")
	for i, key := range []part{{0, envoyColour}, {90, filterColour}, {190, storeColour}, {280, peerColour}} {
		fmt.Fprintf(&svg, `<rect x="%.0f" y="32" width="12" height="12" fill="%s"/><text x="%.0f" y="43">%s</text>`+"\n",
			10+key.size, key.colour, 27+key.size, []string{"Envoy", "mcplimit", "Valkey", "Peers with three rates, measured on another machine"}[i])
	}
	for i, b := range bars {
		y, total := top+i*pitch, 0.0
		fmt.Fprintf(&svg, `<text x="%d" y="%d" text-anchor="end">%s</text>`, left-8, y+14, b.label)
		for _, p := range b.parts {
			fmt.Fprintf(&svg, `<rect x="%.1f" y="%d" width="%.1f" height="18" fill="%s"/>`, left+total*perB, y, p.size*perB, p.colour)
			total += p.size
		}
		fmt.Fprintf(&svg, `<text x="%.1f" y="%d">%.2f</text>`+"\n", left+total*perB+6, y+14, total)
	}
	return svg.String() + "</svg>\n"
}
