package rule

import (
	"net/http"
	"slices"

	"mcplimit/policy/identity"
	"mcplimit/policy/refusal"
)

// stepUp is a require rule's condition, divided for MCP's step-up authorization:
// a client that is refused for want of a scope gets a new token and calls again.
type stepUp struct {
	scopes []scopeClause
	// others are the clauses that a new token would not change.
	others identity.Condition
	env    *Env
}

type scopeClause struct {
	identity.Clause
	// accepted are the scopes of which the caller needs one. A client is told the first.
	accepted []string
}

// readStepUp returns nil if the condition names no scope.
func readStepUp(s *settings, condition identity.Condition) *stepUp {
	up := &stepUp{env: s.Env}
	for _, clause := range condition {
		if accepted := s.Identities.Scopes(clause); len(accepted) > 0 {
			up.scopes = append(up.scopes, scopeClause{clause, accepted})
		} else {
			up.others = append(up.others, clause)
		}
	}
	if up.scopes != nil {
		return up
	}
	// An override may well replace the scope by another condition, and keep the rule's refusal.
	if len(condition) > 0 && !s.inherited.Present() {
		s.fields.Get("refusal").Errorf("insufficient_scope names the scopes that a rule needs, and this one needs none; " +
			"require a value of an identity that reads the claim scope or scp")
	}
	return nil
}

// needed returns the scopes that are enough for the rule.
func (up *stepUp) needed() (scopes []string) {
	for _, clause := range up.scopes {
		scopes = append(scopes, clause.accepted[0])
	}
	return scopes
}

// scopesFor returns the scopes that the caller's next token should have.
func (up *stepUp) scopesFor(c *identity.Caller) []string {
	scopes := up.needed()
	if c.Request.Modern(c.Headers) {
		return scopes
	}
	// Before revision 2026-07-28 a client asks for these scopes alone, and would lose those that it has.
	for _, clause := range up.scopes {
		for _, held := range c.Values(clause.Ref) {
			if slices.Contains(up.env.Scopes, held) && !slices.Contains(scopes, held) {
				scopes = append(scopes, held)
			}
		}
	}
	return scopes
}

func (b require) lacksScopes(l *Limit, n int64, scopes []string) *refusal.Facts {
	const format = "The rule %q needs a scope that your token lacks. Authorize again, then repeat the call."
	f := l.refuse(http.StatusForbidden, n, format, l.Rule)
	f.Challenge, f.Scopes = b.challenge, scopes
	return f
}

// askForScopes adds a refusal for want of scopes. One challenge names the scopes of
// all rules, so that one new token is enough. It comes after any refusal of access
// that a new token would not lift, and before those of other limits.
func (p *Plan) askForScopes(f *refusal.Facts) {
	place := 0
	for _, other := range p.Refusals {
		if other.Kind != f.Kind {
			break
		}
		place++
		if other.Scopes == nil || other.Shadow || f.Shadow {
			continue
		}
		for _, scope := range f.Scopes {
			if !slices.Contains(other.Scopes, scope) {
				other.Scopes = append(other.Scopes, scope)
			}
		}
	}
	p.Refusals = slices.Insert(p.Refusals, place, f)
}
