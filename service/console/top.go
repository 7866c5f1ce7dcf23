package console

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"mcplimit/policy"
	"mcplimit/policy/identity"
	"mcplimit/service/reports"
)

const shownTop = 50

// periods are those that the page offers, as the API takes them.
var periods = []option{{Value: "1h", Label: "hour"}, {Value: "24h", Label: "day"}, {Value: "30d", Label: "month"}}

// topPage shows who uses most. It does not update itself, since it reads every row of its period from the store.
type topPage struct {
	frame
	// Menus is nil if no policy has a meter.
	Menus []menu
	*reports.Top
	Unread string
	// Charged is the rule whose charges have a column, or "".
	Charged string
	Ranks   []rankView
}

type menu struct {
	Name, Label string
	Options     []option
}

type option struct {
	Value, Label string
	Selected     bool
}

type rankView struct {
	reports.TopRow
	Caller  []identity.Shown
	Link    string
	Bar     drawing
	Credits int64
}

// menuOf returns a menu, and the value that the request has chosen from it or else the default.
func menuOf(r *http.Request, name, label, otherwise string, options []option) (menu, string) {
	options = slices.Clone(options)
	has := func(value string) int {
		return slices.IndexFunc(options, func(o option) bool { return o.Value == value })
	}
	at := has(r.FormValue(name))
	if at < 0 {
		at = max(has(otherwise), 0)
	}
	options[at].Selected = true
	return menu{name, label, options}, options[at].Value
}

func optionsOf(values ...string) (options []option) {
	for _, value := range values {
		options = append(options, option{Value: value, Label: value})
	}
	return options
}

func (c *Console) showTop(w http.ResponseWriter, r *http.Request) {
	v := topPage{frame: c.frame(r, "Who uses most")}
	metered := slices.DeleteFunc(c.policiesWith(nil), func(p *policy.Policy) bool { return p.Meter == nil })
	if len(metered) > 0 {
		p, query := v.choose(r, metered)
		c.addRanks(r, &v, p, query)
	}
	render(w, http.StatusOK, "top", &v)
}

// choose reads the page's form, and fills in its menus.
func (v *topPage) choose(r *http.Request, metered []*policy.Policy) (*policy.Policy, reports.TopQuery) {
	add := func(name, label, otherwise string, options []option) string {
		m, chosen := menuOf(r, name, label, otherwise, options)
		if len(options) > 1 {
			v.Menus = append(v.Menus, m)
		}
		return chosen
	}
	var names []string
	for _, p := range metered {
		names = append(names, p.Name)
	}
	query := reports.TopQuery{Limit: shownTop}
	query.Policy = add("policy", "Policy", "", optionsOf(names...))
	p := metered[slices.Index(names, query.Policy)]

	measures := optionsOf(policy.MeterColumns[1:]...)
	for _, rule := range p.ChargingRules() {
		measures = append(measures, option{Value: policy.ChargedPrefix + rule, Label: "charged by " + rule})
	}
	query.By = add("by", "Most", reports.DefaultBy, measures)
	query.Since = add("since", "In the last", reports.DefaultSince, periods)

	groups := []option{{Label: "caller"}}
	for _, ref := range p.Meter.Per {
		if len(p.Meter.Per) > 1 {
			groups = append(groups, optionsOf(p.Identities.Name(ref))...)
		}
	}
	if per := add("per", "For each", "", groups); per != "" {
		query.Per = []string{per}
	}
	return p, query
}

func (c *Console) addRanks(r *http.Request, v *topPage, p *policy.Policy, query reports.TopQuery) {
	top, err := get[reports.Top](c, r, (&url.URL{Path: reports.TopPath, RawQuery: query.Values().Encode()}).String())
	if err != nil {
		v.Unread = err.Error()
		return
	}
	v.Top = top
	if rule, isRule := strings.CutPrefix(query.By, policy.ChargedPrefix); isRule {
		v.Charged = rule
	}
	measure := func(row *reports.TopRow) float64 {
		totals := map[string]int64{
			"calls": row.Calls, "refusals": row.Refusals, "failures": row.Failures, "bytes": row.Bytes,
		}
		return float64(cmp.Or(totals[query.By], row.Charged[v.Charged]))
	}
	for _, row := range top.Rows {
		rank := rankView{TopRow: row, Credits: row.Charged[v.Charged]}
		rank.Bar = bar(measure(&top.Rows[0]), segment{"passed", measure(&row)})
		who := caller{p, map[string][]string{}}
		for i, name := range top.Per {
			rank.Caller = append(rank.Caller, identity.Shown{Name: name, Value: cmp.Or(row.Values[i], "(none)")})
			if row.Values[i] != "" && slices.Contains(namesOf(p), name) {
				who.values[name] = []string{row.Values[i]}
			}
		}
		if len(who.values) > 0 {
			rank.Link = c.link("caller", who)
		}
		v.Ranks = append(v.Ranks, rank)
	}
}
