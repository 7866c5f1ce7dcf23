package policy

import (
	"slices"

	"mcplimit/policy/identity"
)

// earlierOverrides holds the selectors of a rule's overrides that have been read so far. A rule may have
// one for each customer, so they are kept by the values that they name. The zero value is empty.
type earlierOverrides struct {
	// byValue has a selector under each value of one of its clauses. others has those with no clause that lists values.
	byValue map[namedValue][]*selector
	others  []*selector
}

type namedValue struct {
	ref   identity.Ref
	value string
}

func (e *earlierOverrides) add(s *selector) {
	if e.byValue == nil {
		e.byValue = map[namedValue][]*selector{}
	}
	// Of its clauses, take the one whose first value is rarest so far, as a customer's name is beside their plan.
	var rarest *identity.Clause
	sharing := func(c *identity.Clause) int { return len(e.byValue[namedValue{c.Ref, c.Values[0]}]) }
	for i := range s.when {
		if c := &s.when[i]; c.IsList() && (rarest == nil || sharing(c) < sharing(rarest)) {
			rarest = c
		}
	}
	if rarest == nil {
		e.others = append(e.others, s)
		return
	}
	for _, value := range rarest.Values {
		key := namedValue{rarest.Ref, value}
		e.byValue[key] = append(e.byValue[key], s)
	}
}

// cover reports whether one of the overrides surely picks all that piece does.
func (e *earlierOverrides) cover(piece *selector) bool {
	covers := func(s *selector) bool { return s.covers(piece) }
	// A selector that lists values covers the piece only if it lists all those of one of the piece's clauses.
	return slices.ContainsFunc(e.others, covers) || slices.ContainsFunc(piece.when, func(c identity.Clause) bool {
		return len(c.Values) > 0 && slices.ContainsFunc(e.byValue[namedValue{c.Ref, c.Values[0]}], covers)
	})
}
