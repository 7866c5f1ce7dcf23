package refusal

import (
	"errors"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"mcplimit/policy/conf"
	"mcplimit/policy/identity"
	"mcplimit/policy/schema"
)

// The three forms of a refusal, which are also the built-in shapes' names.
const (
	ToolError = "tool_error"
	RPCError  = "rpc_error"
	HTTP      = "http"
)

// InsufficientScope is the name of the built-in shape for step-up authorization.
// It is a 403 with a challenge where a new token would help, and else the default shape.
const InsufficientScope = "insufficient_scope"

// Shape is a form and the parts of it that the policy writes. Any other part is
// as in the built-in shape. The zero value picks the default form for each request.
type Shape struct {
	Form string
	// Members names the members of a tool error's structuredContent.
	Members []string

	stepUp       bool
	status, code int
	text         template // a tool error's text, or an error's message
	data         template // structuredContent, an error's data, or an HTTP body
	plain        bool     // the HTTP body is text, not JSON
	headers      []header
}

type header struct {
	name  string
	value template
}

// AsksForScopes reports whether the shape is the built-in insufficient_scope.
func (s *Shape) AsksForScopes() bool { return s != nil && s.stepUp }

// EndsSessions reports whether the shape is sent with an HTTP error status.
func (s *Shape) EndsSessions() bool {
	return s != nil && (s.status >= http.StatusMultipleChoices || s.Form == HTTP && s.status == 0)
}

// Unreadable reports whether the shape passes for a success and yet may hold no JSON-RPC answer.
func (s *Shape) Unreadable() bool {
	return s != nil && !s.EndsSessions() && (s.status > http.StatusOK || s.Form == HTTP && s.data != nil)
}

// Shapes holds a policy's refusals by name.
type Shapes map[string]*Shape

var (
	statusField     = schema.Optional("status", schema.Count, "The HTTP status.")
	headersField    = schema.Optional("headers", schema.Map(schema.Text), "Further headers, whose values may hold placeholders.")
	toolErrorFields = schema.Fields{
		schema.Optional("text", schema.Text, "The result's text. {message} is the built-in sentence."),
		schema.Optional("structured", schema.Map(schema.Any()), "The result's structuredContent."),
	}
	rpcErrorFields = schema.Fields{
		schema.Optional("code", schema.Number, "The error's code. The default is the matching HTTP status."),
		schema.Optional("message", schema.Text, "The error's message. {message} is the built-in sentence."),
		schema.Optional("data", schema.Any(), "The error's data. The default is the facts of the refusal."),
		statusField, headersField,
	}
	httpFields = schema.Fields{statusField, schema.Optional("body", schema.Filled(), "The body: JSON, or else a string that is sent as text."), headersField}
	formFields = schema.Fields{
		schema.Optional(ToolError, toolErrorFields.Object(), "HTTP 200 and a tool result with isError. Every client survives it."),
		schema.Optional(RPCError, rpcErrorFields.Object(), "A JSON-RPC error."),
		schema.Optional(HTTP, httpFields.Object(), "An HTTP error status, which ends the session in some clients."),
	}
)

// Schema describes one refusal of a policy's own.
func Schema() schema.Value { return formFields.Object(formFields.Names()...) }

// ReadShapes reads the policy's refusals section, and adds the built-in shapes.
func ReadShapes(section conf.Node) Shapes {
	shapes := Shapes{ToolError: {Form: ToolError}, RPCError: {Form: RPCError}, HTTP: {Form: HTTP}}
	for _, e := range section.Entries() {
		if shapes[e.Name] != nil {
			e.Key.Errorf("%q is a built-in refusal; choose another name", e.Name)
			continue
		}
		form := e.Value.Fields(formFields.Names()...).OneOf(e.Value, formFields.Names()...)
		shapes[e.Name] = readShape(form.Name, form.Value)
	}
	if shapes[InsufficientScope] == nil { // A policy may have its own shape of this name.
		shapes[InsufficientScope] = &Shape{stepUp: true}
	}
	return shapes
}

// Lookup returns the shape that a node names, or nil if the node is absent.
func (shapes Shapes) Lookup(n conf.Node) *Shape {
	name := n.Text()
	if name != "" && shapes[name] == nil {
		n.Errorf("the refusal %q is not defined; add it under refusals, or %s", name, conf.Suggest(name, slices.Sorted(maps.Keys(shapes))))
	}
	return shapes[name]
}

func readShape(form string, n conf.Node) *Shape {
	s := &Shape{Form: form}
	var f conf.Fields
	switch form {
	case ToolError:
		f = n.Fields(toolErrorFields.Names()...)
		for _, e := range f.Get("structured").Entries() {
			s.Members = append(s.Members, e.Name)
		}
		if s.Members != nil {
			s.data = jsonTemplate(f.Get("structured"))
		}
		s.text = messageTemplate(f.Get("text"), s.data)
	case RPCError:
		f = n.Fields(rpcErrorFields.Names()...)
		s.data = jsonTemplate(f.Get("data"))
		s.text = messageTemplate(f.Get("message"), s.data)
		s.code, _ = conf.Parse(f.Get("code"), parseCode)
	case HTTP:
		f = n.Fields(httpFields.Names()...)
		if body := f.Get("body"); strings.HasPrefix(body.Literal(), `"`) {
			s.data, s.plain = textTemplate(body), true
		} else {
			s.data = jsonTemplate(body)
		}
	}
	s.status, _ = conf.Parse(f.Get("status"), parseStatus)
	if s.status == http.StatusNotFound {
		f.Get("status").Warnf("MCP clients take 404 to mean that their session is gone; choose another status")
	}
	for _, e := range f.Get("headers").Entries() {
		s.headers = append(s.headers, header{ReadHeaderName(e.Key), textTemplate(e.Value)})
	}
	return s
}

// ReadHeaderName reads the name of a header that the policy sets on a reply.
func ReadHeaderName(n conf.Node) string {
	name := identity.HeaderName(n)
	if strings.HasPrefix(name, ":") || name == "content-length" || name == "transfer-encoding" {
		n.Errorf("%q is set by the proxy; remove it", n.Text())
	} else if strings.HasPrefix(name, "x-envoy-") {
		n.Warnf("Envoy drops this header, unless the filter's mutation_rules have allow_envoy; give it another name")
	}
	return name
}

func parseCode(text string) (int, error) {
	code, err := strconv.ParseInt(text, 10, 32)
	if err != nil || code == 0 {
		return 0, errors.New("write a whole number other than 0, such as 429")
	}
	return int(code), nil
}

func parseStatus(text string) (int, error) {
	status, err := strconv.Atoi(text)
	if err != nil || status < 200 || status > 599 {
		return 0, errors.New("write an HTTP status from 200 to 599, such as 429")
	}
	return status, nil
}
