package usage

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"mcplimit/engine/blocks"
	"mcplimit/engine/simulate"
	"mcplimit/policy"
	"mcplimit/policy/identity"
)

// maxTargetValues is the most values that one block can ask of a caller.
const maxTargetValues = 16

// Target names the callers whom a block stops: those who have all these values.
type Target struct {
	// Policy says whose identities are meant. By default they are those of every policy that has them.
	// The block holds under every policy either way.
	Policy string `json:"policy,omitempty"`
	// The value of a secret identity may be its digest, as logs and reports show it.
	Identities simulate.Values `json:"identities,omitempty"`
	Claims     simulate.Values `json:"claims,omitempty"`
	Headers    simulate.Values `json:"headers,omitempty"`
	// Tool narrows the block to the calls of one tool.
	Tool string `json:"tool,omitempty"`
}

func (t *Target) isEmpty() bool { return len(t.Identities)+len(t.Claims)+len(t.Headers) == 0 }

// callers returns each form that the policies give to the target's values. One may put them in lower case, for example.
func (t *Target) callers(set *policy.Set) (callers [][]blocks.Value, err error) {
	if t.isEmpty() {
		return nil, errors.New("no caller is named; give an identity, such as user=ann")
	}
	all := slices.Concat(set.Loaded(), set.Inline())
	policies := all
	if t.Policy != "" || len(all) == 0 {
		policies, err = set.Named(t.Policy)
	}
	for _, p := range policies {
		caller, failed := t.under(p, all)
		err = cmp.Or(err, failed)
		same := func(other []blocks.Value) bool { return slices.Equal(other, caller) }
		if failed == nil && !slices.ContainsFunc(callers, same) {
			callers = append(callers, caller)
		}
	}
	if callers == nil {
		return nil, err
	}
	return callers, nil
}

// under returns the target's values under one of all the policies, in order.
func (t *Target) under(p *policy.Policy, all []*policy.Policy) (caller []blocks.Value, err error) {
	values, err := t.readSources(p)
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(t.Identities)) {
		typed := t.Identities[name]
		if isSecret(name, p) && len(typed) == 1 && identity.IsDigest(typed[0]) {
			caller = append(caller, blocks.Value{Name: name, Value: typed[0]})
			continue
		}
		values[name], err = describe(p, name, typed)
		if err != nil {
			return nil, err
		}
	}
	if t.Tool != "" {
		values["tool"] = []string{t.Tool}
	}
	for name := range values {
		for _, value := range values[name] {
			// A value that only looks like a digest is stored as its own digest, so that it is not taken for one.
			secret := isSecret(name, all...) || identity.IsDigest(value)
			caller = append(caller, blocks.Value{Name: name, Value: identity.Record(value, secret)})
		}
	}
	if len(caller) > maxTargetValues {
		return nil, fmt.Errorf("a block takes at most %d values, which a caller must all have; "+
			"block each caller alone", maxTargetValues)
	}
	slices.SortFunc(caller, func(a, b blocks.Value) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Value, b.Value))
	})
	return slices.Compact(caller), nil
}

func isSecret(name string, policies ...*policy.Policy) bool {
	return slices.ContainsFunc(policies, func(p *policy.Policy) bool {
		return p.Identities.Traits(p.Identities.Find(name)).Secret
	})
}

// describe returns typed values as a request would have them.
func describe(p *policy.Policy, name string, typed []string) ([]string, error) {
	a, err := p.Identities.Describe(name, typed)
	switch {
	case err != nil:
		return nil, err
	case len(a.Values) == 0:
		return nil, fmt.Errorf("%s has no value; give one", name)
	case len(typed) > 1 && !p.Identities.Traits(a.Ref).Several:
		return nil, fmt.Errorf("%s is given more than once, and a block stops only a caller who has every value; "+
			"block each caller alone", name)
	case a.Ref == identity.Token:
		a.Values[0] = strings.TrimPrefix(a.Values[0], "Bearer ")
	}
	return a.Values, nil
}

// readSources returns the identities that the target's claims and headers give a value to.
func (t *Target) readSources(p *policy.Policy) (simulate.Values, error) {
	values := simulate.Values{}
	if len(t.Claims)+len(t.Headers) == 0 {
		return values, nil
	}
	described, err := place(p, simulate.Call{Claims: t.Claims, Headers: t.Headers})
	if err != nil {
		return nil, err
	}
	nobody, err := place(p, simulate.Call{})
	if err != nil {
		return nil, err
	}
	for ref := range identity.Ref(p.Identities.Len()) {
		if described.Told(ref) && !nobody.Told(ref) {
			values[p.Identities.Name(ref)] = described.Values(ref)
		}
	}
	if len(values) == 0 {
		return nil, errors.New("no identity gets a value from these claims or headers; name the caller as in user=ann")
	}
	return values, nil
}
