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
	challenge := strings.TrimSpace(cmp.Or(n.Text(), "Bearer"))
	if strings.ContainsFunc(challenge, unicode.IsControl) {
		n.Errorf("a challenge is one header value; write it on one line")
	}
	return require{s.Identities.Condition(s.value), challenge}
}

type require struct {
	condition identity.Condition
	challenge string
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
	f := b.signIn(l, n)
	if !c.Anonymous() {
		var lacking []string
		for _, clause := range b.condition {
			if !clause.Holds(c) {
				lacking = append(lacking, c.Table().Name(clause.Ref))
			}
		}
		f = l.forbidden(n, lacking)
	}
	// Whoever may not call a tool is told that, and nothing about its other limits.
	p.Refusals = slices.Insert(p.Refusals, 0, f)
}

func (b require) reads() []identity.Ref { return b.condition.Refs() }

func (b require) show(c *identity.Caller, e *catalog.Edits) {
	e.Hidden = e.Hidden || b.condition.Holds(c, identity.OnArguments) == identity.No
}

func (b require) signIn(l *Limit, n int64) *refusal.Facts {
	f := l.refuse(http.StatusUnauthorized, n, "Sign in to make this call.")
	f.Challenge = b.challenge
	return f
}

// forbidden names only the identities, since the accepted values may be keys or other people's names.
func (l *Limit) forbidden(n int64, lacking []string) *refusal.Facts {
	return l.refuse(http.StatusForbidden, n, "The rule %q does not allow this call with your %s. Trying again will not help.", l.Rule, strings.Join(lacking, " and "))
}

func (b require) describe(l *Limit, n int64, to Audience) (d Description) {
	if words := to.Condition(b.condition); words != "" {
		d.Limit = "Needs " + words
		d.refuses("You are not signed in", b.signIn(l, n))
		d.refuses("You do not have access", l.forbidden(n, []string{to.Name(b.condition[0].Ref)}))
	}
	return d
}
