package policy

import (
	"slices"

	"mcplimit/policy/rule"
)

// Override returns which of its rule's overrides a limit is, counting from 1, or else 0.
func (p *Policy) Override(l *rule.Limit) int {
	if r := p.index.byName[l.Rule]; r != nil {
		return 1 + slices.IndexFunc(r.overrides, func(o variant) bool { return o.limit == l })
	}
	return 0
}

// Limit undoes Override. It returns nil if the policy has no such limit.
func (p *Policy) Limit(name string, override int) *rule.Limit {
	if r := p.index.byName[name]; r != nil && override >= 0 && override <= len(r.overrides) {
		return r.Limits()[override]
	}
	return nil
}
