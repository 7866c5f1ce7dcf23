package identity

import (
	"slices"

	"mcplimit/policy/conf"
)

// This file holds the clause that compares two identities, as in {app: {in: apps}}.

// readAmong reads the clause for ref, given its {in: …}.
func (t *Table) readAmong(ref Ref, n conf.Node) Clause {
	at := n.Fields("in").Need(n, "in", "apps")
	other := t.Lookup(at)
	if other == ref && ref != None {
		at.Errorf("an identity's values are always among its own; name another identity")
	}
	return Clause{Ref: ref, Among: &other}
}

// holdsAmong reports whether the caller has values for the clause's identity, and all are among those of the other.
func (clause Clause) holdsAmong(c *Caller) bool {
	values, allowed := c.Values(clause.Ref), c.Values(*clause.Among)
	// Sorting keeps the work near linear when both lists are long.
	allowed = slices.Sorted(slices.Values(allowed))
	return len(values) > 0 && !slices.ContainsFunc(values, func(value string) bool {
		_, found := slices.BinarySearch(allowed, value)
		return !found
	})
}
