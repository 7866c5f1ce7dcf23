package policy

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"mcplimit/policy/conf"
	"mcplimit/policy/identity"
	"mcplimit/policy/rule"
)

// The warnings about rules that are legal, and yet easy to escape or hard to
// survive. They are given in shadow too, where there is still time to act.

// checkPer warns of an identity that a caller can change, and so start a new count.
func (rr *ruleReader) checkPer(l *rule.Limit, at conf.Node) {
	for _, ref := range l.Per {
		name, traits := rr.env.Identities.Name(ref), rr.env.Identities.Traits(ref)
		switch {
		case traits.Session:
			at.Warnf("clients can open new sessions at will, and modern ones have none; count per a verified claim such as sub, not per %s", name)
		case traits.Token:
			at.Warnf("each new token starts the count per %s afresh, and OAuth clients get one at will; unless tokens are API keys that a filter checks, count per a verified claim such as sub", name)
		}
	}
}

// checkFrom warns of a number that the caller writes, unless the rule caps it.
func (rr *ruleReader) checkFrom(l *rule.Limit, at conf.Node) {
	if rr.env.Identities.Traits(l.From()).Chosen && l.Most() == rule.Unlimited {
		at.Warnf("callers write %s themselves, so each can choose their own limit; cap it with range, or take it from a claim", rr.env.Identities.Name(l.From()))
	}
}

// checkNumber warns of a size that a built-in limit stops short of, and of a time limit that Envoy would read otherwise.
func checkNumber(l *rule.Limit, at conf.Node) {
	if l.Has(rule.LimitsTime) && l.Written() == 0 {
		at.Warnf("unlike in Envoy, a time limit of 0 refuses every call; for none, write unlimited")
	}
	flag := "--max-body"
	if l.Has(rule.LimitsResult) {
		flag = "--max-result"
	}
	if l.InBytes() && !l.Has(rule.Counts) && l.Written() > rule.BuiltInSize && l.Written() != rule.Unlimited {
		at.Warnf("more than %dMiB is refused whatever a rule says, unless serve has a higher %s", rule.BuiltInSize>>20, flag)
	}
}

// checkForgery warns of attributes that only repeat the request. Headers and
// query parameters get their warning where they are defined.
func (rr *ruleReader) checkForgery(reads []identity.Ref, at conf.Node) {
	for _, ref := range slices.Compact(slices.Sorted(slices.Values(reads))) {
		if rr.env.Identities.Traits(ref).Forged {
			at.Warnf("this rule reads %s, an attribute that callers can give any value; rely on it only if a filter before mcplimit sets or checks it", rr.env.Identities.Name(ref))
		}
	}
}

// checkSpelling warns of values in a condition that are probably typed otherwise than callers have them.
func (rr *ruleReader) checkSpelling(condition conf.Node) {
	for _, e := range condition.Entries() {
		if e.Value.IsMap() {
			continue // It names another identity, and no values.
		}
		ref := rr.env.Identities.Lookup(e.Key)
		for _, n := range e.Value.List() {
			value := n.Text()
			key := foldedValue{ref, strings.ToLower(value)}
			first, seen := rr.spellings[key]
			if !seen {
				rr.spellings[key] = n
			}
			switch {
			case strings.TrimSpace(value) != value || strings.ContainsFunc(value, func(c rune) bool { return !unicode.IsPrint(c) }):
				n.Warnf("this value has a space at one end or an invisible character, and values compare as written; type it again")
			case seen && first.Text() != value && first.Line() != n.Line(): // side by side, both are meant
				n.Warnf("line %d has this value in other letter case, and values compare as written; spell them alike", first.Line())
			case key.text != value && rr.isLowered(ref, value):
				n.Warnf("the values of %s are put in lower case, so this one matches nobody; write it in lower case", e.Name)
			}
		}
	}
}

func (rr *ruleReader) isLowered(ref identity.Ref, value string) bool {
	traits := rr.env.Identities.Traits(ref)
	return traits.Lower && !slices.Contains(traits.Default, value)
}

