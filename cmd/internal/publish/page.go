// Package publish writes the public page of a policy's limits. Its numbers are
// those of the compiled policy, and its refusals come from the exchange.
package publish

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"mcplimit/internal/glob"
	"mcplimit/policy"
	"mcplimit/policy/rule"
)

// Options say what goes on the page.
type Options struct {
	Title string
	// Show holds identities, as NAME or NAME=VALUE, whose values are public besides those of plans and scopes.
	Show []string
	// Hide holds globs of rules, and values as NAME=VALUE, that are not public.
	Hide []string
	// Captures makes the page say that calls are recorded.
	Captures bool
}

// Page is what the public is told. Its sentences are Markdown.
type Page struct {
	Title string `json:"title"`
	// Partial is set if some limits are not on the page.
	Partial  bool       `json:"partial"`
	Sections []*Section `json:"sections"`
	Refusals []Refusal  `json:"refusals"`
	// Remarks tell the operator what was left out.
	Remarks []string `json:"-"`
}

// Section is the limits of one topic.
type Section struct {
	Title string   `json:"title"`
	About []string `json:"about,omitempty"`
	Rules []Rule   `json:"rules,omitempty"`
}

// Rule is a rule as it is enforced. The first of its rows that fits a call applies.
type Rule struct {
	Name string `json:"name"`
	Kind string `json:"kind"`
	// Per is "" for a kind that counts nothing.
	Per  string `json:"per,omitempty"`
	Rows []Row  `json:"rows"`
}

// Row is an override, or the rule's own limit.
type Row struct {
	Requests string `json:"requests"`
	Callers  string `json:"callers,omitempty"`
	Limit    string `json:"limit"`
	// Number is in calls, bytes or nanoseconds. It is absent where there is none.
	Number *int64   `json:"number,omitempty"`
	Notes  []string `json:"notes,omitempty"`
	// Refusals are places in the page's list, from 1.
	Refusals []int `json:"refusals,omitempty"`
}

type writer struct {
	*Page
	audience
	replies
	policy  *policy.Policy
	guarded glob.List // the tools that the public does not get to see
}

// Describe returns the page for a policy. It fails if an entry of Show or Hide
// matches nothing, since a slip there would publish what it should not.
func Describe(p *policy.Policy, options Options) (*Page, error) {
	w := &writer{
		Page:     &Page{Title: options.Title, Sections: []*Section{}, Refusals: []Refusal{}},
		audience: audience{p.Identities, options, map[string]bool{}, map[string]bool{}},
		replies:  newReplies(), policy: p,
	}
	var topics []string
	for _, k := range rule.Kinds() {
		topics = append(topics, k.Topic)
	}
	rules := make([][]policy.Case, len(p.Rules))
	for i, r := range p.Rules {
		rules[i] = r.Cases()
	}
	slices.SortStableFunc(rules, func(a, b []policy.Case) int {
		return slices.Index(topics, a[0].Limit.Kind.Topic) - slices.Index(topics, b[0].Limit.Kind.Topic)
	})
	shadowed := 0
	w.findGuarded(rules)
	for _, cases := range rules {
		if !slices.ContainsFunc(cases, func(c policy.Case) bool { return !c.Limit.Shadow }) {
			shadowed++
		}
		w.addRule(cases)
	}
	w.addSettings()
	if shadowed > 0 {
		w.Remarks = append(w.Remarks, fmt.Sprintf("left out %d of %d rules, which are in shadow and so enforce nothing", shadowed, len(rules)))
	}
	for _, name := range slices.Sorted(maps.Keys(w.withheld)) {
		w.Remarks = append(w.Remarks, fmt.Sprintf("left out what depends on the value of %q; to publish it, add --show with that name", name))
	}
	for _, entry := range slices.Concat(options.Show, options.Hide) {
		if !w.used[entry] {
			return nil, fmt.Errorf("%q matches nothing that could be on the page; --show takes IDENTITY or IDENTITY=VALUE, and --hide takes RULE or IDENTITY=VALUE", entry)
		}
	}
	return w.Page, nil
}

func (w *writer) section(title string, about ...string) *Section {
	i := slices.IndexFunc(w.Sections, func(s *Section) bool { return s.Title == title })
	if i < 0 {
		i, w.Sections = len(w.Sections), append(w.Sections, &Section{Title: title})
	}
	s := w.Sections[i]
	for _, sentence := range about {
		if sentence != "" && !slices.Contains(s.About, sentence) {
			s.About = append(s.About, sentence)
		}
	}
	return s
}

func (w *writer) hides(name string) (hidden bool) {
	for _, pattern := range w.options.Hide {
		if glob.New(pattern).Match(name) {
			w.used[pattern], hidden = true, true
		}
	}
	return hidden
}

// addRule adds what is public of a rule, whose own case comes first, if that limits anything.
func (w *writer) addRule(cases []policy.Case) {
	own, kind := cases[0], cases[0].Limit.Kind
	hidden := w.hides(own.Limit.Rule)
	if !slices.ContainsFunc(cases, func(c policy.Case) bool { return !c.Limit.Lifted() }) {
		return
	}
	if hidden || !w.public(&own.Selection) {
		w.Partial = true
		return
	}
	r := Rule{Name: own.Limit.Rule, Kind: kind.Name}
	if kind.Has(rule.Counts) {
		r.Per = cmp.Or(rule.Whose(own.Limit.Per, w), "everybody together")
	}
	var before []policy.Selection
	limits := false
	for i, c := range slices.Concat(cases[1:], []policy.Case{own}) {
		var description rule.Description
		if w.public(&c.Selection) {
			description = c.Limit.Describe(w)
		}
		if description.Limit == "" {
			w.Partial = true
			continue
		}
		row := Row{Limit: description.Limit, Notes: description.Notes, Refusals: w.addRefusals(own.Selection, c, description.Samples)}
		if i < len(cases)-1 {
			row.Requests, row.Callers = w.override(own.Selection, c.Selection)
			before = append(before, c.Selection)
		} else if row.Requests, row.Callers = w.remainder(own.Selection, before); c.Limit.Lifted() {
			continue
		}
		if n := c.Limit.Written(); kind.Numeric() && n != rule.Unlimited && !c.Limit.Shadow {
			row.Number = &n
		}
		r.Rows, limits = append(r.Rows, row), limits || !c.Limit.Lifted()
	}
	if limits {
		s := w.section(kind.Topic, kind.About)
		s.Rules = append(s.Rules, r)
	}
}

// findGuarded notes the tools that a require rule names and keeps for callers
// who are not public. Other callers' lists lack them, and so must the page.
func (w *writer) findGuarded(rules [][]policy.Case) {
	for _, cases := range rules {
		for _, c := range cases {
			if need := c.Limit.Requirement(); need != nil && c.Hints == 0 && c.When == nil && cases[0].When == nil && w.Condition(need) == "" {
				w.guarded = append(w.guarded, c.Tools...)
			}
		}
	}
}

// public takes the guarded tools out of a selection, and reports whether what is left may be shown.
func (w *writer) public(s *policy.Selection) bool {
	if s.Tools != nil {
		s.Tools = slices.DeleteFunc(slices.Clone(s.Tools), func(g glob.Glob) bool { return w.guarded.Match(g.String()) })
		if len(s.Tools) == 0 && s.Methods == nil && s.Paths == nil {
			return false
		}
	}
	return s.When == nil || w.Condition(s.When) != ""
}

func capital(sentence string) string {
	if sentence == "" || sentence[0] < 'a' || sentence[0] > 'z' {
		return sentence
	}
	return strings.ToUpper(sentence[:1]) + sentence[1:]
}
