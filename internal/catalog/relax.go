package catalog

import (
	"slices"

	"mcplimit/internal/fit"
	"mcplimit/internal/rawjson"
)

// This file widens a whole outputSchema for shrink: auto, which may shorten any large value.

// shortFormats are those whose values are too short ever to be cut.
var shortFormats = []string{
	"date", "time", "date-time", "duration", "uuid", "ipv4", "ipv6", "int32", "int64", "float", "double",
}

// maxRelaxing bounds how deep relax goes, since each level is read and copied.
const maxRelaxing = 64

// relax removes from a schema, and from all within it, what the beginning of a valid value could fail.
func relax(raw string, depth int) string {
	if depth == maxRelaxing {
		return "{}"
	}
	inner := func(raw string) string { return relax(raw, depth+1) }
	each := func(list string) string { return editList(list, inner) }
	return editObject(raw, func(schema *rawjson.Object) {
		for i := range *schema {
			switch f := &(*schema)[i]; f.Name {
			case "additionalProperties", "unevaluatedProperties", "additionalItems", "unevaluatedItems":
				f.Value = inner(f.Value)
			case "items": // It is a list in drafts before 2020-12.
				f.Value = each(inner(f.Value))
			case "prefixItems", "allOf", "anyOf":
				f.Value = each(f.Value)
			case "properties", "patternProperties", "dependentSchemas", "$defs", "definitions":
				f.Value = editObject(f.Value, func(named *rawjson.Object) {
					for i := range *named {
						(*named)[i].Value = inner((*named)[i].Value)
					}
				})
			}
		}
		relaxChoice(schema, each)
		relaxOwn(schema)
	})
}

// relaxChoice turns oneOf into anyOf, since branches that are loosened, here or behind a $ref, may overlap.
func relaxChoice(schema *rawjson.Object, each func(string) string) {
	branches := schema.Get("oneOf")
	if branches == "" {
		return
	}
	schema.Delete("oneOf", "discriminator")
	if schema.Get("anyOf") == "" {
		schema.Set("anyOf", each(branches))
	}
}

// relaxOwn removes a schema's own keywords that a shortened value could fail.
func relaxOwn(schema *rawjson.Object) {
	schema.Delete("minLength", "pattern", "contentMediaType", "contentEncoding", "contentSchema", "minItems",
		"contains", "minContains", "maxContains", "uniqueItems", "not", "if", "then", "else")
	// Any object may lose members, since a tree of small records has nothing else to lose.
	schema.Delete("required", "dependentRequired", "dependencies", "minProperties")
	if !slices.Contains(shortFormats, rawjson.Unquote(schema.Get("format"))) {
		schema.Delete("format")
	}
	mayBeCut := func(value string) bool { return len(value) > fit.SmallValue }
	if mayBeCut(schema.Get("const")) || slices.ContainsFunc(rawjson.Elements(schema.Get("enum")), mayBeCut) {
		schema.Delete("const", "enum")
	}
}
