package policy

import (
	"slices"
	"strings"

	"mcplimit/internal/glob"
	"mcplimit/internal/mcp"
	"mcplimit/policy/conf"
	"mcplimit/policy/identity"
)

var selectorNames = selectorFields.Names()

// knownMethods is only for spotting slips: any method may be named.
var knownMethods = []string{
	"GET", "DELETE", "initialize", "ping", "server/discover", mcp.ToolsCall, mcp.ToolsList, "prompts/list", "prompts/get",
	"resources/list", "resources/read", "resources/templates/list", "resources/subscribe", "resources/unsubscribe",
	"completion/complete", "logging/setLevel", mcp.Listen, mcp.TasksGet, mcp.TasksResult, "tasks/list", "tasks/cancel", "tasks/update",
	"notifications/initialized", mcp.Cancelled, "notifications/progress", "notifications/roots/list_changed",
}

// selector picks requests. One without tools, methods and paths picks any.
type selector struct {
	tools, methods glob.List
	paths          []pathPattern
	when           identity.Condition
	except         *selector
	// hints, if not 0, narrow the tools to those with one of these annotations.
	hints mcp.Hints
	// picksUnlisted is set for a rule's own selector, so that a tool cannot escape a limit by not having been listed.
	picksUnlisted bool
}

func readSelector(f conf.Fields, identities *identity.Table) selector {
	s := selector{tools: readGlobs(f.Get("tools")), methods: readGlobs(f.Get("methods")), when: identities.Condition(f.Get("when"))}
	s.hints = readHints(f.Get("hints"))
	if f.Has("hints") && s.tools == nil {
		s.tools = glob.List{glob.New("*")}
	}
	for i, n := range f.Get("methods").List() {
		if g := s.methods[i]; g.String() != "" && !slices.ContainsFunc(knownMethods, g.Match) {
			n.Warnf("%q matches no method of MCP; %s", g, conf.Suggest(g.String(), knownMethods))
		}
	}
	for _, n := range f.Get("paths").List() {
		s.paths = append(s.paths, readPathPattern(n))
	}
	if f.Has("except") {
		except := readSelector(f.Get("except").Fields(selectorNames...), identities)
		s.except = &except
	}
	return s
}

func readGlobs(list conf.Node) (globs glob.List) {
	for _, n := range list.List() {
		text := n.Text()
		if strings.Contains(text, ",") {
			n.Errorf("%q would be one name; write several as [a, b]", text)
		} else if strings.ContainsAny(text, " \u00a0?[]|^$!") || strings.Contains(text, "_.*") || strings.HasPrefix(text, ".*") {
			n.Warnf("in %q only * is a wildcard, and every other character must match exactly", text)
		}
		globs = append(globs, glob.New(text))
	}
	return globs
}

func (s *selector) open() bool { return s.tools == nil && s.methods == nil && s.paths == nil }

// match tests a request, given one reading of its path.
func (s *selector) match(c *identity.Caller, path string, unknown identity.Inputs) identity.Truth {
	truth := s.matchTarget(c, path, unknown)
	if truth != identity.No {
		truth = min(truth, s.matchHints(c, unknown))
	}
	if truth != identity.No {
		truth = min(truth, s.when.Holds(c, unknown))
	}
	if truth != identity.No && s.except != nil {
		truth = min(truth, s.except.match(c, path, unknown).Not())
	}
	return truth
}

func (s *selector) matchTarget(c *identity.Caller, path string, unknown identity.Inputs) identity.Truth {
	switch {
	case s.open():
		return identity.Yes
	case c.Endpoint == "":
		method := c.Headers.Get(":method")
		return identity.If(slices.ContainsFunc(s.paths, func(p pathPattern) bool { return p.match(method, path) }))
	case unknown&identity.OnCall != 0:
		return min(identity.If(s.tools != nil || s.methods != nil), identity.Maybe)
	case c.Request.Method == mcp.ToolsCall && s.tools != nil:
		return identity.If(s.tools.Match(c.Request.Name))
	}
	return identity.If(c.Request.Method != "" && s.methods.Match(c.Request.Method))
}

// Selection is a selector as it is enforced. One without tools, methods and
// paths picks all that its rule does or, in a rule, every request to an endpoint.
type Selection struct {
	Tools, Methods glob.List
	Paths          []string // each with its HTTP method, if it has one
	Hints          mcp.Hints
	When           identity.Condition
	Except         *Selection
}

func (s *selector) selection() Selection {
	out := Selection{Tools: s.tools, Methods: s.methods, Hints: s.hints, When: s.when}
	for _, p := range s.paths {
		out.Paths = append(out.Paths, p.String())
	}
	if s.except != nil {
		out.Except = new(s.except.selection())
	}
	return out
}

// spell writes the selector on one line.
func (s *selector) spell(identities *identity.Table) string {
	var parts []string
	list := func(name string, items []string) {
		if len(items) > 0 {
			parts = append(parts, name+" "+strings.Join(items, ", "))
		}
	}
	list("tools", s.tools.Strings())
	list("hints", s.hints.Names())
	list("methods", s.methods.Strings())
	list("paths", s.selection().Paths)
	for _, clause := range s.when {
		parts = append(parts, identities.Spell(clause))
	}
	if s.except != nil {
		parts = append(parts, "except ("+s.except.spell(identities)+")")
	}
	return strings.Join(parts, "; ")
}

// reads returns the identities that the selector tests.
func (s *selector) reads() []identity.Ref {
	if s == nil {
		return nil
	}
	return append(s.when.Refs(), s.except.reads()...)
}

// byTool reports whether the selector tells tools apart.
func (s *selector) byTool() bool {
	return s != nil && (s.tools != nil || slices.Contains(s.when.Refs(), identity.Tool) || s.except.byTool())
}
