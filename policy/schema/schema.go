// Package schema declares the fields of the policy language. A parser takes the
// names that it accepts from a declaration, and the JSON Schema is made of the
// same one. The schema admits all that the parser does; the parser knows more,
// such as which names are defined.
package schema

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/google/jsonschema-go/jsonschema"
)

// Value describes what may be written in one place. It is not changed once made.
type Value = *jsonschema.Schema

// Field is a name, what may be written after it, and a sentence for editors to show.
type Field struct {
	name, doc string
	value     Value
	required  bool
}

// Optional declares a field that may be left out.
func Optional(name string, value Value, doc string) Field { return Field{name, doc, value, false} }

// Required declares a field that must be written.
func Required(name string, value Value, doc string) Field { return Field{name, doc, value, true} }

// Fields declares a map whose names are fixed.
type Fields []Field

// Names returns the names, in order.
func (fs Fields) Names() []string {
	names := make([]string, len(fs))
	for i, f := range fs {
		names[i] = f.name
	}
	return names
}

// Open describes the fields, and allows others beside them.
func (fs Fields) Open() Value {
	v := &jsonschema.Schema{Type: "object", MinProperties: new(1), Properties: map[string]Value{}, PropertyOrder: fs.Names()}
	for _, f := range fs {
		described := *f.value
		described.Description = f.doc
		if v.Properties[f.name] = &described; f.required {
			v.Required = append(v.Required, f.name)
		}
	}
	return v
}

// Object describes a map of these fields only, with exactly one of oneOf if that is not empty.
func (fs Fields) Object(oneOf ...string) Value {
	v := fs.Open()
	v.AdditionalProperties, v.OneOf = &jsonschema.Schema{Not: Any()}, EachOf(oneOf)
	return v
}

// EachOf returns, for each name, the test that a map has that field.
func EachOf(names []string) (tests []Value) {
	for _, name := range names {
		tests = append(tests, &jsonschema.Schema{Required: []string{name}})
	}
	return tests
}

// Only describes a map that fits all the parts, and has no names but the given.
func Only(names []string, parts ...Value) Value {
	return &jsonschema.Schema{AllOf: parts, PropertyNames: Enum(names...)}
}

// When asks that a value which passes the test fits then.
func When(test, then Value) Value { return &jsonschema.Schema{If: test, Then: then} }

// Any describes a value of any shape.
func Any() Value { return &jsonschema.Schema{} }

// Filled describes a value of any shape but the empty string.
func Filled() Value { return &jsonschema.Schema{MinLength: new(1)} }

// Either describes a value that fits one or more of the given.
func Either(values ...Value) Value { return &jsonschema.Schema{AnyOf: values} }

// List describes a list, for which one element alone will do.
func List(element Value) Value {
	return Either(element, &jsonschema.Schema{Type: "array", MinItems: new(1), Items: element})
}

// Pair describes a list of two.
func Pair(element Value) Value {
	return &jsonschema.Schema{Type: "array", MinItems: new(2), MaxItems: new(2), Items: element}
}

// Map describes a map whose names are the user's to choose.
func Map(element Value) Value {
	return &jsonschema.Schema{Type: "object", MinProperties: new(1), AdditionalProperties: element}
}

// Like returns the value with examples, which editors offer.
func Like(v Value, examples ...string) Value {
	with := *v
	with.Examples = offered(examples)
	return &with
}

func offered(words []string) (values []any) {
	for _, word := range words {
		values = append(values, word)
	}
	return values
}

// Enum describes one of some words, exactly as they are spelt.
func Enum(words ...string) Value { return &jsonschema.Schema{Enum: offered(words)} }

// Choice describes one of some words, in any letter case.
func Choice(words ...string) Value {
	return Either(Enum(words...), &jsonschema.Schema{Type: "string", Pattern: `^\s*(` + anyCase(strings.Join(words, "|")) + `)\s*$`})
}

// anyCase stands in for the flag that JSON Schema's patterns lack.
func anyCase(words string) string {
	var out strings.Builder
	for _, c := range words {
		if unicode.IsLetter(c) {
			fmt.Fprintf(&out, "[%c%c]", c, unicode.ToUpper(c))
		} else {
			out.WriteRune(c)
		}
	}
	return out.String()
}

// Ref refers to one of the schema's definitions.
func Ref(name string) Value { return &jsonschema.Schema{Ref: "#/definitions/" + name} }

// The values that many fields share.
var (
	Text      = Ref("text")
	Texts     = Ref("texts")
	Bool      = Ref("bool")
	Number    = Ref("number")
	Count     = Ref("count")
	Size      = Ref("size")
	Tokens    = Ref("tokens")
	Duration  = Ref("duration")
	Rate      = Ref("rate")
	Unlimited = Ref("unlimited")
	Condition = Ref("condition")
)

// Definitions returns what the shared values refer to.
func Definitions() map[string]Value {
	const begins = `^[\s\xA0]*[\d.]`
	text := func(pattern string) Value { return &jsonschema.Schema{Type: "string", Pattern: pattern} }
	whole := &jsonschema.Schema{Type: "integer", Minimum: new(0.0)}
	zero := &jsonschema.Schema{Type: "number", Minimum: new(0.0), Maximum: new(0.0)}
	among := Fields{Required("in", Text, "Another identity, among whose values every value of this one must be.")}
	return map[string]Value{
		"text":      {Types: []string{"string", "number", "boolean"}, MinLength: new(1)},
		"texts":     List(Text),
		"bool":      Either(&jsonschema.Schema{Type: "boolean"}, text(`^\s*(`+anyCase("true|false|yes|no|on|off")+`)\s*$`)),
		"number":    Either(&jsonschema.Schema{Type: "number"}, text(`^\s*[-+]?[\d.]`)),
		"count":     Either(whole, text(begins+`[\d._eE+]*[\s\xA0]*$`)),
		"size":      Like(Either(whole, text(begins+`[\d._eE+]*[\s\xA0]*([bB]|[A-Za-z]{2,})?[\s\xA0]*$`)), "64KiB", "1MB"),
		"tokens":    Like(text(begins+`.*`+anyCase("tokens")+`?[\s\xA0]*$`), "20000 tokens"),
		"duration":  Like(Either(zero, text(begins+`(.*[A-Za-z0])?[\s\xA0]*$`)), "500ms", "30s", "2m", "24h", "30d"),
		"rate":      Either(zero, text(begins), text(`^\s*`+anyCase("unlimited"))),
		"unlimited": Choice("unlimited"),
		"condition": Map(Either(Texts, among.Object())),
	}
}
