package main

import (
	"context"
	"fmt"
	"os/exec"
	"regexp"
	"strings"
)

// envoyConfig returns what `mcplimit envoy` writes for a set-up, with one more listener that has no filter of ours.
func (b *bench) envoyConfig(ctx context.Context, st *stack, s *setup, args []string) (string, error) {
	cmd := exec.CommandContext(ctx, b.filter, args...)
	cmd.Dir = st.dir
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w", cmd, err)
	}
	head, rest, _ := strings.Cut(string(output), "  listeners:\n")
	listener, clusters, _ := strings.Cut(rest, "  clusters:\n")
	bare := strings.NewReplacer(
		"- name: mcp\n    address:", "- name: bare\n    address:",
		"port_value: 0}", "port_value: "+st.barePort+"}",
	).Replace(withFilters(listener, ""))
	switch {
	case s.peer != nil:
		listener = withFilters(listener, s.peer.filters(s.limit()))
	case s.name == stockName || s.name == floorName:
		// These know only the buffered mode for requests, so no body may count as large.
		listener = largeBodies.ReplaceAllString(listener, "end: 1073741824}, invert_match")
	case s.inline:
		listener = withInlinePolicy(listener, byHeader+s.rules)
	}
	return head + "  listeners:\n" + listener + bare + "  clusters:\n" + clusters, nil
}

var largeBodies = regexp.MustCompile(`end: \d+}, invert_match`)

var ourFilters = regexp.MustCompile(`(?s)\n( +)- name: mcplimit\b.*?(\n +- name: envoy.filters.http.router)`)

// withFilters puts other filters, given as YAML that begins with a line break, in the place of mcplimit's.
func withFilters(listener, filters string) string {
	return ourFilters.ReplaceAllString(listener, strings.ReplaceAll(filters, "\n", "\n${1}")+"${2}")
}

func withInlinePolicy(listener, policy string) string {
	const route, indent = "request_body_buffer_limit:", "\n                "
	policy = strings.ReplaceAll("\nname: inline\n"+policy, "\n", indent+"      ")
	return strings.NewReplacer(
		`value: "bench"`, `value: "%METADATA(ROUTE:mcplimit)%"`,
		route, "metadata:"+indent+"  filter_metadata:"+indent+"    mcplimit:"+policy+indent+route,
	).Replace(listener)
}