// checkRefusal warns, once for each shape, of an answer to tool calls that harms clients.
func (rr *ruleReader) checkRefusal(l *rule.Limit, at conf.Node) {
	if rr.warned[l.Refusal] || l.Most() == rule.Unlimited && l.From() == identity.None {
		return
	}
	rr.warned[l.Refusal] = true
	switch {
	case l.Refusal.EndsSessions():
		at.Warnf("an HTTP error status in answer to a tool call ends the whole session in some clients; refusal: tool_error is safe in all")
	case l.Refusal.Unreadable():
		at.Warnf("clients take this status for a success, and then hang or fail for want of a JSON-RPC answer; refusal: tool_error is safe in all")
	}
}

// checkPlans warns, once for each identity, where rates and quotas are chosen by
// its values and some callers get none. places are those of the rules.
func (p *Policy) checkPlans(places []conf.Node) {
	var spends []*Rule
	for _, r := range p.Rules {
		if r.limit.Has(rule.Allowance) {
			spends = append(spends, r)
		}
	}
	warned := map[identity.Ref]bool{}
	for i, r := range p.Rules {
		for _, clause := range r.selector.when {
			ref := clause.Ref
			if !r.limit.Has(rule.Allowance) || warned[ref] || p.Identities.Inputs(ref) != identity.OnCaller || p.Identities.Traits(ref).Several {
				continue
			}
			if covered, all := coveredValues(spends, r, ref); !all {
				if who := p.uncovered(r, ref, covered); who != "" {
					places[i].Warnf("callers whose %s is %s get no rate or quota for what this rule picks; add a rule without when, with unlimited as its value if you mean that", p.Identities.Name(ref), who)
				}
				warned[ref] = true
			}
		}
	}
}

// values returns those that a condition accepts for an identity. ok is false if it takes any.
func values(condition identity.Condition, ref identity.Ref) (_ []string, ok bool) {
	if i := slices.IndexFunc(condition, func(t identity.Clause) bool { return t.Ref == ref && t.Among == nil }); i >= 0 {
		return condition[i].Values, true
	}
	return nil, false
}

// coveredValues returns the values for which one of the rules picks some of r's targets.
func coveredValues(rules []*Rule, r *Rule, ref identity.Ref) (covered map[string]bool, all bool) {
	if slices.ContainsFunc(rules, func(other *Rule) bool {
		_, narrows := values(other.selector.when, ref)
		return !narrows && other.selector.overlaps(&r.selector)
	}) {
		return nil, true
	}
	covered = map[string]bool{}
	for _, other := range rules {
		if own, _ := values(other.selector.when, ref); other.selector.overlaps(&r.selector) {
			for _, value := range own {
				covered[value] = true
			}
		}
	}
	return covered, false
}

// uncovered says which values of an identity can reach r's targets and are not covered, or "".
func (p *Policy) uncovered(r *Rule, ref identity.Ref, covered map[string]bool) string {
	traits := p.Identities.Traits(ref)
	known, closed := p.knownValues(r, ref)
	var missed []string
	for _, value := range known {
		if !covered[value] {
			covered[value], missed = true, append(missed, fmt.Sprintf("%q", value))
		}
	}
	const mostNamed = 5
	if len(missed) > mostNamed || len(missed) > 0 && traits.Secret {
		missed = []string{fmt.Sprintf("one of %d that the policy names elsewhere", len(missed))}
	}
	if !closed {
		if missed = append(missed, "one that the policy does not name"); traits.Default == nil {
			missed = append(missed, "missing")
		}
	}
	return strings.Join(missed, " or ")
}

// knownValues returns the values of an identity that the policy names. closed is
// set if a require rule keeps callers with any other from r's targets.
func (p *Policy) knownValues(r *Rule, ref identity.Ref) (known []string, closed bool) {
	known = slices.Clone(p.Identities.Traits(ref).Default)
	targets := selector{tools: r.selector.tools, methods: r.selector.methods, paths: r.selector.paths}
	for _, other := range p.Rules {
		if allowed, ok := values(other.limit.Requirement(), ref); ok && other.overrides == nil && other.selector.covers(&targets) {
			return allowed, true
		}
		for _, c := range other.Cases() {
			own, _ := values(c.When, ref)
			known = append(known, own...)
		}
	}
	return known, false
}
