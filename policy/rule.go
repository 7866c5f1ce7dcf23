package policy

import (
	"slices"

	"mcplimit/internal/mcp"
	"mcplimit/policy/identity"
	"mcplimit/policy/rule"
)

// Rule is a selector, a limit, and the overrides of that limit.
type Rule struct {
	selector  selector
	limit     *rule.Limit
	overrides []override
	// everywhere is set for a body rule that names no target, and so covers every request to an endpoint.
	everywhere bool
	inputs     identity.Inputs // of all the identities that the rule reads
}

type override struct {
	selector selector
	limit    *rule.Limit
}

// Limits returns the rule's own limit, followed by those of its overrides.
func (r *Rule) Limits() []*rule.Limit {
	limits := []*rule.Limit{r.limit}
	for _, o := range r.overrides {
		limits = append(limits, o.limit)
	}
	return limits
}

// visit calls each with every limit of the rule that may apply to a request,
// and says whether it surely does. With nothing unknown, that is one or none.
func (r *Rule) visit(q *Request, unknown identity.Inputs, each func(l *rule.Limit, sure bool)) {
	if r.everywhere && q.Endpoint == "" || q.OwnTool != nil && !r.picksOwnTool(q.OwnTool) {
		return
	}
	for _, path := range q.paths {
		truth := r.selector.match(q.Caller, path, unknown)
		if truth == identity.No {
			continue
		}
		for i := range r.overrides {
			o := &r.overrides[i]
			match := o.selector.match(q.Caller, path, unknown)
			if match != identity.No {
				truth = min(truth, match)
				each(o.limit, truth == identity.Yes)
			}
			if match == identity.Yes {
				return
			}
		}
		each(r.limit, truth == identity.Yes)
		return
	}
}

// place returns which of the rule's overrides a limit is, counting from 1, or else 0.
func (r *Rule) place(l *rule.Limit) int {
	return 1 + slices.IndexFunc(r.overrides, func(o override) bool { return o.limit == l })
}

// OverrideOf returns the place, from 1, and the selector of the override that a
// limit of the rule belongs to. The rule's own limit has 0 and "".
func (r *Rule) OverrideOf(l *rule.Limit, identities *identity.Table) (place int, picks string) {
	if place = r.place(l); place > 0 {
		picks = r.overrides[place-1].selector.spell(identities)
	}
	return place, picks
}

// Needs returns the identities that the rule reads, in its selectors and its limits.
func (r *Rule) Needs() []identity.Ref {
	refs := append(r.selector.reads(), r.limit.Reads()...)
	for i := range r.overrides {
		refs = append(refs, r.overrides[i].selector.reads()...)
		refs = append(refs, r.overrides[i].limit.Reads()...)
	}
	return slices.DeleteFunc(refs, func(ref identity.Ref) bool { return ref == identity.None })
}

// Targets reports whether the rule picks any tool calls, and any other requests.
func (r *Rule) Targets() (toolCalls, others bool) {
	others = r.HasPaths()
	for _, method := range r.selector.methods {
		others = others || method.String() != mcp.ToolsCall
	}
	return r.selector.toolGlobs() != nil, others
}

// HasPaths reports whether the rule picks any plain HTTP requests.
func (r *Rule) HasPaths() bool { return r.selector.paths != nil }

// MayPick reports whether the rule applies to the request for any caller and arguments.
func (r *Rule) MayPick(q *Request) bool {
	return r.selector.match(q.Caller, q.paths[0], identity.OnCaller|identity.OnArguments) != identity.No
}

// Case is a rule or one of its overrides.
type Case struct {
	Selection
	Limit *rule.Limit
}

// Cases returns the rule's own case, followed by its overrides in the order in which they are tried.
func (r *Rule) Cases() []Case {
	cases := []Case{{r.selector.selection(), r.limit}}
	for _, o := range r.overrides {
		cases = append(cases, Case{o.selector.selection(), o.limit})
	}
	return cases
}
