package rule

import (
	"slices"

	"mcplimit/policy/conf"
	"mcplimit/policy/identity"
	"mcplimit/policy/refusal"
	"mcplimit/store"
)

// This file has what a plan needs in order to say what enforcing would have done.

// Take moves the counters that pick chooses to a plan of their own, which is not metered.
func (p *Plan) Take(pick func(*Limit, *store.Counter) bool) *Plan {
	taken := &Plan{Admission: store.Admission{Shard: p.Admission.Shard, Standby: p.Admission.Standby}}
	limits, counters := p.Counters, p.Admission.Counters
	p.Counters, p.Admission.Counters = nil, nil
	for i, l := range limits {
		to := p
		if pick(l, &counters[i]) {
			to = taken
		}
		to.Counters = append(to.Counters, l)
		to.Admission.Counters = append(to.Admission.Counters, counters[i])
	}
	return taken
}

// countClaim stands in for a claim in shadow, since a real one would delay the call by a disk write. Three counters
// of one find whether the key has been used, whether with these arguments, and whether that call is still running.
func (b idempotency) countClaim(l *Limit, c *identity.Caller, p *Plan, key, arguments store.Digest) {
	window := store.Window{Span: b.keep}
	if b.keep == store.Forever {
		window.Span = 30 * conf.Day
	}
	once := store.Counter{Kind: store.Spend, Window: window, Limit: 1, Refund: true}
	p.count(l, c, once).Key.ID = identity.Sum("key", string(key[:]))
	p.count(l, c, once).Key.ID = identity.Sum("call", string(key[:]), string(arguments[:]))
	p.count(l, c, store.Counter{Kind: store.Slot, Limit: 1}).Key.ID = identity.Sum("running", string(key[:]))
}

// ShadowClaim reads the counters that stand in for a limit's claim, once the store has been asked. It returns
// the refusal that the claim would have given, or whether the call would have got its stored answer.
// It returns neither for a fresh key, or for a limit that makes no claims.
func (p *Plan) ShadowClaim(l *Limit) (f *refusal.Facts, replays bool) {
	if !l.Has(KeepsAnswer) {
		return nil, false
	}
	counters := p.Admission.Counters[slices.Index(p.Counters, l):]
	used, sameCall, running := counters[0].Refused, counters[1].Refused, counters[2].Refused
	claim := store.Claim{State: store.Running}
	switch {
	case !used && !sameCall && !running:
		return nil, false
	case !sameCall:
		claim.State = store.Conflict
	case !running:
		return nil, true
	}
	claimed := Plan{Claims: []*Limit{l}, Admission: store.Admission{Claims: []store.Claim{claim}}}
	return claimed.ExplainClaim(0), false
}
