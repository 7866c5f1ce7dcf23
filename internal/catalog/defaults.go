package catalog

import (
	"cmp"
	"strings"

	"mcplimit/internal/rawjson"
)

// Defaults remembers the defaults that servers list for bounded arguments. A call
// that leaves such an argument out gets the server's default, which may be out of
// bounds. The zero value is ready, and it is safe for concurrent use.
type Defaults struct{ values table[Argument, string] }

// Argument names one argument of one tool. Path is as rawjson.Path spells it.
type Argument struct{ Endpoint, Tool, Path string }

// Get returns an argument's default as JSON, or "" if none is known.
func (d *Defaults) Get(a Argument) string {
	value, _ := d.values.get(a)
	return value
}

// Set notes an argument's default, or that it has none if value is "".
func (d *Defaults) Set(a Argument, value string) {
	switch value {
	case d.Get(a):
	case "":
		d.values.delete(a)
	default:
		// The strings are parts of a request and of a list, which must not be kept whole.
		a.Endpoint, a.Tool = strings.Clone(a.Endpoint), strings.Clone(a.Tool)
		d.values.set(a, strings.Clone(value), len(a.Endpoint)+len(a.Tool)+len(a.Path)+len(value))
	}
}

// CopyFrom replaces all that d knows by what other knows.
func (d *Defaults) CopyFrom(other *Defaults) { d.values.copyFrom(&other.values) }

// listedDefault returns the default that an input schema gives the argument at path, or "".
func listedDefault(root string, path rawjson.Path) (value string) {
	editSchema(root, path, func(schema *rawjson.Object) { value = cmp.Or(schema.Get("default"), value) })
	return value
}

// clampDefault brings the argument's listed default within the bound, or removes one that cannot be.
func (b Bound) clampDefault(root string) string {
	if b.Clamp == nil {
		return root
	}
	return editSchema(root, b.Path, func(schema *rawjson.Object) {
		listed := schema.Get("default")
		if listed == "" {
			return
		}
		if clamped := b.Clamp(listed); clamped == "" {
			schema.Delete("default")
		} else {
			schema.Set("default", clamped)
		}
	})
}
