package identity

import (
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"mcplimit/internal/printable"
)

// maxRecorded is the longest value that usage, blocks and events hold whole.
const maxRecorded = 256

// Record returns one value as usage, blocks and events hold it. A secret becomes
// its digest. A value that is too long, or is not UTF-8, is mended and ends in its digest, so that it stays distinct.
func Record(value string, secret bool) string {
	switch {
	case secret && value != "":
		return veil(value)
	case len(value) > maxRecorded || !utf8.ValidString(value):
		return strings.ToValidUTF8(value[:min(len(value), maxRecorded)], "") + "…" + veil(value)
	}
	return value
}

// IsDigest reports whether a value has the form that stands for a secret.
func IsDigest(value string) bool { return veiled.MatchString(value) }

// Recorded returns the caller's values for an identity as one, in the form of Record. Their order makes no
// difference. The result may be a slice of the request, so whoever keeps it must copy it.
func (c *Caller) Recorded(ref Ref) string {
	values := c.resolve(ref).values
	if len(values) > 1 {
		values = slices.Compact(slices.Sorted(slices.Values(values)))
	}
	return Record(strings.Join(values, " "), c.table.defs[ref].secret)
}

// ShowOf says whose counter Key gives for refs. Where a value is missing, the address stands in.
func (c *Caller) ShowOf(refs []Ref) (shown []Shown) {
	for _, ref := range refs {
		if len(c.resolve(ref).values) == 0 {
			ref = Address
		}
		one := Shown{Name: c.table.Name(ref), Value: strings.Clone(c.Recorded(ref))}
		if !slices.Contains(shown, one) {
			shown = append(shown, one)
		}
	}
	return shown
}

// Find returns the identity of this name, or None.
func (t *Table) Find(name string) Ref { return t.find(name) }

// Len returns the number of identities. Their refs count up from 0.
func (t *Table) Len() int { return len(t.defs) }

// LabelOf names a caller on one line, as in "org=acme, user=ann".
func LabelOf(caller []Shown) string {
	parts := make([]string, len(caller))
	for i, one := range caller {
		parts[i] = one.Name + "=" + printable.Value(one.Value)
	}
	return strings.Join(parts, ", ")
}

// Peek is Values for whoever only looks at the caller. An ambiguous value is no fault of the request here.
func (c *Caller) Peek(ref Ref) []string { return c.resolve(ref).values }

// NamesCaller reports whether an identity says who is calling, and not what they call.
func (t *Table) NamesCaller(ref Ref) bool {
	isCall := t.comesFrom(ref, Tool) || t.comesFrom(ref, Method) || t.comesFrom(ref, Session)
	return !isCall && !t.hasSource(ref, "argument", anyName) && !t.hasSource(ref, "body", anyName)
}

var anyName = regexp.MustCompile(``)
