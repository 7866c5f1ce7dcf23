package starter

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// What clients take. Only the first was measured; docs/authoring.md says where the others are from.
const (
	claudeCodeDescription = 4096
	vsCodeTools           = 128
	cursorTools           = 40
	cursorName            = 60 // with the server's name
	chatGPTTokens         = 5000
	bytesPerToken         = 4
)

// Warnings says where the tool list is past what clients take, or what a policy can name.
func (s *Server) Warnings() []string {
	warnings := []string{}
	warn := func(format string, args ...any) { warnings = append(warnings, fmt.Sprintf(format, args...)) }
	const fewer = "see the catalog settings in the policy"
	switch n := len(s.Tools); {
	case n == 0:
		warn("the server lists no tools; if it shows them only to callers who sign in, give --token or --header")
	case n > vsCodeTools:
		warn("%d tools: VS Code is reported to take %d in a request, and Cursor about %d; %s", n, vsCodeTools, cursorTools, fewer)
	case n > cursorTools:
		warn("%d tools: Cursor is reported to take about %d; %s", n, cursorTools, fewer)
	}
	if tokens := s.listTokens(); tokens > chatGPTTokens {
		warn("the definitions take roughly %d tokens of a model's context, and ChatGPT is reported to take %d; %s",
			tokens, chatGPTTokens, fewer)
	}
	if names := s.some(func(t Tool) bool { return t.DescriptionLength > claudeCodeDescription }); names != "" {
		warn("Claude Code cuts descriptions at %d characters, and so those of %s", claudeCodeDescription, names)
	}
	if names := s.some(func(t Tool) bool { return utf8.RuneCountInString(t.Name) >= cursorName }); names != "" {
		warn("Cursor is reported to take %d characters for a server's and a tool's name together, which leaves out %s", cursorName, names)
	}
	if names := s.some(func(t Tool) bool { return !t.nameable() }); names != "" {
		warn("no rule can name a tool whose name is empty, very long, or has a * or a comma, so only the rules for all other tools cover %s", names)
	}
	return warnings
}

// some names the first few tools that fit, and counts the others.
func (s *Server) some(fit func(Tool) bool) string {
	const named, longest = 3, 80
	var names []string
	for _, t := range s.Tools {
		if fit(t) {
			names = append(names, fmt.Sprintf("%+.*q", longest, t.Name))
		}
	}
	if len(names) > named {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:named], ", "), len(names)-named)
	}
	return strings.Join(names, ", ")
}
