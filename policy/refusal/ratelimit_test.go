package refusal_test

import (
	"strings"
	"testing"

	"mcplimit/internal/mcp"
	"mcplimit/policy/refusal"
)

func TestTheStricterOfTwoLimitsIsSent(t *testing.T) {
	const (
		ours06 = "ratelimit-policy: 10;w=60|ratelimit-limit: 10|ratelimit-remaining: 5|ratelimit-reset: 30"
		ours10 = `ratelimit-policy: "calls";q=10;w=60|ratelimit: "calls";r=5;t=30`
	)
	ours := refusal.RateLimit{Rule: "calls", Limit: 10, Remaining: 5, Reset: 30, Window: 60}
	for _, c := range []struct {
		server  string
		draft10 bool
		changes string
	}{
		{"date: today", false, ours06},
		{"ratelimit-remaining: -1", false, ours06},
		{"ratelimit-remaining: 6", false, ours06},
		{"ratelimit-remaining: 4", false, ""},
		{"ratelimit-remaining: 5|ratelimit-reset: 31", false, ""},
		{`ratelimit: "day";r=90;t=5, "hour";r=2;t=9`, true, ""},
		{`ratelimit: "day";r=90;t=5`, true, ours10},
		{`ratelimit: "day";r=90;t=5`, false, ours06 + "|ratelimit: "},
		{`ratelimit: "hour";t=9;r=2`, false, "ratelimit-remaining: 2|ratelimit-reset: 9"},
		{"ratelimit: limit=9, remaining=1, reset=7", true, `ratelimit: "server";r=1;t=7`},
		{"ratelimit-remaining: 0|ratelimit-reset: 3", true, `ratelimit: "server";r=0;t=3`},
		{"ratelimit-remaining: 9", true, ours10 + "|ratelimit-limit: |ratelimit-remaining: |ratelimit-reset: "},
	} {
		var headers mcp.Headers
		for line := range strings.SplitSeq(c.server, "|") {
			name, value, _ := strings.Cut(line, ": ")
			headers = append(headers, mcp.Header{Name: name, Value: value})
		}
		var changes []string
		for _, h := range ours.Over(refusal.ReadServerLimit(headers), c.draft10) {
			changes = append(changes, h.Name+": "+h.Value)
		}
		got := strings.Join(changes, "|")
		if got != c.changes {
			t.Errorf("over %s got %q, want %q", c.server, got, c.changes)
		}
	}
}
