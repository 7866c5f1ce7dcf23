package rule

import (
	"slices"
	"strconv"
	"time"

	"mcplimit/policy/identity"
	"mcplimit/policy/refusal"
	"mcplimit/policy/store"
)

// What the operator's commands ask about a limit. None of it decides a call.

// Spell writes a number of this limit with its unit, as in "30/minute". It is "" for a kind without one.
func (l *Limit) Spell(n int64) string {
	switch {
	case n == Unlimited:
		return "unlimited"
	case l.Kind.unit == nil:
		return ""
	case l.Kind.unit == seconds:
		return time.Duration(n).String()
	case l.Kind.unit == octets:
		return plural(n, "byte")
	case l.Window != store.Window{}:
		return strconv.FormatInt(n, 10) + "/" + spanWords(l.Window)
	}
	return strconv.FormatInt(n, 10) + " at once"
}

// Sight is a set of the parts of a call that a limit looks into, beyond
// identities, times and the sizes of arguments and results.
type Sight uint8

// The parts.
const (
	SeesArguments Sight = 1 << iota
	SeesResult          // of every call, and not only one that is over a budget
	SeesHeader
	SeesBodySize
)

// Sees returns what the limit looks into.
func (l *Limit) Sees() Sight {
	switch b := l.behaviour.(type) {
	case bounds:
		return SeesArguments
	case repeats:
		return SeesArguments | SeesResult
	case body:
		return SeesBodySize
	case idempotency:
		if b.header != "" {
			return SeesHeader
		}
		return SeesArguments
	case *spend:
		if b.argument != nil {
			return SeesArguments
		}
	}
	return 0
}

// SizeOf returns the bytes of a request that the limit is on, if it is on any.
func (l *Limit) SizeOf(c *identity.Caller) (size int64, ok bool) {
	switch l.behaviour.(type) {
	case body:
		return int64(len(c.Body)), true
	case arguments:
		return int64(len(c.Request.Arguments.Raw)), true
	}
	return 0, false
}

// Provoke returns the refusal that a matched limit gives this call or, failing
// that, would give it just past the limit, for which it fills the limit's
// counter in the plan. It returns nil if there is none to show.
func (p *Plan) Provoke(l *Limit, c *identity.Caller, now time.Time) *refusal.Facts {
	if i := slices.IndexFunc(p.Refusals, func(f *refusal.Facts) bool { return f.Rule == l.Rule }); i >= 0 {
		return p.Refusals[i]
	}
	if i := slices.Index(p.Counters, l); i >= 0 {
		if counter := &p.Admission.Counters[i]; !counter.Refused {
			_, end := counter.Window.Bounds(now)
			counter.Reading = store.Reading{Refused: true, Used: counter.Limit - counter.Limit%counter.Cost, Wait: end.Sub(now), Reset: end.Sub(now)}
		}
		return p.Explain(i, now)
	}
	if n := l.Number(c); n != Unlimited {
		if samples := l.behaviour.terms(l, n, operator{c.Table()}).Samples; samples != nil {
			return samples[0].Facts
		}
	}
	return nil
}

// operator is the Audience that has the policy before it.
type operator struct{ *identity.Table }

func (o operator) Condition(condition identity.Condition) string { return o.Spell(condition[0]) }
