package console

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"mcplimit/policy"
	"mcplimit/policy/rule"
	"mcplimit/service/metrics"
)

const (
	// A page has rulesPerPage rules, of which the first are shown at once and the others on request.
	rulesPerPage = 100
	openRules    = 8
	// leastMinutes keeps the bars of a young process from filling its charts.
	leastMinutes = 15
)

type overview struct {
	frame
	// Only names the one policy to show, or is "".
	Only    string
	Process metrics.Health
	Store   string
	Finder  finder

	Policies []origin
	Minutes  int // that the figures cover
	Total    metrics.Calls

	Rules, Quieter []ruleView
	// Pages leads to the rules that are not on this page.
	Pages    pager
	Tools    toolList
	Sizes    []sizesView
	Refusals refusalList
}

// origin is a policy's name, and where it is from.
type origin struct {
	Name, Source string
	Shadow       bool
	policy       *policy.Policy // nil if none has the name now
}

type ruleView struct {
	ID, Policy, Name, Summary string
	Shadow                    bool
	*metrics.Hour
	// Bar is the rule's refusals beside those of the rule that has most, and Chart its calls by minute.
	Bar, Chart drawing

	rule   *policy.Rule // nil for a built-in limit, and for a rule that is gone
	policy *policy.Policy
}

type pager struct {
	First, Last, All int
	Previous, Next   string
}

func (c *Console) showOverview(w http.ResponseWriter, r *http.Request) {
	v := overview{frame: c.frame(r, "Overview"), Only: r.FormValue("policy"), Store: c.Store}
	v.Live, v.Minutes, v.Process = true, v.minutes, c.Metrics.Health()
	v.Finder = c.finderOf(v.Only)
	var rules []ruleView
	for _, o := range c.origins(v.past) {
		if v.Only != "" && o.Name != v.Only {
			continue
		}
		own := rulesOf(o, v.past[o.Name].Rules)
		if o.policy != nil || own != nil {
			v.Policies, rules = append(v.Policies, o), append(rules, own...)
		}
	}
	for _, each := range rules {
		v.Total.Refused += each.Refused
		v.Total.Shadowed += each.Shadowed
		v.Total.Shrunk += each.Shrunk
		v.Total.WouldShrink += each.WouldShrink
	}
	page, _ := strconv.Atoi(r.FormValue("page")) // Anything else means the first.
	v.addRules(rules, page)
	v.Sizes = sizesOf(rules)
	v.Tools = c.toolList(v.Now, v.Only)
	v.Refusals = c.latestRefusals(r, v.Now, v.Only)
	render(w, http.StatusOK, "overview", &v)
}

// origins returns the policies from files, those from Envoy that are in use, and the other names that have counts.
func (c *Console) origins(history map[string]metrics.Past) (all []origin) {
	filed, inline := map[string]bool{}, map[*policy.Policy]bool{}
	for _, p := range c.Policies.Loaded() {
		all = append(all, origin{p.Name, "file", p.Shadow, p})
		filed[p.Name] = true
	}
	for _, p := range c.Policies.Inline() {
		inline[p] = true
	}
	for _, name := range slices.Sorted(maps.Keys(history)) {
		switch latest := history[name].Latest; {
		case name == "":
			all = append(all, origin{Source: "requests without a policy"})
		case name == metrics.Other:
			all = append(all, origin{Name: name, Source: "past the limit on labels"})
		case filed[name]:
		case inline[latest]:
			all = append(all, origin{name, "inline", latest.Shadow, latest})
		default:
			all = append(all, origin{Name: name, Source: "no longer loaded"})
		}
	}
	return all
}

// rulesOf returns a policy's rules, and then the other names that have counted anything under it.
func rulesOf(o origin, hours map[string]*metrics.Hour) (rules []ruleView) {
	others, nothing := maps.Clone(hours), &metrics.Hour{}
	if o.policy != nil {
		for _, r := range o.policy.Rules {
			name := r.Limits()[0].Rule
			hour := cmp.Or(hours[name], nothing)
			rules = append(rules, ruleView{Policy: o.Name, Name: name, Hour: hour, rule: r, policy: o.policy})
			delete(others, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(others)) {
		r := ruleView{Policy: o.Name, Name: name, Summary: "no longer in the policy", Hour: others[name]}
		if name == metrics.Other {
			r.Summary = "rules past the limit on labels"
		} else if strings.HasPrefix(name, "(") {
			r.Summary = "built in"
		}
		if r.Calls != (metrics.Calls{}) {
			rules = append(rules, r)
		}
	}
	return rules
}

// addRules sorts the rules by their refusals, and takes one page of them. All charts share one scale.
func (v *overview) addRules(rules []ruleView, page int) {
	if rules == nil {
		return
	}
	slices.SortStableFunc(rules, func(a, b ruleView) int {
		return cmp.Or(cmp.Compare(b.Refused+b.Shadowed, a.Refused+a.Shadowed), cmp.Compare(b.Admitted, a.Admitted))
	})
	var busiestMinute uint64
	for _, r := range rules {
		for i := range r.ByMinute {
			busiestMinute = max(busiestMinute, r.ByMinute[i].Admitted+r.ByMinute[i].Refused)
		}
	}

	page = min(max(page, 1), (len(rules)-1)/rulesPerPage+1)
	v.Pages = pager{First: (page-1)*rulesPerPage + 1, Last: min(page*rulesPerPage, len(rules)), All: len(rules)}
	link := func(page int) string {
		return "?" + url.Values{"policy": {v.Only}, "page": {strconv.Itoa(page)}}.Encode() + "#rules"
	}
	if page > 1 {
		v.Pages.Previous = link(page - 1)
	}
	if v.Pages.Last < len(rules) {
		v.Pages.Next = link(page + 1)
	}

	shown := rules[v.Pages.First-1 : v.Pages.Last]
	for i := range shown {
		r := &shown[i]
		r.ID = elementID("rule", r.Policy, r.Name)
		r.Bar = refusalBar(r.Calls, rules[0].Refused+rules[0].Shadowed)
		r.Chart = callChart(r.ByMinute[metrics.Minutes-max(v.minutes, leastMinutes):], busiestMinute)
		if r.rule != nil {
			r.Summary, r.Shadow = summarize(r.rule, r.policy), r.rule.Limits()[0].Shadow
		}
	}
	open := min(len(shown), openRules)
	v.Rules, v.Quieter = shown[:open], shown[open:]
}

func summarize(r *policy.Rule, p *policy.Policy) string {
	limits := r.Limits()
	summary := limits[0].Summary(p.Identities)
	switch overrides := len(limits) - 1; overrides {
	case 0:
		return summary
	case 1:
		return summary + " · 1 override"
	default:
		return summary + " · " + rule.Grouped(int64(overrides)) + " overrides"
	}
}

// ruleTable is a table of rules. Several is set if they are not all of one policy.
type ruleTable struct {
	Rows    []ruleView
	Several bool
}

// Table returns the table of some of the page's rules.
func (v *overview) Table(rows []ruleView) ruleTable { return ruleTable{rows, len(v.Policies) > 1} }
