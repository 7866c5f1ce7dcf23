package rule

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"unicode"

	"mcplimit/internal/catalog"
	"mcplimit/policy/identity"
)

// RequireKind is the name of the kind that asks for a permission.
const RequireKind = "require"

func requireKind() *Kind {
	return &Kind{Name: RequireKind, Plain: true, options: []string{"challenge"}, read: func(s *settings) behaviour {
		n := s.fields.Get("challenge")
		challenge := strings.TrimSpace(cmp.Or(n.Text(), "Bearer"))
		if strings.ContainsFunc(challenge, unicode.IsControl) {
			n.Errorf("a challenge is one header value; write it on one line")
		}
		return require{s.Identities.Condition(s.value), challenge}
	}}
}

type require struct {
	condition identity.Condition
	challenge string
}

func (b require) apply(l *Limit, n int64, c *identity.Caller, p *Plan) {
	if b.condition.Holds(c, 0) == identity.Yes {
		return
	}
	f := l.refuse(http.StatusUnauthorized, n, "Sign in to make this call.")
	if f.Challenge = b.challenge; !c.Anonymous() {
		// The accepted values may be keys or other people's names, so only the identities are named.
		var lacking []string
		for _, term := range b.condition {
			if !term.Holds(c) {
				lacking = append(lacking, c.Table().Name(term.Ref))
			}
		}
		f = l.refuse(http.StatusForbidden, n, "The rule %q does not allow this call with your %s. Trying again will not help.", l.Rule, strings.Join(lacking, " and "))
	}
	// Whoever may not call a tool is told that, and nothing about its other limits.
	p.Refusals = slices.Insert(p.Refusals, 0, f)
}

func (b require) show(c *identity.Caller, e *catalog.Edits) {
	e.Hidden = e.Hidden || b.condition.Holds(c, identity.OnArguments) == identity.No
}
