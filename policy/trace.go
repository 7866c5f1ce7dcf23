package policy

import (
	"cmp"

	"mcplimit/policy/identity"
	"mcplimit/policy/rule"
)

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
		case q.OwnTool != nil && !r.picksOwnTool(q.OwnTool):
			t.Why = "mcplimit answers this tool itself, and the rule does not name it"
		default:
			t.Why = r.selector.mismatch(q.Caller, q.paths[0])
		}
	}
	return traces
}

// mismatch says why a request is not picked, given that it is not.
func (s *selector) mismatch(c *identity.Caller, path string) string {
	if s.matchTarget(c, path, 0) == identity.No {
		return "it is for " + (&selector{tools: s.tools, methods: s.methods, paths: s.paths}).spell(c.Table())
	}
	if s.matchHints(c, 0) == identity.No {
		return "it needs one of the hints " + s.hints.String() + ", and " + spellHints(c)
	}
	for _, clause := range s.when {
		if !clause.Holds(c) {
			return "it needs " + c.Table().Spell(clause) + ", and the call has " + c.Label(clause.Refs()...)
		}
	}
	return "it leaves out " + s.except.spell(c.Table())
}
