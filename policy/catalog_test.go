package policy

import (
	"strings"
	"testing"
)

func TestACatalogThatWouldBreakTheListIsExplained(t *testing.T) {
	for settings, want := range map[string]string{
		"drop: [name]":        "clients reject a tool without this",
		"drop: inputSchema":   "clients reject a tool without this",
		"drop: .":             "clients reject a tool without this",
		"drop: output_schema": "outputSchema",
		"hide: 'a, b'":        "write several as [a, b]",
		"max_description: 0":  "2:28",
	} {
		_, problems := Parse("p.yaml", []byte("endpoints: /mcp\ncatalog: {"+settings+"}"))
		if !strings.Contains(problems.Error(), want) {
			t.Errorf("%s gives %q, want %q", settings, problems.Error(), want)
		}
	}
}
