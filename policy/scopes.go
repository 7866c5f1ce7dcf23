package policy

import "slices"

// Scopes returns, sorted, the OAuth scopes that the policy's require rules name.
// Rules in shadow count too, so that tokens have their scopes before the rules are enforced.
func (p *Policy) Scopes() []string { return p.scopes }

func (p *Policy) collectScopes() {
	for _, r := range p.Rules {
		for _, l := range r.Limits() {
			for _, clause := range l.Requirement() {
				p.scopes = append(p.scopes, p.Identities.Scopes(clause)...)
			}
		}
	}
	slices.Sort(p.scopes)
	p.scopes = slices.Compact(p.scopes)
}
