// Package usage shows and changes one caller, for the admin port: what they have used, their credit and their blocks.
package usage

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"mcplimit/engine/blocks"
	"mcplimit/engine/simulate"
	"mcplimit/policy"
	"mcplimit/policy/identity"
	"mcplimit/policy/rule"
	"mcplimit/service/admin"
	"mcplimit/store"
)

// Query names a caller.
type Query struct {
	// Policy may be "" if the filter has only one.
	Policy string `json:"policy,omitempty"`
	// Rules are the only ones to look at, if there are any.
	Rules []string `json:"rules,omitempty"`
	simulate.Call
}

// Report lists a caller's counters.
type Report struct {
	Policy   string    `json:"policy"`
	Time     time.Time `json:"time"`
	Counters []Counter `json:"counters"`
	Skipped  []Skipped `json:"skipped,omitempty"`
	// Blocks are those that name any of the caller's values.
	Blocks []blocks.Block `json:"blocks,omitempty"`
	// Running holds only this replica's calls, and is left out if the query names rules.
	Running []RunningCall `json:"running,omitempty"`
}

// Counter is one counter, as it was before any reset.
type Counter struct {
	Rule string `json:"rule"`
	Kind string `json:"kind"`
	Of   string `json:"of"`
	Used int64  `json:"used"`
	// Limit and Remaining are absent if the limit is lifted.
	Limit     *int64 `json:"limit,omitempty"`
	Remaining *int64 `json:"remaining,omitempty"`
	Allowance string `json:"allowance"`
	// ResetsAt is when the oldest of what is used comes back.
	ResetsAt time.Time `json:"resets_at,omitzero"`
	// Assumes names the identities that were not given, and that could change the limit.
	Assumes []string `json:"assumes,omitempty"`
	Shadow  bool     `json:"shadow,omitempty"`
	// Adjustable is set if the counter takes grants and charges.
	Adjustable bool `json:"adjustable,omitempty"`
	// Shared is set if anybody would have this counter for the same call.
	Shared bool `json:"shared,omitempty"`
	// Overflow is set if the rule has no room for this caller, and the counter is that of all its newcomers.
	Overflow bool `json:"overflow,omitempty"`
}

// Skipped is a rule whose counter was left alone.
type Skipped struct {
	Rule string `json:"rule"`
	Why  string `json:"why"`
}

// Usage reads a caller's counters and blocks from the store, and charges nothing.
func (s *Server) Usage(q *Query) (*Report, error) {
	selections, err := q.selections(s.Policies, false)
	if err != nil {
		return nil, admin.Reject(err)
	}
	report, err := s.read(selections, false)
	if err == nil && len(q.Rules) == 0 {
		report.Running = s.running(selections)
	}
	return report, err
}

func (s *Server) read(selections []selection, reset bool) (*Report, error) {
	now, request := time.Now(), &selections[0].request
	report := &Report{Policy: request.Policy.Name, Time: now.UTC(), Counters: []Counter{}}
	report.Blocks = s.blocksOn(now, request.Caller)
	for i := range selections {
		if err := selections[i].read(now, s.Store, reset, report); err != nil {
			return nil, err
		}
	}
	return report, nil
}

// selection holds the counters that a query means under one policy.
type selection struct {
	request  policy.Request
	counters []policy.Counter
	shared   []bool // for each counter
	shard    store.Digest
	skipped  []Skipped
}

// place returns the request of a described caller, who need not call anything.
func place(p *policy.Policy, call simulate.Call) (policy.Request, error) {
	request, err := call.Under(p)
	if err != nil && !errors.Is(err, simulate.ErrNoTool) {
		return policy.Request{}, err
	}
	return request.Place()
}

