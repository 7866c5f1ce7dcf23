package rule

import (
	"net/http"
	"slices"
	"time"

	"mcplimit/policy/identity"
	"mcplimit/policy/refusal"
	"mcplimit/policy/schema"
	"mcplimit/store"
)

// MaxWait is the longest that Envoy lets a filter hold a request.
const MaxWait = time.Hour

var waitOption = schema.Optional("wait", schema.Duration, "How long a call is held for its turn before it is refused.")

func (s *settings) readWait() {
	s.limit.Wait = s.fields.Get("wait").Duration()
	if s.limit.Wait > MaxWait {
		s.fields.Get("wait").Errorf("Envoy holds a request for an hour at most; write a shorter wait")
	}
}

// key returns the digest of the caller's values, and notes where the address stood in.
func (p *Plan) key(l *Limit, c *identity.Caller, refs []identity.Ref) store.Digest {
	id, missing := c.Key(refs)
	if f := (Fallback{l.Rule, c.Table().Name(missing)}); missing != identity.None && !slices.Contains(p.Fallbacks, f) {
		p.Fallbacks = append(p.Fallbacks, f)
	}
	return id
}

// Expect makes room for the limits of so many rules, of which so many count.
func (p *Plan) Expect(rules, counting int) {
	counting = min(counting, maxExpected)
	limits := make([]*Limit, rules+counting)
	p.Matched, p.Counters = limits[:0:rules], limits[rules:rules]
	p.Admission.Counters = make([]store.Counter, 0, counting)
}

// maxExpected bounds the room that is made for counters, since most of many rules are for other callers.
const maxExpected = 8

// count adds a counter to the plan, keyed by the limit's per.
func (p *Plan) count(l *Limit, c *identity.Caller, counter store.Counter) *store.Counter {
	counter.Key, counter.Shadow = store.Key{Scope: l.scope, ID: p.key(l, c, l.Per)}, l.Shadow
	counter.Cost = max(counter.Cost, 1)
	p.Counters, p.Admission.Counters = append(p.Counters, l), append(p.Admission.Counters, counter)
	return &p.Admission.Counters[len(p.Counters)-1]
}

// Explain returns the refusal of the plan's counter i, as it was read at now.
func (p *Plan) Explain(i int, now time.Time) *refusal.Facts {
	l, c := p.Counters[i], &p.Admission.Counters[i]
	f := l.refuse(http.StatusTooManyRequests, c.Capacity(), "")
	f.At, f.Used, f.Window = now, c.Used, c.Window.Length(now)
	if c.Kind != store.Slot {
		f.Wait = c.Wait
	}
	if e, ok := l.behaviour.(explainer); ok && (c.Capacity() > 0 || l.Has(HoldsCredit)) {
		f.Message = e.explain(l, c, f)
	}
	if b := l.spending(); b != nil {
		f.Argument = b.cost.argument.String()
	}
	return f
}

// Counts reports whether any limit that counts the call has one of the traits.
func (p *Plan) Counts(wanted Traits) bool {
	return slices.ContainsFunc(p.Counters, func(l *Limit) bool { return l.Has(wanted) })
}

// Complete fills in what one limit cannot know by itself, once all have been applied.
// who returns a digest that tells the caller from others.
func (p *Plan) Complete(who func() store.Digest) {
	for i, l := range p.Counters {
		c := &p.Admission.Counters[i]
		if l.Has(JudgesServer) {
			caller := who()
			c.Caller = identity.Sum(string(c.Key.ID[:]), string(caller[:]))
		}
		// The call may turn out to be a replay, which Settle gives back.
		if l.Has(HoldsCredit) && len(p.Claims) > 0 {
			c.Provisional = true
		}
	}
}

// ChargesAttempt reports whether a call that gets this refusal before it runs is still charged at some counter.
// A caller who may not make the call at all is charged nothing.
func (p *Plan) ChargesAttempt(f *refusal.Facts) bool {
	byRule := slices.ContainsFunc(p.Matched, func(l *Limit) bool { return l.Rule == f.Rule && !l.Has(GuardsAccess) })
	return byRule && p.Admission.CountsAttempts()
}
