package metrics

import "mcplimit/policy"

// kind says which counts a rule is expected to have.
type kind struct{ shadow, waits, timeout, result, concurrency bool }

// kindsOf returns the kinds of the rules of p, which may be nil, by name.
func kindsOf(p *policy.Policy) map[string]kind {
	if p == nil {
		return nil
	}
	kinds := make(map[string]kind, len(p.Rules))
	for _, r := range p.Rules {
		for _, l := range r.Limits() {
			k, name := kinds[l.Rule], l.Kind.Name
			kinds[l.Rule] = kind{k.shadow || l.Shadow, k.waits || l.Wait > 0, name == "timeout", name == "result", name == "concurrency"}
		}
	}
	return kinds
}
