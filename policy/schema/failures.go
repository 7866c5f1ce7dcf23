package schema

import "github.com/google/jsonschema-go/jsonschema"

// Failure describes an HTTP error status, a class of them such as 5xx, or one of some words.
func Failure(words ...string) Value {
	return Either(
		&jsonschema.Schema{Type: "integer", Minimum: new(400.0), Maximum: new(599.0)},
		Like(&jsonschema.Schema{Type: "string", Pattern: `^\s*[45](\d\d|[xX]{2})\s*$`}, "4xx", "5xx"),
		Choice(words...))
}
