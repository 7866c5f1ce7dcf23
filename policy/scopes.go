package policy

import "slices"

// Scopes returns, sorted, the OAuth scopes that a client should ask for when it signs in: those of the require
// rules that do not ask for them later, by insufficient_scope. Rules in shadow count too, so that tokens
// have their scopes before the rules are enforced.
func (p *Policy) Scopes() []string { return p.collectScopes(false) }

// collectScopes returns, sorted, the scopes that the require rules name.
func (p *Policy) collectScopes(withStepUp bool) (scopes []string) {
	for _, r := range p.Rules {
		for _, l := range r.Limits() {
			if l.Refusal.AsksForScopes() && !withStepUp {
				continue
			}
			for _, clause := range l.Requirement() {
				scopes = append(scopes, p.Identities.Scopes(clause)...)
			}
		}
	}
	slices.Sort(scopes)
	return slices.Compact(scopes)
}