func (q *Query) choose(p *policy.Policy, reset bool) (s selection, err error) {
	for _, name := range q.Rules {
		if err := p.HasRule(name); err != nil {
			return s, err
		}
	}
	if len(q.Rules) > 0 { // The others would only cost time, unless they fill in an argument that a counter is per.
		p = p.WithRules(slices.DeleteFunc(slices.Clone(p.Rules), func(r *policy.Rule) bool {
			own := r.Limits()[0]
			return !slices.Contains(q.Rules, own.Rule) && !own.Has(rule.FillsArguments)
		}))
	}
	s.request, err = place(p, q.Call)
	if err != nil {
		return s, err
	}
	// A counter that anybody would have for the same call is not this caller's own.
	nobody, err := place(p, simulate.Call{Tool: q.Tool, Method: q.Method, Arguments: q.Arguments, Path: q.Path})
	if err != nil {
		return s, err
	}
	var all []policy.Counter
	all, s.shard = s.request.Counters()
	for _, c := range all {
		if starts := c.Limit.Starts(); starts != identity.None {
			c.Window.Tentative = !s.request.Told(starts)
		}
		named := slices.Contains(q.Rules, c.Limit.Rule)
		common, _ := nobody.Key(c.Limit.Per)
		switch lacking := s.lacking(c.Limit); {
		case len(q.Rules) > 0 && !named:
		case lacking != nil:
			s.skip(c.Limit, "it counts per "+strings.Join(lacking, " and ")+", which was not given")
		case reset && !named && common == c.Key.ID:
			s.skip(c.Limit, "other callers share its counter; name it with --rule to reset it for all of them")
		default:
			s.counters = append(s.counters, c)
			s.shared = append(s.shared, common == c.Key.ID)
		}
	}
	return s, nil
}

func (s *selection) skip(l *rule.Limit, why string) {
	s.skipped = append(s.skipped, Skipped{l.Rule, why})
}

// lacking returns the identities without which a limit's counter cannot be found.
// An address stands in for those of the caller, as it does in traffic.
func (s *selection) lacking(l *rule.Limit) (names []string) {
	q := &s.request
	for _, ref := range l.Per {
		standsIn := q.Told(identity.Address) && q.Table().Inputs(ref) == identity.OnCaller
		if len(q.Values(ref)) == 0 && !standsIn {
			names = append(names, q.Table().Name(ref))
		}
	}
	return names
}

func (s *selection) admission() *store.Admission {
	a := &store.Admission{Shard: s.shard, Dry: true}
	for _, c := range s.counters {
		a.Counters = append(a.Counters, c.Counter)
	}
	return a
}

// read asks the store, and adds what it finds to the report.
func (s *selection) read(now time.Time, from store.Store, reset bool, report *Report) error {
	a := s.admission()
	if len(a.Counters) > 0 {
		if err := from.Admit(now, a); err != nil {
			return fmt.Errorf("reading the store: %w", err)
		}
	}
	for i, c := range s.counters {
		c.Reading = a.Counters[i].Reading
		// A loop is counted for one call with its arguments, so it reads as 0 for any other.
		if c.Used > 0 || c.Applies && (reset || c.Kind != store.Repeat) {
			described := s.describe(now, &c)
			described.Shared = s.shared[i]
			report.add(described)
		}
	}
	for _, skipped := range s.skipped {
		if !slices.Contains(report.Skipped, skipped) {
			report.Skipped = append(report.Skipped, skipped)
		}
	}
	return nil
}

// add leaves out a counter that another form of the policy has given already.
func (r *Report) add(c Counter) {
	if !slices.ContainsFunc(r.Counters, func(o Counter) bool { return o.Rule == c.Rule && o.Of == c.Of && o.Allowance == c.Allowance }) {
		r.Counters = append(r.Counters, c)
	}
}

func (s *selection) describe(now time.Time, c *policy.Counter) Counter {
	q, l := &s.request, c.Limit
	n := l.Number(q.Caller)
	out := Counter{Rule: l.Rule, Kind: l.Kind.Name, Of: q.KeyLabel(l.Per), Used: c.Used, Allowance: l.Spell(n), Shadow: l.Shadow, Overflow: c.Overflow}
	if n != rule.Unlimited {
		out.Limit, out.Remaining = new(c.Capacity()), new(max(c.Left(), 0))
	}
	out.Adjustable = c.Window.Period != ""
	if c.Burst > 0 {
		out.Allowance += fmt.Sprintf(", burst %d", c.Burst)
	}
	if c.Granted > 0 {
		out.Allowance += fmt.Sprintf(" + %d granted", c.Granted)
	}
	if c.Reset > 0 {
		out.ResetsAt = now.Add(c.Reset + time.Second - 1).UTC().Truncate(time.Second)
	}
	for _, ref := range c.Choosers {
		if label := q.Label(ref); !q.Told(ref) && !slices.Contains(out.Assumes, label) {
			out.Assumes = append(out.Assumes, label)
		}
	}
	return out
}

// selections returns what a query means under each form of its policy that it fits.
func (q *Query) selections(policies *policy.Set, reset bool) (all []selection, err error) {
	forms, err := policies.Named(q.Policy)
	for _, p := range forms {
		s, failed := q.choose(p, reset)
		if err = cmp.Or(err, failed); failed == nil {
			all = append(all, s)
		}
	}
	if all == nil {
		return nil, err
	}
	return all, nil
}
