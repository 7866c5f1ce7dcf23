package replay

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"mcplimit/internal/printable"
	"mcplimit/policy"
	"mcplimit/policy/identity"
	"mcplimit/policy/rule"
	"mcplimit/service/capture"
)

// The decisions that only a replay has.
const (
	// Shadowed is a recorded call that passed, and that a rule in shadow would have refused.
	Shadowed = "shadowed"
	// Admitted is a call that the draft lets reach the server, whose answer the capture does not have.
	Admitted = "admitted"
	// Undecided is a call that no rule refuses, but for which one could not be judged.
	Undecided = "undecided"
)

// Report says what a draft would have done.
type Report struct {
	// Of is the policy that captured the calls.
	Of      string    `json:"of"`
	Calls   int       `json:"calls"`
	Callers int       `json:"callers"`
	From    time.Time `json:"from"`
	To      time.Time `json:"to"`
	// Decisions counts the calls by what was recorded and what the draft does, most first.
	Decisions []Count  `json:"decisions"`
	Rules     []Rule   `json:"rules"`
	Notes     []string `json:"notes,omitempty"`
}

// Change is a recorded decision and the draft's, with the draft's rule if that refuses.
type Change struct {
	Recorded string `json:"recorded"`
	Draft    string `json:"draft"`
	Rule     string `json:"rule,omitempty"`
}

// Count is a number of calls that fared alike.
type Count struct {
	Change
	Calls int `json:"calls"`
}

// Rule is what a rule, or one of its overrides, would have done.
type Rule struct {
	Name string `json:"name"`
	Kind string `json:"kind,omitempty"`
	// Override counts from 1, and Picks is its selector.
	Override int    `json:"override,omitempty"`
	Picks    string `json:"picks,omitempty"`
	Limit    string `json:"limit,omitempty"`
	Calls    int    `json:"calls"`
	Refusals int    `json:"refusals"`
	// Refused lists the callers, most refused first.
	Refused  []Refused  `json:"refused,omitempty"`
	Smallest *Smallest  `json:"smallest,omitempty"`
	Unjudged []Unjudged `json:"unjudged,omitempty"`
	Notes    []string   `json:"notes,omitempty"`
}

// Refused is a caller whom a rule would have refused.
type Refused struct {
	Caller string    `json:"caller"`
	Calls  int       `json:"calls"`
	First  time.Time `json:"first"`
}

// Smallest holds the smallest limits that 99% and all of a rule's callers would have passed.
type Smallest struct {
	Callers int    `json:"callers"`
	For99   Number `json:"for_99"`
	For100  Number `json:"for_100"`
	// Highest is the caller who needs For100.
	Highest string `json:"highest"`
}

// Number is a limit in calls, bytes or seconds, and in words.
type Number struct {
	Value float64 `json:"value"`
	Text  string  `json:"text"`
	// AtLeast is set if a call was cut off when it was captured, so that it may take more.
	AtLeast bool `json:"at_least,omitempty"`
}

// Unjudged counts the calls for which a rule was left out.
type Unjudged struct {
	Calls int    `json:"calls"`
	Why   string `json:"why"`
}

func (r *replayer) report(of string, damage capture.Damage) *Report {
	out := &Report{Of: of, Calls: r.calls, Callers: len(r.seen), From: r.first, To: r.last, Rules: []Rule{}}
	for change, calls := range r.changes {
		out.Decisions = append(out.Decisions, Count{change, calls})
	}
	slices.SortFunc(out.Decisions, func(a, b Count) int {
		return cmp.Or(b.Calls-a.Calls, strings.Compare(fmt.Sprint(a.Change), fmt.Sprint(b.Change)))
	})
	for _, each := range r.draft.Rules {
		out.Rules = append(out.Rules, r.rows(each)...)
	}
	for _, name := range slices.Sorted(maps.Keys(r.others)) {
		row := r.others[name].row(nil)
		row.Name, row.Calls = name, row.Refusals
		out.Rules = append(out.Rules, row)
	}
	if damage.Lines > 0 {
		out.Notes = append(out.Notes, fmt.Sprintf("Lines that are not whole captured calls were skipped: %d, as at %s.", damage.Lines, damage.First))
	}
	if r.selective {
		out.Notes = append(out.Notes, "capture.when left some callers out, so a counter that they share was fuller than shown.")
	}
	return out
}

// rows returns the rule's own row, and that of each override that a call met.
func (r *replayer) rows(each *policy.Rule) (rows []Rule) {
	for _, l := range each.Limits() {
		row := r.limits[l].row(l)
		if row.Override, row.Picks = each.OverrideOf(l, r.draft.Identities); row.Override > 0 && row.Calls == 0 {
			continue
		}
		if l.From() != identity.None {
			row.Limit += " or from " + r.draft.Identities.Name(l.From())
		}
		rows = append(rows, row)
	}
	own := each.Limits()[0]
	switch toolCalls, others := each.Targets(); {
	case !toolCalls:
		rows[0].Notes = append(rows[0].Notes, "not judged: it covers no tool call, and only those are captured")
		return rows
	case others:
		rows[0].Notes = append(rows[0].Notes, "it also covers requests that are not captured, so it may refuse more")
	}
	if own.Has(rule.HoldsCredit) {
		rows[0].Notes = append(rows[0].Notes, "grants are not captured, so every caller had only the opening balance")
	}
	if own.Window.Length(r.first) > r.last.Sub(r.first) {
		rows[0].Notes = append(rows[0].Notes, "the capture is shorter than its span, so it may refuse more")
	}
	return rows
}

func (t *tally) row(l *rule.Limit) Rule {
	row := Rule{Calls: t.calls}
	for _, refused := range t.refused {
		row.Refused, row.Refusals = append(row.Refused, *refused), row.Refusals+refused.Calls
	}
	slices.SortFunc(row.Refused, func(a, b Refused) int { return cmp.Or(b.Calls-a.Calls, strings.Compare(a.Caller, b.Caller)) })
	for _, why := range slices.Sorted(maps.Keys(t.unjudged)) {
		row.Unjudged = append(row.Unjudged, Unjudged{t.unjudged[why], why})
	}
	if len(t.largest) > 0 {
		row.Notes = append(row.Notes, printable.Line("most of the largest refused result was in "+t.largest.String()))
	}
	if l == nil {
		return row
	}
	row.Name, row.Kind, row.Limit = l.Rule, l.Kind.Name, l.Spell(l.Written())
	if peaks := slices.Sorted(maps.Values(t.peaks)); peaks != nil {
		row.Smallest = &Smallest{len(peaks), t.number(l, peaks[len(peaks)-1-len(peaks)/100]), t.number(l, peaks[len(peaks)-1]), t.top.label}
	}
	return row
}

func (t *tally) number(l *rule.Limit, n int64) Number {
	number := Number{Value: float64(n), Text: l.Spell(n)}
	if l.Has(rule.LimitsTime) {
		number.Value = time.Duration(n).Seconds()
	}
	for caller := range t.cut {
		number.AtLeast = number.AtLeast || t.peaks[caller] <= n
	}
	if number.AtLeast {
		number.Text += " or more"
	}
	return number
}
