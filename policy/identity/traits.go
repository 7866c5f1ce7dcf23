package identity

import (
	"regexp"
	"slices"
)

// Traits say how far an identity can be relied on, and shown.
type Traits struct {
	// Default is its value for a caller who has none.
	Default []string
	// Secret is set if its values must not be shown, and Several if a caller probably has more than one.
	Secret, Several bool
	// Chosen is set if the caller writes it into the call. Forged is set if it is an
	// attribute that only repeats what the caller sent.
	Chosen, Forged bool
	// Lower is set if its values, but for the default, are put in lower case.
	Lower bool
	// Session, Token and Address are set if it can be that built-in identity, or changes as often.
	Session, Token, Address bool
}

var (
	sentAttribute = regexp.MustCompile(`^(request\.(headers|useragent|referer|query|id)|source\.port|connection\.id)\b`)
	tokenClaim    = regexp.MustCompile(`^(jti|iat|exp|nbf|nonce)$`)
)

// Traits returns those of an identity, with what it takes over from its sources.
func (t *Table) Traits(ref Ref) Traits {
	if ref == None {
		return Traits{}
	}
	d := &t.defs[ref]
	traits := Traits{Default: d.fallback, Secret: d.secret, Several: t.several(ref), Chosen: d.inputs&(OnArguments|OnBody) != 0}
	traits.Lower = ref >= builtIns && !slices.ContainsFunc(d.sources, func(s source) bool { return !s.lower || s.mapping != nil }) // as a name in an endpoint is
	traits.Session = t.comesFrom(ref, Session)
	traits.Address = t.comesFrom(ref, Address)
	traits.Token = t.comesFrom(ref, Token) || t.hasSource(ref, "claim", tokenClaim)
	traits.Forged = t.hasSource(ref, "attribute", sentAttribute)
	return traits
}

// comesFrom reports whether ref can be the whole of origin. A part that a
// pattern picks, such as a key's prefix, may well outlast it.
func (t *Table) comesFrom(ref, origin Ref) bool {
	return ref == origin || ref != None && slices.ContainsFunc(t.defs[ref].sources, func(s source) bool {
		return s.pattern == nil && t.comesFrom(s.other, origin)
	})
}

func (t *Table) hasSource(ref Ref, kind string, name *regexp.Regexp) bool {
	return ref != None && slices.ContainsFunc(t.defs[ref].sources, func(s source) bool {
		return s.kind == kind && name.MatchString(s.name) || t.hasSource(s.other, kind, name)
	})
}

// ReadsMeta reports whether an identity can come from the call's _meta.
func (t *Table) ReadsMeta(ref Ref) bool { return t.hasSource(ref, "meta", anyName) }
