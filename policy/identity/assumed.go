package identity

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"mcplimit/policy/conf"
)

// Assumed gives an identity its values by name, in place of its sources, for a
// caller who is described or was captured. Without values the default applies.
type Assumed struct {
	Ref    Ref
	Values []string
}

// Assume takes the values as given. It comes before any identity is read.
func (c *Caller) Assume(all []Assumed) {
	for _, a := range all {
		d := &c.table.defs[a.Ref]
		k := known{values: a.Values, done: true, assumed: true}
		if len(a.Values) == 0 {
			k.values, k.defaulted = d.fallback, d.fallback != nil
		} else {
			k.own = d.own
		}
		c.known[a.Ref] = k
	}
}

// Describe reads values that an operator has typed for an identity, and brings
// them to the form that they would have in a request: split, in lower case, mapped, or
// as an address's network. They are what a pattern has picked, not its input.
func (t *Table) Describe(name string, values []string) (Assumed, error) {
	a := Assumed{Ref: t.find(name)}
	if a.Ref == None {
		return a, fmt.Errorf("the policy has no identity %q; %s", name, conf.Suggest(name, t.names()))
	}
	d := &t.defs[a.Ref]
	// A name in an endpoint has no sources, and is in lower case.
	like := source{lower: a.Ref >= builtIns}
	for _, s := range d.sources {
		like.lower = like.lower && s.lower
		if like.mapping == nil {
			like.mapping = s.mapping
		}
		if like.split == "" {
			like.split = s.split
		}
	}
	for _, value := range values {
		a.Values = append(a.Values, d.describe(&like, value)...)
	}
	switch {
	case d.secret && slices.ContainsFunc(a.Values, veiled.MatchString):
		return a, fmt.Errorf("%s is a secret, and a digest from a log cannot stand for it; give the value itself", name)
	case a.Ref < builtIns && len(a.Values) > 1:
		return a, fmt.Errorf("a call has one %s; give it once", name)
	case a.Ref == Address && len(a.Values) == 1:
		a.Values[0] = network(strings.TrimSuffix(a.Values[0], "/64"))
		if _, err := netip.ParseAddr(strings.TrimSuffix(a.Values[0], "/64")); err != nil {
			return a, fmt.Errorf("%q is not an IP address; write one such as 192.0.2.1", values[0])
		}
	}
	return a, nil
}

// describe refines one typed value. What a map gives is taken as it is, since logs show that.
func (d *definition) describe(like *source, value string) []string {
	for _, s := range d.sources {
		if slices.Contains(slices.Collect(maps.Values(s.mapping)), value) {
			return []string{value}
		}
	}
	return like.refine([]string{value})
}

// ReadsClaim reports whether any identity reads the claim, by the name that the policy writes.
func (t *Table) ReadsClaim(name string) bool {
	return slices.ContainsFunc(t.defs, func(d definition) bool {
		return slices.ContainsFunc(d.sources, func(s source) bool { return s.readsClaim(name) })
	})
}

// Told reports whether the request itself gives an identity a value, which a default does not.
func (c *Caller) Told(ref Ref) bool {
	k := c.resolve(ref)
	return len(k.values) > 0 && !k.defaulted
}
