package identity

import (
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
)

// Proxy is what the proxy knows of a request beyond its headers. A list gives
// several values, and a number or a boolean its text.
type Proxy interface {
	Attribute(name string) []string
	Metadata(namespace string, path []string) []string
	// Claim tries the name whole, then as a dotted path.
	Claim(name string) []string
}

// Caller is one request, as identities see it. Each value is worked out once,
// on first use, so the fields that it depends on must be set by then. A Caller
// is not safe for concurrent use.
type Caller struct {
	Headers mcp.Headers
	Proxy   Proxy
	// Endpoint is the request's normalised path if it speaks MCP, else "".
	Endpoint string
	// Request is the JSON-RPC message. Its Method may also be GET or DELETE.
	Request mcp.Request
	Body    string

	filled string // the arguments with their defaults, if any were missing
	table  *Table
	known  []known
	fault  error
}

type known struct {
	values []string
	err    error
	done   bool
	own    bool // from a claim, metadata, a header or the query
}

// Bind readies c to answer for the identities of t.
func (t *Table) Bind(c *Caller) {
	c.table, c.known = t, make([]known, len(t.defs))
}

// Table returns the identities that the caller answers for.
func (c *Caller) Table() *Table { return c.table }

// Set gives a value to an identity that an endpoint defines.
func (c *Caller) Set(ref Ref, value string) {
	c.known[ref] = known{values: []string{value}, done: true}
}

// Calling returns the same caller about to call a tool, with no arguments yet.
func (c *Caller) Calling(tool string) *Caller {
	other := *c
	other.Request = mcp.Request{Method: mcp.ToolsCall, Name: tool}
	return other.forget()
}

// Sending returns the same caller about to send another message.
func (c *Caller) Sending(r mcp.Request) *Caller {
	other := *c
	other.Request = r
	return other.forget()
}

func (c *Caller) forget() *Caller {
	c.known, c.fault, c.filled = slices.Clone(c.known), nil, ""
	for i, d := range c.table.defs {
		if d.inputs&(OnCall|OnArguments) != 0 {
			c.known[i] = known{}
		}
	}
	return c
}

// Arguments returns the tool's arguments as the server will get them, defaults included.
func (c *Caller) Arguments() gjson.Result {
	if c.filled != "" {
		return gjson.Parse(c.filled)
	}
	return c.Request.Arguments
}

// Fill replaces what Arguments returns.
func (c *Caller) Fill(arguments string) { c.forget().filled = arguments }

// Fail records that the request could be read in more than one way.
func (c *Caller) Fail(err error) {
	if c.fault == nil {
		c.fault = err
	}
}

// TakeFault returns and clears what Fail has recorded. Reading the same
// ambiguous value again records it again.
func (c *Caller) TakeFault() error {
	err := c.fault
	c.fault = nil
	return err
}

// Argument returns the first value at a path into the tool's arguments.
func (c *Caller) Argument(path rawjson.Path) (value gjson.Result) {
	c.Fail(rawjson.Read(c.Arguments(), path, func(at rawjson.Place) {
		if !value.Exists() {
			value = at.Value
		}
	}))
	return value
}

// Header returns a header's value. Repeating it with another value is a fault.
func (c *Caller) Header(name string) string {
	values, err := single("header", name, c.Headers.Values(name))
	if c.Fail(err); len(values) == 0 {
		return ""
	}
	return values[0]
}

// Values returns an identity's values, none of them empty.
func (c *Caller) Values(ref Ref) []string {
	k := c.resolve(ref)
	c.Fail(k.err)
	return k.values
}

func (c *Caller) resolve(ref Ref) known {
	if ref == None {
		return known{}
	}
	k := &c.known[ref]
	if k.done {
		return *k
	}
	k.done = true
	if ref < builtIns {
		k.values, k.err = c.builtIn(ref)
		k.values = slices.DeleteFunc(k.values, isEmpty)
		return *k
	}
	d := &c.table.defs[ref]
	for i := range d.sources {
		s := &d.sources[i]
		k.values, k.err = c.read(s)
		if k.values = s.refine(k.values); len(k.values) > 0 || k.err != nil {
			k.own = s.kind == "claim" || s.kind == "metadata" || s.kind == "header" || s.kind == "query"
			return *k
		}
	}
	k.values = d.fallback
	return *k
}

func isEmpty(s string) bool { return s == "" }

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

// network drops an address's port, and the host part of an IPv6 address, which
// one caller can change at will.
func network(address string) string {
	withPort, err := netip.ParseAddrPort(address)
	ip := withPort.Addr()
	if err != nil {
		if ip, err = netip.ParseAddr(address); err != nil {
			return address
		}
	}
	if ip = ip.Unmap(); ip.Is6() {
		return netip.PrefixFrom(ip, 64).Masked().String()
	}
	return ip.String()
}

// read returns a source's values in a slice that the caller may change.
func (c *Caller) read(s *source) (values []string, err error) {
	switch s.kind {
	case "claim":
		return c.Proxy.Claim(s.name), nil
	case "metadata":
		return c.Proxy.Metadata(s.name, s.path), nil
	case "attribute":
		return c.Proxy.Attribute(s.name), nil
	case "argument":
		return jsonValues(c.Arguments(), s.path)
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
	if values = slices.Compact(values); len(values) > 1 {
		return values[:1], fmt.Errorf("the %s %q is sent more than once", kind, name)
	}
	return values, nil
}

func (s *source) refine(values []string) []string {
	if s.split != "" {
		values = strings.Split(strings.Join(values, s.split), s.split)
	}
	for i, value := range values {
		if s.split != "" {
			value = strings.TrimSpace(value)
		}
		if s.pattern != nil {
			m := append(s.pattern.FindStringSubmatch(value), "")
			value = m[min(s.pattern.NumSubexp(), 1, len(m)-1)]
		}
		if s.lower {
			value = strings.ToLower(value)
		}
		values[i] = value
	}
	return slices.DeleteFunc(values, isEmpty)
}
