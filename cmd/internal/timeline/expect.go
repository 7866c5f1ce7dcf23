package timeline

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"mcplimit/engine/observe"
	"mcplimit/engine/simulate"
	"mcplimit/internal/rawjson"
	"mcplimit/policy/conf"
	"mcplimit/policy/refusal"
)

// check is one thing that should come of a call.
type check struct {
	expected string
	// test returns what came of it instead, unless ok.
	test func(r *simulate.Run) (actual string, ok bool)
}

// equal checks that something about a run reads as want.
func equal(what, want string, read func(r *simulate.Run) string) check {
	return check{what + " " + want, func(r *simulate.Run) (string, bool) {
		got := read(r)
		return what + " " + got, got == want
	}}
}

func (r *reader) readChecks(n conf.Node) []check {
	if !n.IsMap() {
		return []check{decided(readDecision(n), "")}
	}
	f := n.Fields("decision", "refused", "shadowed", "says", "status", "retry_after", "waited", "took", "headers", "reply", "sent", "tools")
	decision, by := readDecision(f.Get("decision")), r.readRule(f.Get("refused"))
	if by != "" {
		if decision = observe.Refused; f.Has("decision") {
			f.Key("decision").Errorf("refused says what the decision is; remove one of the two")
		}
	}
	checks := []check{decided(decision, by)}
	for _, e := range f {
		checks = append(checks, r.readCheck(e.Name, e.Value)...)
	}
	return checks
}

func readDecision(n conf.Node) string {
	return cmp.Or(n.Choice(observe.Allowed, observe.Refused, observe.Shrunk, observe.Replayed, observe.Cached, observe.Cancelled), observe.Allowed)
}

// readRule reads the name of a rule, or that of a built-in limit, which has parentheses.
func (r *reader) readRule(n conf.Node) string {
	name := n.Text()
	if name == "" || name[0] == '(' || r.policy == nil {
		return name
	}
	if err := r.policy.HasRule(name); err != nil {
		n.Errorf("%v", err)
	}
	return name
}

func (r *reader) readCheck(name string, n conf.Node) (checks []check) {
	span := func(read func(r *simulate.Run) time.Duration) []check {
		return []check{equal(name, n.Duration().String(), func(r *simulate.Run) string { return read(r).String() })}
	}
	switch name {
	case "shadowed":
		return []check{shadowed(r.readRule(n))}
	case "says":
		words := n.Text()
		return []check{{"a text with " + strconv.Quote(words), func(r *simulate.Run) (string, bool) {
			return strconv.Quote(r.Reply.Text()), strings.Contains(r.Reply.Text(), words)
		}}}
	case "status":
		status, _ := conf.Parse(n, conf.ParseCount)
		return []check{equal(name, fmt.Sprint(status), func(r *simulate.Run) string { return strconv.Itoa(r.Reply.Status) })}
	case "retry_after":
		return span(func(r *simulate.Run) time.Duration {
			return time.Duration(refusal.Seconds(cmp.Or(r.Refusal, &refusal.Facts{}).Wait)) * time.Second
		})
	case "waited":
		return span(func(r *simulate.Run) time.Duration { return cmp.Or(r.Forwarded, r.Ended).Sub(r.Began) })
	case "took":
		return span(func(r *simulate.Run) time.Duration { return r.Ended.Sub(r.Began) })
	case "tools":
		return []check{listed(n)}
	case "headers":
		for _, e := range n.Entries() {
			checks = append(checks, equal("the header "+e.Name+":", e.Value.Text(), func(r *simulate.Run) string {
				return cmp.Or(r.Reply.Headers.Get(strings.ToLower(e.Name)), "(none)")
			}))
		}
	case "reply":
		return members(n, "", func(r *simulate.Run) string { return r.Reply.Body })
	case "sent":
		return members(n, "the argument ", func(r *simulate.Run) string { return gjson.Get(r.Sent, "params.arguments").Raw })
	}
	return checks
}

func decided(decision, rule string) check {
	expected := decision
	if rule != "" {
		expected += " by " + rule
	}
	return check{expected, func(r *simulate.Run) (string, bool) {
		if r.Decision() == decision && (rule == "" || r.Refusal.Rule == rule) {
			return "", true
		}
		if r.Decision() == observe.Refused {
			return "refused by " + r.Refusal.Rule + ": " + r.Refusal.Message, false
		}
		if rules := shadowedBy(r); rules != nil {
			return r.Decision() + ", and in shadow refused by " + strings.Join(rules, ", ") + "; enforce: true lifts the shadow", false
		}
		return r.Decision(), false
	}}
}

// shadowedBy returns the rules in shadow that would have refused a call.
func shadowedBy(r *simulate.Run) (rules []string) {
	plan := r.Exchange.Plan()
	for _, f := range slices.Concat(plan.Refusals, r.Shadowed) {
		if f.Shadow {
			rules = append(rules, f.Rule)
		}
	}
	for i, l := range plan.Counters {
		if l.Shadow && plan.Admission.Counters[i].Refused {
			rules = append(rules, l.Rule)
		}
	}
	slices.Sort(rules)
	return slices.Compact(rules)
}

func shadowed(rule string) check {
	const words = "in shadow refused by "
	return check{words + rule, func(r *simulate.Run) (string, bool) {
		rules := shadowedBy(r)
		return words + cmp.Or(strings.Join(rules, ", "), "no rule"), slices.Contains(rules, rule)
	}}
}

func listed(n conf.Node) check {
	var names []string
	if n.Literal() != "[]" {
		for _, item := range n.List() {
			names = append(names, item.Text())
		}
	}
	spell := func(names []string) string {
		return "[" + strings.Join(slices.Sorted(slices.Values(names)), ", ") + "]"
	}
	return equal("the tools", spell(names), func(r *simulate.Run) string { return spell(r.Reply.Tools()) })
}

// members checks the JSON at paths of a document. null stands for nothing too, and a path with # gives a list.
func members(n conf.Node, prefix string, document func(r *simulate.Run) string) (checks []check) {
	for _, e := range n.Entries() {
		path, want := e.Key.Path(), readJSON(e.Value)
		what := prefix + e.Name + " = "
		checks = append(checks, check{what + want, func(r *simulate.Run) (string, bool) {
			var found []string
			if doc := document(r); gjson.Valid(doc) {
				for _, at := range rawjson.Find(doc, path) {
					found = append(found, at.Value.Raw)
				}
			}
			got := append(found, "null")[0]
			if path.Many() {
				got = rawjson.Array(found)
			}
			return what + got, rawjson.Equal(got, want)
		}})
	}
	return checks
}
