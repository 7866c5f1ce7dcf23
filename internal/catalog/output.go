package catalog

import (
	"slices"
	"strings"

	"mcplimit/internal/fit"
	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
)

// outputSchema widens a schema just enough for what the policy may send.
func (e *Edits) outputSchema(schema string) string {
	var properties rawjson.Object
	if len(e.Dropped)+len(e.Shortened) > 0 {
		properties = rawjson.Open(rawjson.First(schema, rawjson.Path{"properties"}).Raw)
	}
	locate := func(path rawjson.Path) rawjson.Path {
		if len(properties) == 1 && properties[0].Name == "result" {
			return mcp.InWrapper(path)
		}
		return path
	}
	for _, path := range e.Dropped {
		schema = allowMissing(schema, locate(path))
	}
	for _, path := range e.Shortened {
		schema = editSchema(schema, locate(path), allowShorter)
	}
	if e.AnyShortened {
		schema = allowSpareNotice(relax(schema, 0), e.Notice)
	}
	for _, m := range e.Members {
		schema = allowMember(schema, m)
	}
	return e.allowRefusals(schema)
}

// allowSpareNotice admits the member that takes a notice if the server may have the usual one for itself.
func allowSpareNotice(schema string, usual rawjson.Path) string {
	mayBeTaken := false
	editSchema(schema, nil, func(root *rawjson.Object) {
		isMap := strings.HasPrefix(root.Get("additionalProperties"), "{")
		mayBeTaken = mayBeTaken || isMap || property(*root, usual[0]) != ""
	})
	if !mayBeTaken {
		return schema
	}
	return allowMember(schema, Member{Path: rawjson.Path{fit.SpareNotice}, Schema: `{"type":"string"}`})
}

func allowShorter(schema *rawjson.Object) {
	schema.Delete("minLength", "pattern", "format", "enum", "const", "contentMediaType", "contentEncoding", "minItems", "contains", "minContains")
}

func allowMissing(root string, path rawjson.Path) string {
	name := path[len(path)-1]
	return editSchema(root, path[:len(path)-1], func(parent *rawjson.Object) {
		if name == rawjson.Each {
			allowShorter(parent)
			return
		}
		parent.Delete("minProperties", "dependentRequired")
		if required, others := requires(*parent, name); required {
			parent.Set("required", rawjson.Array(others))
		}
	})
}

// closed reports whether an object schema limits the members that it does not name.
func closed(schema rawjson.Object) bool {
	return slices.ContainsFunc(schema, func(f rawjson.Field) bool {
		return (f.Name == "additionalProperties" || f.Name == "unevaluatedProperties") && f.Value != "true" && rawjson.Compact(f.Value) != "{}"
	})
}

// allowMember admits a member that we add, and the objects that we make to hold it.
func allowMember(root string, m Member) string {
	for depth, name := range m.Path {
		root = editSchema(root, m.Path[:depth], func(schema *rawjson.Object) {
			ours := nested(m.Path[depth+1:], m.Schema)
			schema.Delete("maxProperties", "propertyNames")
			declared := property(*schema, name)
			required, _ := requires(*schema, name)
			switch {
			case declared == "" && closed(*schema):
				if others := schema.Get("additionalProperties"); strings.HasPrefix(others, "{") {
					ours = either(others, ours)
				}
				setProperty(schema, name, ours)
			case declared != "" && !admits(declared, m, depth, required):
				setProperty(schema, name, either(declared, ours))
			}
		})
	}
	return root
}

func either(a, b string) string { return `{"anyOf":[` + a + `,` + b + `]}` }

// admits reports whether the server's schema for a step of a member's path
// needs no alternative of ours beside it.
func admits(declared string, m Member, depth int, required bool) bool {
	theirs := rawjson.Open(declared)
	theirs.Delete("title", "description", "default", "examples")
	if depth < len(m.Path)-1 {
		// The next step widens this object, but if the server may leave it out
		// we make one that has only our member.
		return required && theirs.Get("anyOf") == "" || theirs.Get("type") == `"object"` && theirs.Get("required") == ""
	}
	ours := rawjson.Open(m.Schema)
	return !slices.ContainsFunc(theirs, func(f rawjson.Field) bool { return ours.Get(f.Name) != f.Value }) && declared != "false" ||
		slices.Contains(rawjson.Elements(theirs.Get("anyOf")), m.Schema)
}

