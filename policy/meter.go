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
	"mcplimit/store/meter"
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
// is so for every call of the server's tools, and for anything else that an allowance may charge for.
func (q *Request) Meters(plan *rule.Plan) bool {
	if q.Policy.Meter == nil {
		return false
	}
	isServersTool := q.Request.Method == mcp.ToolsCall && q.OwnTool == nil
	isAllowance := func(l *rule.Limit) bool { return l.Has(rule.Allowance) }
	return isServersTool || slices.ContainsFunc(plan.Matched, isAllowance)
}

// ChargingRules returns the names of the rules whose charges the meter totals.
func (p *Policy) ChargingRules() (names []string) {
	for _, r := range p.Rules {
		if r.limit.Has(rule.Allowance) {
			names = append(names, r.limit.Rule)
		}
	}
	return names
}

// Other stands for a value that the meter has no room for.
const Other = "other"

// MeterCall returns where the request's usage is counted. The identities that isOther picks, if it is not nil,
// have the value Other. An identity that could be read in two ways is a fault of the request.
func (q *Request) MeterCall(now time.Time, isOther func(identity.Ref) bool) *meter.Call {
	var room [256]byte
	labels := room[:0]
	for _, ref := range q.Policy.Meter.Sorted {
		value := Other
		if isOther == nil || !isOther(ref) {
			value = q.Recorded(ref)
		}
		labels = meter.AppendLabel(labels, q.Table().Name(ref), value)
	}
	return &meter.Call{Policy: q.Policy.Name, Keep: q.Policy.Meter.Keep, Labels: meter.Labels(labels), Hour: meter.HourOf(now)}
}
