package policy

import (
	"slices"

	"mcplimit/policy/identity"
)

// Name returns a digest that tells this caller from others. It is of the verified
// subject, or else of what the policy counts per, since whoever can change that
// has a fresh allowance anyway. Unlike Who, it stays the same through a change of
// plan, scopes or any header that no rule counts by. If nothing names the caller,
// it is of their address.
func (q *Request) Name() (name identity.Digest, named bool) {
	if subject := q.Proxy.Claim("sub"); len(subject) > 0 {
		return identity.Sum(slices.Concat([]string{"sub"}, q.Proxy.Claim("iss"), subject)...), true
	}
	var room [4]identity.Ref
	refs := room[:0]
	for _, r := range q.Policy.Rules {
		for _, ref := range r.limit.Per {
			lasting := ref != identity.Address && ref != identity.Session && q.Table().Inputs(ref) == identity.OnCaller
			if lasting && !slices.Contains(refs, ref) && len(q.Values(ref)) > 0 {
				refs = append(refs, ref)
			}
		}
	}
	if named = len(refs) > 0; !named {
		refs = append(refs, identity.None) // for which the address stands in
	}
	slices.Sort(refs) // the order of the rules may change
	name, _ = q.Key(refs)
	_ = q.TakeFault() // Plan finds it where it matters
	return name, named
}