// allowRefusals makes the schema an anyOf of itself and the structured refusals
// that it could reject. Clients resolve $ref against the root, so definitions
// move up to the new root and every other local $ref is pointed one level down.
func (e *Edits) allowRefusals(raw string) string {
	original := rawjson.Open(raw)
	var branches []string
	for _, members := range e.Refusals {
		if branch := e.refusalSchema(members); mayReject(original, members) && !slices.Contains(branches, branch) {
			branches = append(branches, branch)
		}
	}
	if len(branches) == 0 {
		return raw
	}
	var root, inner rawjson.Object
	if kind := original.Get("type"); kind == `"object"` || kind == "" && original.Get("$ref") != "" {
		root.Set("type", `"object"`)
	}
	for _, f := range rawjson.Open(repoint(raw)) {
		if belongsToRoot(f.Name) {
			root = append(root, f)
		} else {
			inner = append(inner, f)
		}
	}
	root.Set("anyOf", rawjson.Array(append([]string{inner.String()}, branches...)))
	if root.Get("x-fastmcp-wrap-result") == "true" { // FastMCP looks for the wrapped type at the root
		setProperty(&root, "result", `{"$ref":"#/anyOf/0/properties/result"}`)
	}
	return root.String()
}

func mayReject(schema rawjson.Object, members []string) bool {
	return closed(schema) || slices.ContainsFunc(schema, func(f rawjson.Field) bool {
		switch f.Name {
		case "type":
			return f.Value != `"object"`
		case "required":
			return len(rawjson.Elements(f.Value)) > 0
		case "properties":
			return slices.ContainsFunc(members, func(name string) bool { return property(schema, name) != "" })
		}
		return !belongsToRoot(f.Name) && !slices.Contains([]string{"title", "description", "additionalProperties"}, f.Name)
	})
}

func (e *Edits) refusalSchema(members []string) string {
	var properties rawjson.Object
	required := make([]string, len(members))
	for i, name := range members {
		properties.Set(name, "{}")
		required[i] = rawjson.Quote(name)
	}
	for _, m := range e.Members { // a report is written into refusals too
		properties.Set(m.Path[0], "{}")
	}
	return `{"type":"object","properties":` + properties.String() + `,"required":` + rawjson.Array(required) + `,"additionalProperties":false}`
}

// repoint rewrites the $refs of a schema that is about to become anyOf/0.
func repoint(raw string) string {
	if !strings.Contains(raw, "$ref") {
		return raw
	}
	s := rawjson.Scan(raw)
	return rawjson.Splice(raw, repointed(&s, nil)...)
}

// repointed passes a schema or a list of them, and appends the edits of its $refs.
func repointed(s *rawjson.Scanner, edits []rawjson.Edit) []rawjson.Edit {
	if s.Opens('[') {
		for range s.Elements {
			edits = repointed(s, edits)
		}
		return edits
	}
	for keyword := range s.Members {
		switch keyword {
		case "const", "default", "enum", "examples": // data, not schemas
		case "$ref":
			old := s.Skip()
			ref := rawjson.Unquote(old.Raw)
			if steps := append(strings.Split(ref, "/"), ""); steps[0] == "#" && !belongsToRoot(steps[1]) {
				edits = append(edits, rawjson.Edit{Old: old, New: rawjson.Quote("#/anyOf/0" + ref[1:])})
			}
		case "properties", "patternProperties", "dependentSchemas", "$defs", "definitions":
			for range s.Members {
				edits = repointed(s, edits)
			}
		default:
			edits = repointed(s, edits)
		}
	}
	return edits
}
