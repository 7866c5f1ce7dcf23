//go:build linux && cgo

package module

import (
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"mcplimit/envoy/module/settings"
	"mcplimit/policy/identity"
)

// proxy is what Envoy knows of a request beyond its headers. It implements identity.Proxy.
type proxy struct {
	// envoy is asked directly until copyAll. From then on any goroutine may read, and finds only the copies.
	envoy  filter
	copies []copied
	first  [2]copied // room for the copies that most policies need
}

// copied is the text of an attribute, or the JSON of a namespace of metadata.
type copied struct {
	isAttribute bool
	name, text  string
}

// copyAll reads all that a policy may ask for later.
func (p *proxy) copyAll(needs identity.Needs) {
	p.copies = p.first[:0]
	for _, name := range needs.Attributes {
		p.copies = append(p.copies, copied{isAttribute: true, name: name, text: p.read(true, name)})
	}
	for _, name := range needs.Namespaces {
		p.copies = append(p.copies, copied{name: name, text: p.read(false, name)})
	}
	p.envoy = 0
}

func (p *proxy) read(isAttribute bool, name string) string {
	if p.envoy == 0 {
		for _, c := range p.copies {
			if c.isAttribute == isAttribute && c.name == name {
				return c.text
			}
		}
		return ""
	}
	if !isAttribute {
		return p.envoy.state(settings.MetadataKey(name))
	}
	if id, direct := settings.AttributeID(name); direct {
		return p.envoy.attribute(id)
	}
	return p.envoy.state(settings.AttributeKey(name))
}

// Attribute implements identity.Proxy.
func (p *proxy) Attribute(name string) []string {
	text := p.read(true, name)
	if text == "" {
		return nil
	}
	return []string{text}
}

// Metadata implements identity.Proxy.
func (p *proxy) Metadata(namespace string, path []string) []string {
	return texts(nil, descend(gjson.Parse(p.read(false, namespace)), path...))
}

// Claim implements identity.Proxy.
func (p *proxy) Claim(name string) []string {
	return p.findClaim(func(payload gjson.Result) []string { return claim(payload, name) })
}

// ClaimAt implements identity.KeyedProxy.
func (p *proxy) ClaimAt(path []string) []string {
	return p.findClaim(func(payload gjson.Result) []string { return texts(nil, descend(payload, path...)) })
}

// findClaim reads a token's claims. They are under "payload" in Istio, and under the provider's name in Envoy Gateway.
// Of several providers, the first by name that has the claim is taken.
func (p *proxy) findClaim(read func(payload gjson.Result) []string) (values []string) {
	providers := gjson.Parse(p.read(false, identity.JWTNamespace))
	if payload := descend(providers, "payload"); payload.Exists() {
		return read(payload)
	}
	var first string
	for provider, payload := range providers.ForEach {
		found := read(payload)
		if len(found) > 0 && (values == nil || provider.Str < first) {
			first, values = provider.Str, found
		}
	}
	return values
}

func claim(payload gjson.Result, name string) []string {
	value := descend(payload, name)
	if !value.Exists() && strings.Contains(name, ".") {
		value = descend(payload, strings.Split(name, ".")...)
	}
	return texts(nil, value)
}

// descend returns the value at a path of keys, none of which has a special meaning.
func descend(value gjson.Result, path ...string) gjson.Result {
	for _, key := range path {
		if !value.IsObject() {
			return gjson.Result{}
		}
		value = value.Get(gjson.Escape(key))
	}
	return value
}

// texts appends a value as text, or each element if it is a list.
func texts(out []string, value gjson.Result) []string {
	switch {
	case value.Type == gjson.String:
		return append(out, value.Str)
	case value.Type == gjson.Number:
		return append(out, identity.FormatNumber(value.Num))
	case value.IsBool():
		return append(out, strconv.FormatBool(value.Bool()))
	case value.IsArray():
		for _, element := range value.Array() {
			out = texts(out, element)
		}
	}
	return out
}
