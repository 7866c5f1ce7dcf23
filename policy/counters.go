package policy

import (
	"mcplimit/policy/identity"
	"mcplimit/policy/rule"
	"mcplimit/store"
)

// Counter is a caller's counter under one rule.
type Counter struct {
	store.Counter
	// Limit is the rule's or that of the override which the request meets, and may be lifted.
	Limit *rule.Limit
	// Applies is set if the caller meets the rule's when.
	Applies bool
	// Choosers are the identities that the rule's number depends on.
	Choosers []identity.Ref
}

// Counters returns the caller's counter under every rule that counts,
// whatever the request calls, with the keys and the shard
// that Plan gives them.
func (q *Request) Counters() (counters []Counter, shard store.Digest) {
	_ = q.Plan(&rule.Plan{}) // fills in the arguments' defaults; a fault changes no key
	for _, r := range q.Policy.Rules {
		if !r.limit.Has(rule.Counts) || !r.limit.Kind.Numeric() {
			continue
		}
		c := Counter{Limit: r.limit, Applies: r.selector.when.Holds(q.Caller, 0) == identity.Yes}
		for i := range r.overrides {
			o := &r.overrides[i]
			c.Choosers = append(c.Choosers, o.selector.reads()...)
			if o.selector.match(q.Caller, q.paths[0], 0) == identity.Yes {
				c.Limit = o.limit
				break
			}
		}
		for _, ref := range []identity.Ref{c.Limit.From(), c.Limit.Starts()} {
			if ref != identity.None {
				c.Choosers = append(c.Choosers, ref)
			}
		}
		// A limit that is lifted has no counter, but the caller may have spent under another of the rule's.
		var plan rule.Plan
		for _, l := range append([]*rule.Limit{c.Limit}, r.Limits()...) {
			l.Apply(q.Caller, &plan)
			if len(plan.Counters) > 0 {
				plan.Complete(q.distinctCaller)
				c.Counter = plan.Admission.Counters[0]
				counters = append(counters, c)
				break
			}
		}
	}
	if q.Policy.shard != identity.None {
		shard, _ = q.Key([]identity.Ref{q.Policy.shard})
	}
	return counters, shard
}
