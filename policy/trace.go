package policy

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"mcplimit/internal/mcp"
	"mcplimit/policy/conf"
	"mcplimit/policy/identity"
	"mcplimit/policy/rule"
)

// What the operator's commands ask about a policy. None of it decides a call.

// Trace says whether a rule applies to a request, and why.
type Trace struct {
	Rule *Rule
	// Limit is the rule's own or an override's, or nil if the rule does not apply.
	Limit *rule.Limit
	// Why is what the rule picks or, if it does not apply, why not.
	Why string
	// Passed says of each override before Limit why it does not apply.
	Passed []string
}

// Trace goes through the rules as Plan has.
func (q *Request) Trace() []Trace {
	traces := make([]Trace, len(q.Policy.Rules))
	for i, r := range q.Policy.Rules {
		t := &traces[i]
		t.Rule = r
		r.visit(q, 0, func(l *rule.Limit, _ bool) { t.Limit = l })
		switch {
		case t.Limit != nil:
			t.Why = cmp.Or(r.selector.spell(q.Table()), "every request to an endpoint")
			for j := 0; j < len(r.overrides) && r.overrides[j].limit != t.Limit; j++ {
				t.Passed = append(t.Passed, r.overrides[j].selector.mismatch(q.Caller, q.paths[0]))
			}
		case r.everywhere && q.Endpoint == "":
			t.Why = "it is for requests to an endpoint"
		default:
			t.Why = r.selector.mismatch(q.Caller, q.paths[0])
		}
	}
	return traces
}

// OverrideOf returns the place, from 1, and the selector of the override that a
// limit of the rule belongs to. The rule's own limit has 0 and "".
func (r *Rule) OverrideOf(l *rule.Limit, identities *identity.Table) (place int, picks string) {
	for i := range r.overrides {
		if o := &r.overrides[i]; o.limit == l {
			return i + 1, o.selector.spell(identities)
		}
	}
	return 0, ""
}

// Needs returns the identities that the rule reads, in its selectors and its limits.
func (r *Rule) Needs() []identity.Ref {
	refs := append(r.selector.reads(), r.limit.Reads()...)
	for i := range r.overrides {
		refs = slices.Concat(refs, r.overrides[i].selector.reads(), r.overrides[i].limit.Reads())
	}
	return slices.DeleteFunc(refs, func(ref identity.Ref) bool { return ref == identity.None })
}

// Targets reports whether the rule picks any tool calls, and any other requests.
func (r *Rule) Targets() (toolCalls, others bool) {
	others = r.selector.paths != nil
	for _, method := range r.selector.methods {
		others = others || method.String() != mcp.ToolsCall
	}
	return r.selector.toolGlobs() != nil, others
}

// MayPick reports whether the rule applies to the request for any caller and arguments.
func (r *Rule) MayPick(q *Request) bool {
	return r.selector.match(q.Caller, q.paths[0], identity.OnCaller|identity.OnArguments) != identity.No
}

// PathFor returns the path of the endpoint that a described caller uses: the
// one with the most names, among those whose names are all given. blank are
// the names that the path holds although they have no value.
func (p *Policy) PathFor(given []identity.Assumed) (path string, blank []identity.Assumed) {
	path, most := "/mcp", -1
	for _, e := range p.endpoints {
		var lacking []identity.Assumed
		names := e.captures
		filled := endpointParts.ReplaceAllStringFunc(e.text, func(part string) string {
			if part == "*" || len(names) == 0 {
				return "_"
			}
			ref := names[0]
			names = names[1:]
			if i := slices.IndexFunc(given, func(a identity.Assumed) bool { return a.Ref == ref && len(a.Values) > 0 }); i >= 0 {
				return url.PathEscape(given[i].Values[0])
			}
			lacking = append(lacking, identity.Assumed{Ref: ref})
			return "_"
		})
		score := len(e.captures) + 1
		if lacking != nil {
			score = 0
		}
		if score > most {
			path, blank, most = "/"+strings.TrimPrefix(filled, "/"), lacking, score
		}
	}
	return path, blank
}

// HasRule fails, with advice, unless the policy has a rule of this name.
func (p *Policy) HasRule(name string) error {
	names := make([]string, len(p.Rules))
	for i, r := range p.Rules {
		names[i] = r.limit.Rule
	}
	if slices.Contains(names, name) {
		return nil
	}
	return fmt.Errorf("the policy has no rule %q; %s", name, conf.Suggest(name, names))
}
