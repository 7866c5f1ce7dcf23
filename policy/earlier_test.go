package policy

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"mcplimit/internal/seeded"
	"mcplimit/policy/identity"
)

func TestEarlierOverridesCoverWhatOneOfThemDoes(t *testing.T) {
	clauses := rapid.Custom(func(t *rapid.T) identity.Clause {
		return identity.Clause{
			Ref:    rapid.SampledFrom([]identity.Ref{identity.Address, identity.Tool}).Draw(t, "identity"),
			Values: rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "c", "d"}), 1, 3).Draw(t, "values"),
		}
	})
	seeded.Check(t, func(t *rapid.T) {
		var earlier earlierOverrides
		var all []*selector
		for range 6 {
			next := &selector{when: rapid.SliceOfN(clauses, 0, 3).Draw(t, "when")}
			want := slices.ContainsFunc(all, func(s *selector) bool { return s.covers(next) })
			if earlier.cover(next) != want {
				t.Fatalf("want %v", want)
			}
			earlier.add(next)
			all = append(all, next)
		}
	})
}

func TestAnOverrideIsNotComparedWithThoseOfOtherCustomers(t *testing.T) {
	var earlier earlierOverrides
	for i := range 100 {
		earlier.add(&selector{when: identity.Condition{
			{Ref: identity.Tool, Values: []string{"search"}}, {Ref: identity.Address, Values: []string{fmt.Sprint(i)}},
		}})
	}
	if len(earlier.others) > 0 || len(earlier.byValue) != 100 {
		t.Errorf("they are in %d lists, and %d are in none", len(earlier.byValue), len(earlier.others))
	}
}
