package catalog

import (
	"strings"

	"github.com/tidwall/gjson"

	"mcplimit/internal/rawjson"
)

// Bound is a limit on an argument.
type Bound struct {
	Path rawjson.Path
	// Keywords are JSON Schema's: minimum, maxLength, default and the like.
	Keywords rawjson.Object
	Required bool
	// Clamp, if not nil, returns the value within the bound that is nearest to a default, or "" if there is none.
	Clamp func(value string) string
}

func (e *Edits) inputSchema(schema string) string {
	for _, b := range e.Bounds {
		if e.SawDefault != nil && len(b.Path) > 0 && b.Path[len(b.Path)-1] != rawjson.Each {
			e.SawDefault(b.Path, listedDefault(schema, b.Path))
		}
	}
	for _, argument := range e.Arguments {
		schema = declare(schema, argument)
	}
	for _, b := range e.Bounds {
		schema = b.show(schema)
	}
	return schema
}

// declare adds a property that the schema lacks, at the deepest object that it has.
func declare(root string, m Member) string {
	for depth, name := range m.Path {
		root = editSchema(root, m.Path[:depth], func(schema *rawjson.Object) {
			if isObject := schema.Get("type") == `"object"` || schema.Get("properties") != ""; isObject && property(*schema, name) == "" {
				setProperty(schema, name, nested(m.Path[depth+1:], m.Schema))
			}
		})
	}
	return root
}

// show writes the bound on the property, if the schema declares it.
func (b Bound) show(root string) string {
	if len(b.Path) == 0 {
		return root
	}
	name := b.Path[len(b.Path)-1]
	clamped := b.clampDefault(root)
	// A replica that has seen no list does not know the server's default, so clients must not rely on it.
	mustSend := b.Required || clamped != root
	return editSchema(clamped, b.Path[:len(b.Path)-1], func(parent *rawjson.Object) {
		if name == rawjson.Each {
			editMember(parent, "items", b.tighten)
		} else if declared := property(*parent, name); declared != "" {
			if tightened := b.tighten(declared); tightened != declared {
				setProperty(parent, name, tightened)
			}
			// A client mirrors such an argument in a header, which a default of ours would lack.
			mirrored := b.Keywords.Get("default") != "" && rawjson.Member(gjson.Parse(declared), "x-mcp-header").Exists()
			if required, others := requires(*parent, name); (mustSend || mirrored) && !required {
				parent.Set("required", rawjson.Array(append(others, rawjson.Quote(name))))
			}
		}
	})
}

// tighten adds the keywords, but keeps those of the server's that are stricter.
func (b Bound) tighten(raw string) string {
	return editObject(raw, func(schema *rawjson.Object) {
		for _, k := range b.Keywords {
			old, ours := gjson.Parse(schema.Get(k.Name)), gjson.Parse(k.Value)
			stricter := old.Type == gjson.Number &&
				(strings.HasPrefix(k.Name, "min") && old.Num >= ours.Num || strings.HasPrefix(k.Name, "max") && old.Num <= ours.Num)
			if !stricter {
				schema.Set(k.Name, k.Value)
			}
		}
	})
}
