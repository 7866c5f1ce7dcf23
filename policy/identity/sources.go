package identity

import (
	"cmp"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"mcplimit/internal/rawjson"
)

func (c *Caller) builtIn(ref Ref) ([]string, error) {
	switch ref {
	case Token:
		values, err := single("header", "authorization", c.Headers.Values("authorization"))
		if len(values) > 0 {
			if scheme, token, _ := strings.Cut(values[0], " "); strings.EqualFold(scheme, "bearer") {
				return []string{strings.TrimSpace(token)}, err
			}
		}
		return nil, err
	case Session:
		return single("header", "mcp-session-id", c.Headers.Values("mcp-session-id"))
	case Method:
		if c.Endpoint == "" {
			return []string{c.Headers.Get(":method")}, nil
		}
		return []string{c.Request.Method}, nil
	case Tool:
		return []string{c.Request.Tool()}, nil
	default:
		for _, name := range builtInAttributes[ref] {
			if values := c.Proxy.Attribute(name); len(values) > 0 && values[0] != "" {
				if ref == Address {
					values[0] = network(values[0])
				}
				return values, nil
			}
		}
		return nil, nil
	}
}

// ipv6Bits is the size of the network that one subscriber gets.
const ipv6Bits = 64

// network drops an address's port, and the host part of an IPv6 address, which
// one caller can change at will.
func network(address string) string {
	withPort, err := netip.ParseAddrPort(address)
	ip := withPort.Addr()
	if err != nil {
		ip, err = netip.ParseAddr(strings.Trim(address, "[]"))
	}
	if err != nil {
		return address
	}
	ip = ip.Unmap()
	if ip.Is6() {
		return netip.PrefixFrom(ip, ipv6Bits).Masked().String()
	}
	return ip.String()
}

// own reports whether a value from this source tells who the caller is.
func (s *source) own() bool {
	return s.kind == "claim" || s.kind == "metadata" || s.kind == "header" || s.kind == "query"
}

// read returns a source's values in a slice that the caller may change.
func (c *Caller) read(s *source) (values []string, err error) {
	switch s.kind {
	case "claim":
		return c.readClaim(s)
	case "metadata":
		return s.checkNumbers(c.Proxy.Metadata(s.name, s.path))
	case "attribute":
		return s.checkNumbers(c.Proxy.Attribute(s.name))
	case "argument":
		return jsonValues(c.Arguments(), s.path)
	case "meta":
		return c.readMeta(s)
	case "body":
		return c.bodyValues(s.path)
	case "identity":
		other := c.resolve(s.other)
		return slices.Clone(other.values), other.err
	case "header":
		values = c.Headers.Values(s.name)
	case "query":
		_, query, _ := strings.Cut(c.Headers.Get(":path"), "?")
		values = formValues(query, s.name)
	}
	if s.split != "" {
		return values, nil
	}
	return single(s.kind, s.name, values)
}

func (c *Caller) readClaim(s *source) ([]string, error) {
	if s.claimPath == nil {
		return s.checkNumbers(c.Proxy.Claim(s.name))
	}
	values, err := s.claimPath.read(c)
	if err != nil {
		return nil, err
	}
	return s.checkNumbers(values)
}

// readMeta tries the name whole, then as a path.
func (c *Caller) readMeta(s *source) ([]string, error) {
	values, err := jsonValues(c.Request.Params, rawjson.Path{"_meta", s.name})
	if len(values) > 0 || err != nil || len(s.path) == 2 {
		return values, err
	}
	return jsonValues(c.Request.Params, s.path)
}

// formValues keeps the pairs that url.ParseQuery would drop and other parsers
// would not: those with a semicolon or a stray percent sign.
func formValues(form, name string) (values []string) {
	decode := func(s string) string { return Unescape(strings.ReplaceAll(s, "+", " ")) }
	for pair := range strings.SplitSeq(form, "&") {
		if key, value, _ := strings.Cut(pair, "="); decode(key) == name {
			values = append(values, decode(value))
		}
	}
	return values
}

// Unescape undoes percent-encoding, and leaves malformed escapes as they are.
func Unescape(s string) string {
	if !strings.Contains(s, "%") {
		return s
	}
	var out strings.Builder
	for i := 0; i < len(s); i++ {
		if s[i] == '%' && i+2 < len(s) {
			if decoded, err := url.PathUnescape(s[i : i+3]); err == nil {
				out.WriteString(decoded)
				i += 2
				continue
			}
		}
		out.WriteByte(s[i])
	}
	return out.String()
}

// single fails on values that differ: servers disagree about which one counts.
func single(kind, name string, values []string) ([]string, error) {
	values = slices.Compact(values)
	if len(values) > 1 {
		return values[:1], fmt.Errorf("the %s %q is sent more than once", kind, name)
	}
	return values, nil
}

func (s *source) refine(values []string) []string {
	if s.split != "" {
		values = strings.Split(strings.Join(values, s.split), s.split)
	}
	for i, value := range values {
		if s.split != "" || s.kind == "body" { // servers trim what people type into forms
			value = strings.TrimSpace(value)
		}
		if s.pattern != nil {
			m := append(s.pattern.FindStringSubmatch(value), "")
			value = m[min(s.pattern.NumSubexp(), 1, len(m)-1)]
		}
		if s.lower {
			value = strings.ToLower(value)
		}
		values[i] = cmp.Or(s.mapping[value], value)
	}
	return slices.DeleteFunc(values, isEmpty)
}
