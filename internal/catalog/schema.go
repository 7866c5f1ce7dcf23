package catalog

import (
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"mcplimit/internal/rawjson"
)

// editObject lets change work on an object. It returns raw itself if that is no
// object or nothing changed.
func editObject(raw string, change func(*rawjson.Object)) string {
	before := rawjson.Open(raw)
	if before == nil {
		return raw
	}
	after := slices.Clone(before)
	if change(&after); slices.Equal(before, after) {
		return raw
	}
	return after.String()
}

// editList replaces each element of an array by what change makes of it.
func editList(raw string, change func(string) string) string {
	return rawjson.Rewrite(raw, rawjson.Path{rawjson.Each}, change)
}

// editMember replaces a member, if the object has it, by what change makes of it.
func editMember(o *rawjson.Object, name string, change func(string) string) {
	if value := o.Get(name); value != "" {
		o.Set(name, change(value))
	}
}

// maxReferences bounds the $refs that one edit follows, since they can branch and loop.
const maxReferences = 256

// maxBranching bounds how deep one edit goes into allOf, anyOf and oneOf, since each level is read and copied.
const maxBranching = 32

// editSchema calls change on every subschema that describes the value at path.
// A definition that is reached by $ref is copied to that place before it is
// changed, so its other uses stay as strict as they were.
func editSchema(root string, path rawjson.Path, change func(*rawjson.Object)) string {
	e := schemaEditor{root: root, change: change}
	return e.edit(root, path, nil)
}

type schemaEditor struct {
	root     string
	change   func(*rawjson.Object)
	followed int
	depth    int // of branches
}

// edit works on one subschema. via holds the $refs followed since the last step of the path.
func (e *schemaEditor) edit(raw string, path rawjson.Path, via []string) string {
	return editObject(raw, func(schema *rawjson.Object) {
		for _, keyword := range []string{"allOf", "anyOf", "oneOf"} {
			before := schema.Get(keyword)
			if before == "" || e.depth == maxBranching {
				continue
			}
			e.depth++
			after := editList(before, func(branch string) string { return e.edit(branch, path, via) })
			if e.depth--; after == before {
				continue
			}
			// Branches that were loosened may no longer exclude each other.
			if keyword == "oneOf" && schema.Get("anyOf") == "" {
				schema.Delete(keyword)
				keyword = "anyOf"
			}
			schema.Set(keyword, after)
		}
		e.step(schema, path)
		e.follow(schema, path, via)
	})
}

func (e *schemaEditor) step(schema *rawjson.Object, path rawjson.Path) {
	inner := func(raw string) string { return e.edit(raw, path[1:], nil) }
	switch {
	case len(path) == 0:
		e.change(schema)
	case path[0] == rawjson.Each:
		editMember(schema, "items", inner)
		editMember(schema, "prefixItems", func(list string) string { return editList(list, inner) })
	default:
		editMember(schema, "properties", func(raw string) string {
			return editObject(raw, func(properties *rawjson.Object) { editMember(properties, path[0], inner) })
		})
	}
}

func (e *schemaEditor) follow(schema *rawjson.Object, path rawjson.Path, via []string) {
	ref := rawjson.Unquote(schema.Get("$ref"))
	if ref == "" || slices.Contains(via, ref) || e.followed >= maxReferences {
		return
	}
	e.followed++
	target := resolve(e.root, ref)
	edited := e.edit(target, path, append(slices.Clip(via), ref))
	if edited == target {
		return
	}
	schema.Delete("$ref")
	own := make(map[string]bool, len(*schema))
	for _, f := range *schema {
		own[f.Name] = true
	}
	for _, f := range rawjson.Open(edited) {
		if !own[f.Name] && !belongsToRoot(f.Name) {
			*schema = append(*schema, f)
		}
	}
}

// resolve returns what a local JSON pointer leads to, or "".
func resolve(root, ref string) string {
	pointer, err := url.PathUnescape(ref)
	steps := strings.Split(pointer, "/")
	if err != nil || steps[0] != "#" {
		return ""
	}
	for _, step := range steps[1:] {
		root = gjson.Get(root, gjson.Escape(strings.ReplaceAll(strings.ReplaceAll(step, "~1", "/"), "~0", "~"))).Raw
	}
	return root
}

func belongsToRoot(keyword string) bool {
	return slices.Contains([]string{"$defs", "definitions", "$schema", "$id"}, keyword) || strings.HasPrefix(keyword, "x-")
}

// setProperty declares a property of an object schema.
func setProperty(schema *rawjson.Object, name, value string) {
	properties := rawjson.Open(schema.Get("properties"))
	properties.Set(name, value)
	schema.Set("properties", properties.String())
}

func property(schema rawjson.Object, name string) string {
	return rawjson.Nearest(schema.Get("properties"), rawjson.Path{name}).Value().Raw
}

// nested returns the schema of an object that has one member at path.
func nested(path rawjson.Path, schema string) string {
	for _, name := range slices.Backward(path) {
		schema = `{"type":"object","properties":{` + rawjson.Quote(name) + `:` + schema + `}}`
	}
	return schema
}

// requires reports whether an object schema requires a member, and returns the others that it does.
func requires(schema rawjson.Object, name string) (required bool, others []string) {
	all := rawjson.Elements(schema.Get("required"))
	others = slices.DeleteFunc(all, func(raw string) bool { return rawjson.Unquote(raw) == name })
	return len(others) < len(all), others
}
