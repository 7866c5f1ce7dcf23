package identity

import (
	"slices"

	"github.com/tidwall/gjson"

	"mcplimit/internal/catalog"
	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
)

// Proxy is what the proxy knows of a request beyond its headers. A list gives
// several values, a boolean its text, and a number what FormatNumber returns.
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
	// Tools is what has been learnt from tool lists. It may be nil.
	Tools *catalog.Tools
	// AssumedHints, if not nil, are those of a tool that is described or was captured.
	AssumedHints *mcp.Hints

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
	// assumed values were given by name, and defaulted ones are the policy's default.
	assumed, defaulted bool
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
	return c.Sending(mcp.Request{Method: mcp.ToolsCall, Name: tool})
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
		if d.inputs&(OnCall|OnArguments) != 0 && !c.known[i].assumed {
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

// Hints returns the annotations of the tool that is called. If no list that has
// passed had the tool, listed is false and they are MCP's defaults.
func (c *Caller) Hints() (_ mcp.Hints, listed bool) {
	if c.AssumedHints != nil {
		return *c.AssumedHints, true
	}
	if c.Tools == nil {
		return mcp.DefaultHints, false
	}
	listing, listed := c.Tools.Get(catalog.ToolKey{Endpoint: c.Endpoint, Name: c.Request.Name})
	if !listed {
		return mcp.DefaultHints, false
	}
	return listing.Hints, true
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
	c.Fail(err)
	if len(values) == 0 {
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
		k.values = s.refine(k.values)
		if len(k.values) > 0 || k.err != nil {
			k.own = s.own()
			return *k
		}
	}
	k.values, k.defaulted = d.fallback, d.fallback != nil
	return *k
}

func isEmpty(s string) bool { return s == "" }
