package identity

import "slices"

// Naming returns the policy's identities in which the caller has a value of their own: those that come
// with every request, and those from a call's _meta, where hosted clients name their user.
func (c *Caller) Naming() (lasting, inMeta []Ref) {
	isMeta := func(s source) bool { return s.kind == "meta" }
	for ref := builtIns; int(ref) < len(c.table.defs); ref++ {
		switch k := c.resolve(ref); {
		case k.own:
			lasting = append(lasting, ref)
		case len(k.values) > 0 && !k.defaulted && slices.ContainsFunc(c.table.defs[ref].sources, isMeta):
			inMeta = append(inMeta, ref)
		}
	}
	return lasting, inMeta
}
