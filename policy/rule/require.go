package rule

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"unicode"

	"mcplimit/internal/catalog"
	"mcplimit/policy/identity"
	"mcplimit/policy/refusal"
	"mcplimit/policy/schema"
)

func requireKind() *Kind {
	return &Kind{
		Name: "require", Traits: Plain | GuardsAccess, value: schema.Condition, read: readRequire,
		options: schema.Fields{schema.Optional("challenge", schema.Text, "The WWW-Authenticate header of the 401 that an anonymous caller gets.")},
		doc:     "A condition like when. Whoever fails it can neither call these tools nor see them listed.",
		Topic:   "Access", About: "Once you are signed in, the tool list shows only the tools that you may call.",
	}
}

func readRequire(s *settings) behaviour {
	n := s.fields.Get("challenge")
	b := require{
		condition: s.Identities.Condition(s.value),
		challenge: strings.TrimSpace(cmp.Or(n.Text(), "Bearer")),
	}
	if strings.ContainsFunc(b.challenge, unicode.IsControl) {
		n.Errorf("a challenge is one header value; write it on one line")
	}
	if s.limit.Refusal.AsksForScopes() {
		b.stepUp = readStepUp(s, b.condition)
	}
	return b
}

type require struct {
	condition identity.Condition
	challenge string
	// stepUp is nil unless the rule's refusal is insufficient_scope.
	stepUp *stepUp
}

// Requirement returns the condition of a require limit, and nil for any other.
func (l *Limit) Requirement() identity.Condition {
	b, _ := l.behaviour.(require)
	return b.condition
}

func (b require) apply(l *Limit, n int64, c *identity.Caller, p *Plan) {
	if b.condition.Holds(c, 0) == identity.Yes {
		return
	}
	var f *refusal.Facts
	switch {
	case c.Anonymous():
		f = b.signIn(l, n)
	case b.stepUp != nil && b.stepUp.others.Holds(c, 0) == identity.Yes:
		p.askForScopes(b.lacksScopes(l, n, b.stepUp.scopesFor(c)))
		return
	default:
		f = l.forbidden(n, b.lacking(c))
	}
	// Whoever may not call a tool is told that, and nothing about its other limits.
	p.Refusals = slices.Insert(p.Refusals, 0, f)
}

// lacking returns the names of the identities in which the caller fails the condition.
func (b require) lacking(c *identity.Caller) (names []string) {
	for _, clause := range b.condition {
		if !clause.Holds(c) {
			names = append(names, c.Table().Name(clause.Ref))
		}
	}
	return names
}

func (b require) reads() []identity.Ref { return b.condition.Refs() }

func (b require) show(c *identity.Caller, e *catalog.Edits) {
	condition := b.condition
	if b.stepUp != nil {
		// A client asks for a scope only when a call is refused, so it has to see the tool.
		condition = b.stepUp.others
	}
	e.Hidden = e.Hidden || condition.Holds(c, identity.OnArguments) == identity.No
}

func (b require) signIn(l *Limit, n int64) *refusal.Facts {
	f := l.refuse(http.StatusUnauthorized, n, "Sign in to make this call.")
	f.Challenge = b.challenge
	if b.stepUp != nil {
		f.Scopes = b.stepUp.needed()
	}
	return f
}

// forbidden names only the identities, since the accepted values may be keys or other people's names.
func (l *Limit) forbidden(n int64, lacking []string) *refusal.Facts {
	return l.refuse(http.StatusForbidden, n, "The rule %q does not allow this call with your %s. Trying again will not help.", l.Rule, strings.Join(lacking, " and "))
}

func (b require) describe(l *Limit, n int64, to Audience) (d Description) {
	words := to.Condition(b.condition)
	if words == "" {
		return d
	}
	d.Limit = "Needs " + words
	d.refuses("You are not signed in", b.signIn(l, n))
	others := b.condition
	if b.stepUp != nil {
		others = b.stepUp.others
		d.note("If you lack only a scope, the tools are still listed, " +
			"and a call tells your client which scope to ask for.")
		d.refuses("Your token lacks a scope", b.lacksScopes(l, n, b.stepUp.needed()))
	}
	if len(others) > 0 {
		d.refuses("You do not have access", l.forbidden(n, []string{to.Name(others[0].Ref)}))
	}
	return d
}
