package identity

// RefersTo reports whether anything in the policy names the identity.
func (t *Table) RefersTo(ref Ref) bool { return t.defs[ref].named }
