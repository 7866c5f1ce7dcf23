package extproc

import (
	"math"
	"strconv"
	"strings"

	filterv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_proc/v3"
	"google.golang.org/protobuf/encoding/protowire"

	"mcplimit/internal/mcp"
	"mcplimit/policy/identity"
)

// The field numbers that are read. TestMessagesReadAsGenerated holds them to Envoy's.
const (
	// ProcessingRequest
	requestHeaders    protowire.Number = 2
	responseHeaders   protowire.Number = 3
	requestBody       protowire.Number = 4
	responseBody      protowire.Number = 5
	requestTrailers   protowire.Number = 6
	responseTrailers  protowire.Number = 7
	metadataContext   protowire.Number = 8
	attributesMap     protowire.Number = 9
	observabilityMode protowire.Number = 10
	protocolConfig    protowire.Number = 11

	configRequestMode, configResponseMode = 1, 2    // ProtocolConfiguration
	headersMap, headersEnd                = 1, 3    // HttpHeaders
	bodyBytes, bodyEnd                    = 1, 2    // HttpBody
	headerKey, headerValue, headerRaw     = 1, 2, 3 // HeaderValue
	filterMetadata, structFields          = 1, 1    // Metadata, Struct
	numberValue, stringValue, boolValue   = 2, 3, 4 // Value
	structValue, listValue                = 5, 6    // Value
	attributesNamespace                   = "envoy.filters.http.ext_proc"
)

type bodyMode = filterv3.ProcessingMode_BodySendMode

// message is a ProcessingRequest. Its strings share the memory of the gRPC message.
type message struct {
	raw       wire
	kind      protowire.Number // the field that is set of requestHeaders to responseTrailers
	part      wire             // that field
	config    wire
	hasConfig bool
	observing bool
}

func (m *message) read(raw wire) {
	*m = message{raw: raw}
	for number, f := range raw.fields() {
		switch {
		case number >= requestHeaders && number <= responseTrailers:
			m.kind, m.part = number, f.bytes
		case number == protocolConfig:
			m.config, m.hasConfig = f.bytes, true
		case number == observabilityMode:
			m.observing = f.number != 0
		}
	}
}

func (m *message) modes() (request, response bodyMode) {
	return bodyMode(m.config.get(configRequestMode).number), bodyMode(m.config.get(configResponseMode).number) //nolint:gosec // an enum
}

func (m *message) body() (chunk string, end bool) {
	return string(m.part.get(bodyBytes).bytes), m.part.get(bodyEnd).number != 0
}

func (m *message) headersEnd() bool { return m.part.get(headersEnd).number != 0 }

func (m *message) headers() mcp.Headers {
	list, count := m.part.get(headersMap).bytes, 0
	for range list.fields() {
		count++
	}
	headers := make(mcp.Headers, 0, count)
	for _, entry := range list.fields() {
		var h mcp.Header
		for number, f := range entry.bytes.fields() {
			if number == headerKey {
				h.Name = string(f.bytes)
			} else if number == headerRaw || number == headerValue && h.Value == "" {
				h.Value = string(f.bytes)
			}
		}
		headers = append(headers, h)
	}
	return headers
}

// proxy reads attributes and metadata from the message with the request's headers.
type proxy struct{ raw wire }

// Attribute implements identity.Proxy.
func (p *proxy) Attribute(name string) []string {
	return texts(nil, p.raw.lookup(attributesMap, attributesNamespace).lookup(structFields, name))
}

func (p *proxy) namespace(name string) wire {
	return p.raw.get(metadataContext).bytes.lookup(filterMetadata, name)
}

// Metadata implements identity.Proxy.
func (p *proxy) Metadata(namespace string, path []string) []string {
	return texts(nil, descend(p.namespace(namespace), path))
}

// Claim implements identity.Proxy.
func (p *proxy) Claim(name string) []string {
	return p.findClaim(func(payload wire) []string { return claim(payload, name) })
}

// ClaimAt implements identity.KeyedProxy.
func (p *proxy) ClaimAt(path []string) []string {
	return p.findClaim(func(payload wire) []string { return texts(nil, descend(payload.get(structValue).bytes, path)) })
}

// findClaim reads a token's claims. They are under "payload" in Istio, and under the provider's name in Envoy Gateway.
func (p *proxy) findClaim(read func(payload wire) []string) []string {
	all := p.namespace(identity.JWTNamespace)
	if payload := all.lookup(structFields, "payload"); payload != "" {
		return read(payload)
	}
	// Maps have no order, so the first provider by name that has the claim is taken.
	var first string
	var found []string
	for provider, payload := range all.entries(structFields) {
		if values := read(payload); len(values) > 0 && (found == nil || provider < first) {
			first, found = provider, values
		}
	}
	return found
}

func claim(payload wire, name string) []string {
	claims := payload.get(structValue).bytes
	value := claims.lookup(structFields, name)
	if value == "" && strings.Contains(name, ".") {
		value = descend(claims, strings.Split(name, "."))
	}
	return texts(nil, value)
}

// descend returns the Value at a path into a Struct.
func descend(object wire, path []string) (value wire) {
	for _, key := range path {
		value = object.lookup(structFields, key)
		object = value.get(structValue).bytes
	}
	return value
}

// texts appends a Value as text, or each element if it is a list.
func texts(out []string, value wire) []string {
	for number, f := range value.fields() {
		switch number {
		case stringValue:
			out = append(out, string(f.bytes))
		case numberValue:
			out = append(out, identity.FormatNumber(math.Float64frombits(f.number)))
		case boolValue:
			out = append(out, strconv.FormatBool(f.number != 0))
		case listValue:
			for _, element := range f.bytes.fields() {
				out = texts(out, element.bytes)
			}
		}
	}
	return out
}
