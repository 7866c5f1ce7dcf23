package policy

import (
	"errors"
	"fmt"
	"slices"

	"mcplimit/policy/identity"
	"mcplimit/policy/rule"
)

// checkStranded fails if going from some policies to others would leave granted credit where no
// call can reach it. hasGrants reports whether any has been granted in a counter's scope.
func checkStranded(before, after []*Policy, hasGrants func(scope string) (bool, error)) (err error) {
	for _, old := range before {
		for _, r := range old.Rules {
			if r.limit.Has(rule.HoldsCredit) {
				err = errors.Join(err, old.checkCredit(r.limit, after, hasGrants))
			}
		}
	}
	return err
}

func (p *Policy) checkCredit(l *rule.Limit, after []*Policy, hasGrants func(scope string) (bool, error)) error {
	change := "the policy is renamed or gone"
	if i := slices.IndexFunc(after, func(next *Policy) bool { return next.Name == p.Name }); i >= 0 {
		change = p.movesCredit(l, after[i])
	}
	if change == "" {
		return nil
	}
	granted, err := hasGrants(l.Scope())
	if err != nil {
		return fmt.Errorf("%s, and the store cannot say whether the balance %q of the policy %q holds credit: %w",
			change, l.Rule, p.Name, err)
	}
	if granted {
		const advice = "undo that, or write balance: unlimited to stop charging, or restart to give the credit up"
		return fmt.Errorf("credit that was granted to the balance %q of the policy %q would be stranded, because %s; %s",
			l.Rule, p.Name, change, advice)
	}
	return nil
}

// movesCredit says why the next version of the policy would not find a limit's counters, or is "".
func (p *Policy) movesCredit(l *rule.Limit, next *Policy) string {
	// An identity is the same if it keeps its name or its definition.
	same := func(old, ref identity.Ref) bool {
		if old == identity.None || ref == identity.None {
			return old == ref
		}
		return p.Identities.Name(old) == next.Identities.Name(ref) || p.Identities.Mark(old) == next.Identities.Mark(ref)
	}
	switch successor := next.Limit(l.Rule, 0); {
	case successor == nil || successor.Scope() != l.Scope():
		return "the rule is renamed, gone or of another kind"
	case !slices.EqualFunc(l.Per, successor.Per, same):
		return "its per has changed"
	case !same(p.shard, next.shard):
		return "the policy's shard has changed"
	}
	return ""
}
