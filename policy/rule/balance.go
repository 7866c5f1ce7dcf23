package rule

import (
	"fmt"
	"net/http"
	"slices"

	"mcplimit/policy/identity"
	"mcplimit/policy/refusal"
	"mcplimit/policy/schema"
	"mcplimit/store"
)

func balanceKind() *Kind {
	return &Kind{
		Name: "balance", Traits: Counts | Plain | Allowance | HoldsCredit | Alerts, unit: calls,
		value: schema.Like(schema.Count, "0", "100"), options: slices.Clip(spendOptions), read: readBalance,
		doc:   "Credit that starts at this number and never resets. mcplimit grant adds to it.",
		Topic: "Credit", About: "Credit does not reset or expire. It grows only when more is granted to you.",
	}
}

type balance struct{ *spend }

func readBalance(s *settings) behaviour {
	if s.Unnamed {
		const format = "a balance is kept under the policy's name, which must not change with its file; " +
			"add name: %s at the top level"
		s.value.Errorf(format, s.Policy)
	}
	s.limit.Window = store.Window{Period: store.Lifetime}
	b := balance{readSpend(s, Unlimited)}
	if !b.prompts.Defined {
		b.noun = "credit"
	}
	return b
}

func (b balance) apply(l *Limit, n int64, c *identity.Caller, p *Plan) {
	// An address must not stand in here: it would bring a fresh opening balance, or spend a stranger's.
	for _, ref := range l.Per {
		if len(c.Values(ref)) == 0 {
			p.refuse(b.unknownCaller(l, n, c.Table().Name(ref)))
			return
		}
	}
	b.charge(l, c, p, store.Counter{Window: l.Window, Limit: n})
}

func (balance) unknownCaller(l *Limit, n int64, lacking string) *refusal.Facts {
	const format = "This call is paid from the balance %q, which is kept for each %s, and you have none. " +
		"Sign in with an account that has credit."
	f := l.refuse(http.StatusPaymentRequired, 1, format, l.Rule, lacking) // An opening amount of 0 forbids nothing.
	f.Limit = float64(n)
	return f
}

func (b balance) explain(l *Limit, c *store.Counter, f *refusal.Facts) string {
	f.Status, f.Wait = http.StatusPaymentRequired, 0
	if c.Overflow {
		f.Status = http.StatusServiceUnavailable
		return fmt.Sprintf("The call was not made: the balance %q has no room for another account.", l.Rule)
	}
	left := b.amount(max(c.Left(), 0)) + " left"
	if c.Left() < 0 {
		left = "overdrawn by " + b.amount(-c.Left())
	}
	const format = "The balance %q is too low (%s; this call needs %s). Add credit to go on. Waiting will not help."
	return fmt.Sprintf(format, l.Rule, left, costWords(c.Cost))
}

func (b balance) describe(l *Limit, n int64, to Audience) Description {
	d := Description{Limit: "Your credit"}
	if n > 0 {
		d.Limit += ", which starts at " + b.readable(n)
	}
	b.describeSpending(&d, "Your credit is used up", l, store.Counter{Limit: n}, to)
	if len(l.Per) > 0 {
		d.refuses("You have no account", b.unknownCaller(l, n, to.Name(l.Per[0])))
	}
	return d
}
