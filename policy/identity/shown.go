package identity

import (
	"encoding/hex"
	"regexp"
	"slices"
	"strings"

	"mcplimit/internal/printable"
	"mcplimit/internal/rawjson"
)

// veiled matches what veil returns.
var veiled = regexp.MustCompile(`^sha256:[0-9a-f]{12}$`)

// veil returns the short digest that stands for a secret.
func veil(value string) string {
	digest := sum([]byte(value))
	return "sha256:" + hex.EncodeToString(digest[:6])
}

// Shown is an identity's value as logs and captures may hold it.
type Shown struct{ Name, Value string }

// shows reports whether logs and captures hold an identity.
func (t *Table) shows(ref Ref) bool { return ref >= builtIns || ref == Address || t.defs[ref].named }

// Show returns the caller's address and the identities that the policy defines
// or names, with secrets as short digests.
func (c *Caller) Show() (shown []Shown) {
	for i := range c.table.defs {
		if !c.table.shows(Ref(i)) {
			continue
		}
		if value := c.show(Ref(i)); value != "" {
			shown = append(shown, Shown{c.table.defs[i].name, strings.Clone(value)})
		}
	}
	return shown
}

func (c *Caller) show(ref Ref) string {
	k := c.resolve(ref)
	value := strings.Join(k.values, " ")
	if value != "" && c.table.defs[ref].secret && (!k.assumed || !veiled.MatchString(value)) {
		return veil(value)
	}
	return rawjson.Clip(value)
}

// Label names the caller's values for refs on one line, as in "user=ann, no client".
func (c *Caller) Label(refs ...Ref) string {
	parts := make([]string, len(refs))
	for i, ref := range refs {
		if value := c.show(ref); value == "" {
			parts[i] = "no " + c.table.Name(ref)
		} else {
			parts[i] = c.table.Name(ref) + "=" + printable.Value(value)
		}
	}
	return strings.Join(parts, ", ")
}

// KeyLabel says whose counter Key gives for refs.
func (c *Caller) KeyLabel(refs []Ref) string {
	if len(refs) == 0 {
		return "everybody"
	}
	if _, missing := c.Key(refs); missing != None && !slices.Contains(refs, Address) {
		refs = append(slices.Clip(refs), Address)
	}
	return c.Label(refs...)
}

// WhoLabel names the caller that Who stands for.
func (c *Caller) WhoLabel() string {
	var refs []Ref
	unnamed := true
	for i := range c.table.defs {
		if k := c.resolve(Ref(i)); c.table.steady(Ref(i)) && len(k.values) > 0 {
			refs, unnamed = append(refs, Ref(i)), unnamed && !k.own
		}
	}
	if slices.ContainsFunc(refs, func(ref Ref) bool { return ref != Address && c.show(ref) == c.show(Address) }) {
		refs = slices.DeleteFunc(refs, func(ref Ref) bool { return ref == Address }) // it would be said twice
	} else if unnamed && !slices.Contains(refs, Address) {
		refs = append(refs, Address)
	}
	return c.Label(refs...)
}

// Spell writes a clause as in "plan=free or trial", with secrets as short digests.
func (t *Table) Spell(clause Clause) string {
	if clause.Among != nil {
		return t.Name(clause.Ref) + " in " + t.Name(*clause.Among)
	}
	values := make([]string, len(clause.Values))
	for i, value := range clause.Values {
		values[i] = printable.Value(value)
		if t.defs[clause.Ref].secret {
			values[i] = veil(value)
		}
	}
	return t.Name(clause.Ref) + "=" + strings.Join(values, " or ")
}
