package policy

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"mcplimit/internal/mcp"
)

func TestTheIndexKeepsOrderAndStaysSmall(t *testing.T) {
	p, problems := Parse("p.yaml", []byte(`rules:
  - {name: glob, tools: "get_*", rate: 1/s}
  - {name: method, methods: ping, rate: 1/s}
  - {name: all, rate: 1/s}
  - {name: both, tools: [ping, get_a], methods: "p*", rate: 1/s}`))
	if p == nil {
		t.Fatal(problems)
	}
	names := func(method, tool string) (names []string) {
		q := p.Begin(mcp.Headers{{Name: ":path", Value: "/"}}, nil)
		q.Request = mcp.Request{Method: method, Name: tool}
		for _, r := range q.rules() {
			names = append(names, r.limit.Rule)
		}
		return names
	}
	for round := range 100 {
		names(mcp.ToolsCall, fmt.Sprint(round, strings.Repeat("x", 100_000)))
		for call, want := range map[[2]string][]string{
			{mcp.ToolsCall, "get_a"}: {"glob", "all", "both"}, {mcp.ToolsCall, "ping"}: {"all", "both"}, {"ping", "get_a"}: {"method", "both"}, {"", ""}: nil,
		} {
			if got := names(call[0], call[1]); !slices.Equal(got, want) {
				t.Fatalf("%v has %v, want %v", call, got, want)
			}
		}
	}
	held := 0
	for name := range p.index.tools.Range {
		held += len(name.(string))
	}
	if held > maxIndexBytes {
		t.Errorf("the index holds %d bytes of names", held)
	}
}
