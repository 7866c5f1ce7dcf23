package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
)

// The figures in the manual's page stand between these lines.
const figuresBegin, figuresEnd = "<!-- make bench writes from here -->\n", "<!-- to here -->\n"

// writePage puts one run's figures into a page of the manual, and its chart beside it.
func writePage(file string, rows []row, delays []delay) error {
	text, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	before, rest, _ := strings.Cut(string(text), figuresBegin)
	_, after, found := strings.Cut(rest, figuresEnd)
	if !found {
		return fmt.Errorf("%s lacks the lines %q and %q", file, figuresBegin, figuresEnd)
	}
	page := before + figuresBegin + "\n" + figures(rows, delays) + "\n" + figuresEnd + after
	return errors.Join(
		os.WriteFile(file, []byte(page), 0o600), //nolint:gosec // the file that the user names
		os.WriteFile(strings.TrimSuffix(file, ".md")+".svg", []byte(chart(rows)), 0o600),
	)
}

func figures(rows []row, delays []delay) string {
	var table strings.Builder
	table.WriteString("| Call | Set-up | Added CPU, µs | Against the stock ext_proc |\n|---|---|--:|--:|\n")
	for i, r := range rows {
		var job string
		if i == 0 || r.job != rows[i-1].job {
			job = r.heading()
		}
		added := medianOf(r.samples, func(s sample) float64 { return s.added.total() })
		fmt.Fprintf(&table, "| %s| %s | %.0f | %.2f |\n", job, r.setup.label(), added, median(r.inB))
	}
	if len(delays) > 0 {
		fmt.Fprintf(&table, "\n| At %.0f small calls a second | Added to the 99th percentile, ms |\n|---|--:|\n", delays[0].rate)
	}
	for _, d := range delays {
		fmt.Fprintf(&table, "| %s | %.2f |\n", d.setup.label(), d.added)
	}
	return table.String()
}

// label names a set-up together with its front end.
func (s *setup) label() string {
	if s.module || s.peer != nil || s.name == stockName || s.name == floorName {
		return s.name
	}
	return "ext_proc, " + s.name
}
