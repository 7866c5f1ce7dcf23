package policy

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"mcplimit/internal/mcp"
	"mcplimit/policy/conf"
	"mcplimit/policy/identity"
	"mcplimit/policy/rule"
	"mcplimit/policy/schema"
)

// Meter says how usage is totalled.
type Meter struct {
	// Per is in the order in which it was written, and Sorted by name.
	Per, Sorted []identity.Ref
	Keep        time.Duration
}

// MeterColumns are the columns of an export that are neither an identity nor a rule's charges.
var MeterColumns = []string{"hour", "calls", "refusals", "failures", "bytes"}

// ChargedPrefix begins the name of the column that holds a rule's charges.
const ChargedPrefix = "charged_"

var meterFields = schema.Fields{
	schema.Optional("per", schema.Texts, "One row in each hour for each combination of these identities."),
	schema.Optional("keep", schema.Duration, "How long the totals are kept. The default is 400d."),
}

func readMeter(n conf.Node, identities *identity.Table) *Meter {
	if !n.Present() {
		return nil
	}
	f := n.Fields(meterFields.Names()...)
	m := &Meter{
		Sorted: identities.LookupAll(f.Get("per")),
		Keep:   cmp.Or(conf.Positive(f.Get("keep"), conf.ParseDuration), 400*conf.Day),
	}
	for _, item := range f.Get("per").List() {
		name := item.Text()
		if slices.Contains(MeterColumns, name) || strings.HasPrefix(name, ChargedPrefix) {
			item.Errorf("an export has a column %q of its own; give the identity another name", name)
		}
		m.Per = append(m.Per, identities.Find(name))
	}
	return m
}

// Meters reports whether a planned request is counted in the policy's usage. That
// is so for every tool call, and for anything else that an allowance may charge for.
func (q *Request) Meters(plan *rule.Plan) bool {
	if q.Policy.Meter == nil {
		return false
	}
	isAllowance := func(l *rule.Limit) bool { return l.Has(rule.Allowance) }
	return q.Request.Method == mcp.ToolsCall || slices.ContainsFunc(plan.Matched, isAllowance)
}

// Allowances returns the names of the rules whose charges the meter totals.
func (p *Policy) Allowances() (names []string) {
	for _, r := range p.Rules {
		if r.limit.Has(rule.Allowance) {
			names = append(names, r.limit.Rule)
		}
	}
	return names
}
