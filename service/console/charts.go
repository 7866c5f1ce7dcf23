package console

import (
	"fmt"
	"html/template"
	"strconv"

	"mcplimit/service/metrics"
)

// drawing is SVG that is made only of numbers and of this package's own words.
type drawing = template.HTML

// chartHeight is the height of a full bar, in the units of a chart's viewBox. A bar is 1 wide.
const chartHeight = 40

// layer is one colour of a stacked bar chart.
type layer struct {
	class  string
	values []uint64
}

// stack draws layers on top of each other, on a scale that ends at top. The smallest value still shows.
func stack(top uint64, layers ...layer) drawing {
	const least = 2
	heights := make([]uint64, len(layers[0].values))
	svg := fmt.Appendf(nil, `<svg viewBox="0 -%[2]d %[1]d %[2]d" preserveAspectRatio="none" aria-hidden="true">`,
		len(heights), chartHeight+least*len(layers))
	for _, l := range layers {
		var path []byte
		for i, n := range l.values {
			if n == 0 {
				continue
			}
			height := max(n*chartHeight/max(top, n), least)
			path = strconv.AppendInt(append(path, 'M'), int64(i), 10)
			path = strconv.AppendUint(append(path, ".5 -"...), heights[i], 10)
			path = strconv.AppendUint(append(path, "v-"...), height, 10)
			heights[i] += height
		}
		if path != nil {
			svg = fmt.Appendf(svg, `<path class="%s" d="%s"/>`, l.class, path)
		}
	}
	return drawing(svg) + "</svg>"
}

// callChart draws a rule's calls by minute. Those that shadow would have refused are among the admitted.
func callChart(minutes []metrics.Calls, top uint64) drawing {
	var passed, shadowed, refused []uint64
	for _, c := range minutes {
		passed = append(passed, c.Admitted-min(c.Shadowed, c.Admitted))
		shadowed = append(shadowed, c.Shadowed)
		refused = append(refused, c.Refused)
	}
	return stack(top, layer{"refused", refused}, layer{"shadowed", shadowed}, layer{"passed", passed})
}

// refusalBar draws a rule's refusals on a scale that ends at top.
func refusalBar(c metrics.Calls, top uint64) drawing {
	return bar(float64(top), segment{"refused", float64(c.Refused)}, segment{"shadowed", float64(c.Shadowed)})
}

// segment is one colour of a horizontal bar.
type segment struct {
	class string
	value float64
}

// bar draws segments side by side, on a scale that ends at top. The smallest value still shows.
func bar(top float64, segments ...segment) drawing {
	svg, left := []byte(`<svg class="bar" aria-hidden="true">`), 0.0
	for _, s := range segments {
		if s.value > 0 {
			width := min(max(s.value/top*100, 1), 100)
			svg = fmt.Appendf(svg, `<rect class="%s" x="%.1f%%" width="%.1f%%" height="100%%"/>`, s.class, left, width)
			left += width
		}
	}
	return drawing(svg) + "</svg>"
}
