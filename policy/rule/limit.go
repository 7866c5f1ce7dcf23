package rule

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	"mcplimit/internal/catalog"
	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
	"mcplimit/policy/identity"
	"mcplimit/policy/refusal"
	"mcplimit/store"
)

// Limit is a rule, or one of its overrides, without its selector. It does not
// change once read.
type Limit struct {
	Rule string
	Kind *Kind
	// Traits are the kind's, and those that the limit's options add.
	Traits
	Per     []identity.Ref
	Window  store.Window
	Shadow  bool
	Refusal *refusal.Shape
	// Wait is how long a call may be held for its turn.
	Wait time.Duration

	scope    string
	defaults *catalog.Defaults
	amount   amount
	// hasOtherNumbers is set if options limit a call even where the limit's own number is Unlimited.
	hasOtherNumbers bool
	behaviour       behaviour // nil if lifted, for kinds without a number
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
	// Headers replace those of the request that mirror a changed argument. An empty value removes one.
	Headers mcp.Headers

	moved []movedDefault
}

// MirrorArguments sets Headers, once every limit has been applied. A server
// refuses a call whose headers and arguments disagree.
func (p *Plan) MirrorArguments(c *identity.Caller) {
	if p.Arguments == "" {
		return
	}
	for i := range p.Budgets {
		fragments := p.Budgets[i].Fragments
		if fragments == nil {
			continue
		}
		sent := rawjson.Get(c.Request.Arguments.Raw, fragments.Argument).String()
		forwarded := rawjson.Get(p.Arguments, fragments.Argument).String()
		if sent != "" && sent != forwarded {
			p.Headers = append(p.Headers, c.Headers.Remirror(sent, forwarded)...)
		}
	}
}

// Fallback notes that the address stood in for an identity.
type Fallback struct{ Rule, Identity string }

// Prepare makes the limit's changes to the arguments. It comes before any
// Apply, so that every rule judges the arguments that the server will get.
func (l *Limit) Prepare(c *identity.Caller, p *Plan) {
	if filler, ok := l.behaviour.(argumentFiller); ok && !l.Shadow {
		filler.fill(l, c, p)
	}
}

// Apply adds the limit's part to a plan.
func (l *Limit) Apply(c *identity.Caller, p *Plan) {
	p.Matched = append(p.Matched, l)
	if n := l.Number(c); n != Unlimited || l.hasOtherNumbers {
		l.behaviour.apply(l, n, c, p)
	}
}

// Show edits the listing of a tool that the limit applies to.
func (l *Limit) Show(c *identity.Caller, e *catalog.Edits) {
	if s, ok := l.behaviour.(listEditor); ok && !l.Shadow {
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
	_, ok := l.behaviour.(listEditor)
	return ok && !l.Shadow
}

// Reads returns the identities that the limit needs to decide.
func (l *Limit) Reads() []identity.Ref {
	refs := append(slices.Clip(l.Per), l.amount.from)
	if r, ok := l.behaviour.(identityReader); ok {
		refs = append(refs, r.reads()...)
	}
	return refs
}

// SizeOf returns the bytes of a request that the limit is on, if it is on any.
func (l *Limit) SizeOf(c *identity.Caller) (size int64, ok bool) {
	if s, ok := l.behaviour.(sizer); ok {
		return s.size(c), true
	}
	return 0, false
}

// Spends reports whether the limit is an allowance that is enforced, which a report describes.
func (l *Limit) Spends() bool { return l.Has(Allowance) && !l.Shadow }

// Lifted reports whether the limit refuses and changes nothing, whoever calls.
func (l *Limit) Lifted() bool {
	return l.Shadow || l.amount.value == Unlimited && l.amount.from == identity.None && !l.hasOtherNumbers
}

// refuse returns the facts of a refusal under the number n. A limit of 0 allows
// nothing, which is a matter of permission, whatever the kind.
func (l *Limit) refuse(status int, n int64, format string, args ...any) *refusal.Facts {
	f := &refusal.Facts{Rule: l.Rule, Kind: l.Kind.Name, Status: status, Shape: l.Refusal, Shadow: l.Shadow, Message: fmt.Sprintf(format, args...)}
	if l.Kind.unit != nil {
		f.Limit = float64(n) / l.Kind.unit.scale
		if n == 0 {
			f.Status, f.Message = http.StatusForbidden, fmt.Sprintf("The limit %q does not allow this call. Waiting will not help.", l.Rule)
		}
	}
	return f
}

func (p *Plan) refuse(f *refusal.Facts) { p.Refusals = append(p.Refusals, f) }
