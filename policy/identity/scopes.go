package identity

import (
	"regexp"
	"slices"
)

var (
	scopeClaim = regexp.MustCompile(`^(scope|scopes|scp)$`)
	// scopeToken is the syntax of one scope in RFC 6749, section 3.3.
	scopeToken = regexp.MustCompile(`^[!#-\[\]-~]+$`)
)

// Scopes returns the OAuth scopes of which a clause asks for one. There are none
// unless its identity is the token's scopes, as they are written there.
func (t *Table) Scopes(clause Clause) []string {
	if clause.Ref == None || t.defs[clause.Ref].secret || !t.holdsScopes(clause.Ref) {
		return nil
	}
	isNoScope := func(value string) bool { return !scopeToken.MatchString(value) }
	return slices.DeleteFunc(slices.Clone(clause.Values), isNoScope)
}

func (t *Table) holdsScopes(ref Ref) bool {
	return ref != None && slices.ContainsFunc(t.defs[ref].sources, func(s source) bool {
		switch {
		case s.pattern != nil || s.mapping != nil:
			return false
		case s.kind == "claim":
			return scopeClaim.MatchString(s.name)
		case s.kind == "metadata":
			return len(s.path) > 0 && scopeClaim.MatchString(s.path[len(s.path)-1])
		}
		return t.holdsScopes(s.other)
	})
}
