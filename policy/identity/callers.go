package identity

// OfCallers returns the identities by which an operator can name a caller: those that the policy defines, in their
// order, then the built-in ones that it uses, and last the address. The tool and the method are part of a call.
func (t *Table) OfCallers() []Ref {
	var refs []Ref
	for ref := builtIns; int(ref) < len(t.defs); ref++ {
		refs = append(refs, ref)
	}
	for ref := Address + 1; ref < builtIns; ref++ {
		if t.shows(ref) && ref != Tool && ref != Method {
			refs = append(refs, ref)
		}
	}
	return append(refs, Address)
}
