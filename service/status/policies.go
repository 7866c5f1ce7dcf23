package status

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"mcplimit/policy"
	"mcplimit/policy/rule"
	"mcplimit/service/metrics"
)

const (
	// The overview has about shownRules rows, and at least leastRules for a policy that has as many.
	shownRules = 100
	leastRules = 3
	// leastMinutes keeps the bars of a young process from filling its charts.
	leastMinutes = 15
)

type policyView struct {
	Name, Source string
	Shadow       bool
	Rules        []ruleView
	// Hidden is how many quieter rules are left out.
	Hidden int
}

type ruleView struct {
	Name, Limit string
	Shadow      bool
	*metrics.Hour
	Charts [3]chart // admitted, refused, shadowed

	order  int
	limits []*rule.Limit // nil for a built-in limit, and for a rule that is gone
}

// origin is a name to show, and the policy that it stands for; nil if there is none now.
type origin struct {
	name, source string
	policy       *policy.Policy
}

// origins returns the policies from files, those from Envoy that are in use, and the other names that have counts.
func origins(set *policy.Set, history map[string]metrics.Past) (all []origin) {
	filed, inline := map[string]*policy.Policy{}, map[*policy.Policy]bool{}
	for _, p := range set.Loaded() {
		all, filed[p.Name] = append(all, origin{p.Name, "file", p}), p
	}
	for _, p := range set.Inline() {
		inline[p] = true
	}
	for _, name := range slices.Sorted(maps.Keys(history)) {
		switch latest := history[name].Latest; {
		case name == "":
			all = append(all, origin{source: "requests without a policy"})
		case name == metrics.Other:
			all = append(all, origin{name: name, source: "policies past the limit on labels"})
		case inline[latest]:
			all = append(all, origin{name, "inline", latest})
		case filed[name] == nil:
			all = append(all, origin{name: name, source: "no longer loaded"})
		}
	}
	return all
}

func (v *view) addPolicies(set *policy.Set, m *metrics.Metrics) {
	history, minutes := m.History()
	v.Minutes = max(minutes, leastMinutes)
	for _, past := range history {
		for _, h := range past.Rules {
			v.Total.Refused += h.Refused
			v.Total.Shadowed += h.Shadowed
			v.Total.Shrunk += h.Shrunk
		}
	}
	all := origins(set, history)
	for _, o := range all {
		switch o.source {
		case "file":
			v.Loaded++
		case "inline":
			v.Inline++
		}
		if v.Only != "" && o.name != v.Only {
			continue
		}
		rules := rulesOf(o.policy, history[o.name].Rules)
		shown := rules
		if v.Only == "" {
			shown = busiest(rules, max(shownRules/len(all), leastRules))
		}
		v.addPolicy(o, shown, len(rules)-len(shown))
	}
}

func (v *view) addPolicy(o origin, rules []ruleView, hidden int) {
	for i := range rules {
		r := &rules[i]
		if r.Charts = callCharts(r.ByMinute[metrics.Minutes-v.Minutes:]); r.limits == nil {
			continue
		}
		r.Limit, r.Shadow = describe(r.limits, o.policy.Identities), r.limits[0].Shadow
		if r.limits[0].Has(rule.LimitsResult) {
			v.Sizes = append(v.Sizes, sizesOf(o.name, r))
		}
	}
	if o.policy != nil || len(rules) > 0 {
		v.Policies = append(v.Policies, policyView{Name: o.name, Source: o.source, Shadow: o.policy != nil && o.policy.Shadow, Rules: rules, Hidden: hidden})
	}
}

// rulesOf returns the rules of p, which may be nil, and then the other names that have counted anything.
func rulesOf(p *policy.Policy, hours map[string]*metrics.Hour) (rules []ruleView) {
	others, nothing := maps.Clone(hours), &metrics.Hour{}
	if p != nil {
		for _, r := range p.Rules {
			limits := r.Limits()
			name := limits[0].Rule
			rules = append(rules, ruleView{Name: name, Hour: cmp.Or(hours[name], nothing), order: len(rules), limits: limits})
			delete(others, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(others)) {
		r := ruleView{Name: name, Limit: "no longer in the policy", Hour: others[name], order: len(rules)}
		if name == metrics.Other {
			r.Limit = "rules past the limit on labels"
		} else if strings.HasPrefix(name, "(") {
			r.Limit = "built in"
		}
		if r.Calls != (metrics.Calls{}) {
			rules = append(rules, r)
		}
	}
	return rules
}

// busiest returns the n rules with the most refusals, and then the most calls, in their own order.
func busiest(rules []ruleView, n int) []ruleView {
	if len(rules) <= n {
		return rules
	}
	slices.SortFunc(rules, func(a, b ruleView) int {
		return cmp.Or(cmp.Compare(b.Refused+b.Shadowed, a.Refused+a.Shadowed), cmp.Compare(b.Admitted, a.Admitted), a.order-b.order)
	})
	slices.SortFunc(rules[:n], func(a, b ruleView) int { return a.order - b.order })
	return rules[:n]
}
