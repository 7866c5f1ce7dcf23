package policy

import (
	"mcplimit/internal/glob"
	"mcplimit/policy/identity"
	"mcplimit/policy/rule"
)

// Selection is a selector as it is enforced. One without tools, methods and
// paths picks all that its rule does or, in a rule, every request to an endpoint.
type Selection struct {
	Tools, Methods glob.List
	Paths          []string // each with its HTTP method, if it has one
	When           identity.Condition
	Except         *Selection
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

func (s *selector) selection() Selection {
	out := Selection{Tools: s.tools, Methods: s.methods, When: s.when}
	for _, p := range s.paths {
		if text := p.path.String(); p.method == "" {
			out.Paths = append(out.Paths, text)
		} else {
			out.Paths = append(out.Paths, p.method+" "+text)
		}
	}
	if s.except != nil {
		out.Except = new(s.except.selection())
	}
	return out
}
