package rule

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"mcplimit/internal/catalog"
	"mcplimit/policy/conf"
	"mcplimit/policy/identity"
	"mcplimit/policy/refusal"
	"mcplimit/policy/store"
)

// Limit is a rule, or one of its overrides, without its selector. It does not
// change once read.
type Limit struct {
	Rule    string
	Kind    *Kind
	Per     []identity.Ref
	Window  store.Window
	Shadow  bool
	Refusal *refusal.Shape
	// Wait is how long a call may be held for its turn.
	Wait time.Duration

	scope     string
	amount    amount
	behaviour behaviour // nil if lifted, for kinds without a number
}

// behaviour is a kind's own part of a limit.
type behaviour interface {
	// apply adds to the plan what the limit l asks of a call, given its number n.
	apply(l *Limit, n int64, c *identity.Caller, p *Plan)
	// terms describes the limit, given its number n, with each of its refusals.
	// The first is the one that a number of 0 gives.
	terms(l *Limit, n int64, to Audience) Terms
}

// A shower is a behaviour that changes how a tool is listed for a caller whom it surely applies to.
type shower interface {
	show(c *identity.Caller, e *catalog.Edits)
}

// A widener is a behaviour that can make results differ from a tool's outputSchema.
type widener interface {
	widen(e *catalog.Edits)
}

// Plan is what the limits that match a call ask of it.
type Plan struct {
	Matched []*Limit
	// Refusals needed no state. Shadow ones are among them.
	Refusals []*refusal.Facts
	// Admission is for the store. Counters and Claims say whose each of its entries is.
	Admission store.Admission
	Counters  []*Limit
	Claims    []*Limit
	Fallbacks []Fallback
	Timeouts  []Timeout
	Budgets   []Budget
	// Arguments replaces the call's, unless it is "".
	Arguments string
}

// Fallback notes that the address stood in for an identity.
type Fallback struct{ Rule, Identity string }

// Prepare fills in the limit's defaults. It comes before any Apply, so that
// every rule judges the arguments that the server will get.
func (l *Limit) Prepare(c *identity.Caller, p *Plan) {
	if b, ok := l.behaviour.(bounds); ok && !l.Shadow {
		b.fill(c, p)
	}
}

// Apply adds the limit's part to a plan.
func (l *Limit) Apply(c *identity.Caller, p *Plan) {
	p.Matched = append(p.Matched, l)
	if n := l.Number(c); n != Unlimited {
		l.behaviour.apply(l, n, c, p)
	}
}

// Show edits the listing of a tool that the limit applies to.
func (l *Limit) Show(c *identity.Caller, e *catalog.Edits) {
	if s, ok := l.behaviour.(shower); ok && !l.Shadow {
		s.show(c, e)
	}
}

// Widen edits the listing of a tool that the limit may apply to.
func (l *Limit) Widen(e *catalog.Edits) {
	if l.Lifted() {
		return
	}
	if w, ok := l.behaviour.(widener); ok {
		w.widen(e)
	}
	if l.Refusal != nil && l.Refusal.Members != nil {
		e.Refusals = append(e.Refusals, l.Refusal.Members)
	}
}

// EditsList reports whether Show or Widen can change anything.
func (l *Limit) EditsList() bool {
	var e catalog.Edits
	l.Widen(&e)
	return l.Shows() || len(e.Members)+len(e.Refusals) > 0
}

// Shows reports whether Show can change anything.
func (l *Limit) Shows() bool {
	_, ok := l.behaviour.(shower)
	return ok && !l.Shadow
}

// Reads returns the identities that the limit needs to decide.
func (l *Limit) Reads() []identity.Ref {
	refs := append(slices.Clip(l.Per), l.amount.from)
	switch b := l.behaviour.(type) {
	case require:
		refs = append(refs, b.condition.Refs()...)
	case *spend:
		refs = append(refs, b.prompts.per...)
	}
	return refs
}

// refuse returns the facts of a refusal under the number n. A limit of 0 allows
// nothing, which is a matter of permission, whatever the kind.
func (l *Limit) refuse(status int, n int64, format string, args ...any) *refusal.Facts {
	f := &refusal.Facts{Rule: l.Rule, Kind: l.Kind.Name, Status: status, Shape: l.Refusal, Shadow: l.Shadow, Message: fmt.Sprintf(format, args...)}
	if l.Kind.unit != nil {
		if f.Limit = float64(n) / l.Kind.unit.scale; n == 0 {
			f.Status, f.Message = http.StatusForbidden, fmt.Sprintf("The limit %q does not allow this call. Waiting will not help.", l.Rule)
		}
	}
	return f
}

func (p *Plan) refuse(f *refusal.Facts) { p.Refusals = append(p.Refusals, f) }

func plural(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.FormatInt(n, 10) + " " + noun
}

// DurationWords spells a duration in its largest whole unit.
func DurationWords(d time.Duration) string {
	for _, u := range []struct {
		length time.Duration
		name   string
	}{{conf.Day, "day"}, {time.Hour, "hour"}, {time.Minute, "minute"}, {time.Second, "second"}} {
		if d >= u.length && d%u.length == 0 {
			return plural(int64(d/u.length), u.name)
		}
	}
	return d.String()
}

// spanWords spells a window so that it can follow "per".
func spanWords(w store.Window) string {
	if w.Period != "" {
		return string(w.Period)
	}
	words := DurationWords(w.Span)
	if words[:2] == "1 " {
		return words[2:]
	}
	return words
}
