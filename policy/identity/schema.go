package identity

import (
	"mcplimit/policy/schema"
)

// Schema describes one source of an identity.
func Schema() schema.Value {
	metadata := schema.Fields{
		schema.Required("namespace", schema.Like(schema.Text, "envoy.filters.http.ext_authz"), "The filter that leaves the metadata."),
		schema.Required("path", schema.Text, "A dotted path into it."),
	}
	return schema.Fields{
		schema.Optional("claim", schema.Like(schema.Text, "sub"),
			"A claim that Envoy's jwt_authn has verified. {name} in its path is another identity's value."),
		schema.Optional("metadata", metadata.Object(), "Dynamic metadata, such as ext_authz leaves."),
		schema.Optional("attribute", schema.Text, "An Envoy request attribute."),
		schema.Optional("header", schema.Text, "A request header. Callers can send any value, unless an earlier filter sets or checks it."),
		schema.Optional("query", schema.Text, "A query parameter. Callers can send any value, unless an earlier filter checks it."),
		schema.Optional("argument", schema.Text, "A tool's argument."),
		schema.Optional("meta", schema.Like(schema.Text, "openai/subject"),
			"A member of the call's _meta. Callers can send any value."),
		schema.Optional("body", schema.Text, "A field of a plain HTTP request's body."),
		schema.Optional("identity", schema.Text, "Another identity, usually with a pattern."),
		schema.Optional("pattern", schema.Text, "A regular expression whose first group is the value."),
		schema.Optional("lower", schema.Bool, "Puts the value in lower case."),
		schema.Optional("split", schema.Like(schema.Text, " "), "Makes several values of one, at this separator."),
		schema.Optional("map", schema.Map(schema.Text), "Replaces these values. Others stay as they are."),
		schema.Optional("default", schema.Texts, "The value when no source has one."),
		schema.Optional("secret", schema.Bool, "Logs and captures show only a short digest of the value."),
	}.Object(sourceKinds...)
}
