package simulate

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
	"mcplimit/policy"
	"mcplimit/policy/identity"
)

// Values holds one or more values for each name.
type Values map[string][]string

// Call describes a caller and what they send, the same way for every command.
type Call struct {
	// Identities go by the policy's names, and take the place of their sources.
	Identities Values `json:"identities,omitempty"`
	// Claims and Headers are read by the sources of the other identities.
	Claims  Values `json:"claims,omitempty"`
	Headers Values `json:"headers,omitempty"`

	Tool string `json:"tool,omitempty"`
	// Hints are the annotations that the server lists for the tool. Without any, it has not been listed.
	Hints []string `json:"hints,omitempty"`
	// Method is the JSON-RPC method, by default tools/call.
	Method string `json:"method,omitempty"`
	// Arguments is JSON: a tool's arguments, or another method's params.
	Arguments string `json:"arguments,omitempty"`
	// Path may begin with an HTTP method. By default it is an endpoint's.
	Path string `json:"path,omitempty"`
	// Body is that of a plain HTTP request.
	Body string `json:"body,omitempty"`
}

// Request is a call as a proxy would show it.
type Request struct {
	Policy  *policy.Policy
	Headers mcp.Headers
	Body    string
	Assumed []identity.Assumed
	// Hints is nil for a tool that has not been listed.
	Hints  *mcp.Hints
	claims claims
}

// claims is a proxy that has verified a token, and knows nothing else.
type claims Values

func (claims) Attribute(string) []string          { return nil }
func (claims) Metadata(string, []string) []string { return nil }
func (c claims) Claim(name string) []string       { return slices.Clone(c[name]) }

// ErrNoTool is returned, with a request that is good for its caller alone, if a call to an endpoint names nothing to call.
var ErrNoTool = errors.New("nothing is called; name a tool, a method, or the path of a plain request")

// Under returns the request that the call is under a policy.
func (c *Call) Under(p *policy.Policy) (*Request, error) {
	r := &Request{Policy: p, claims: claims(c.Claims)}
	if err := r.identify(c); err != nil {
		return nil, err
	}
	if c.Hints != nil {
		hints, err := mcp.ParseHints(c.Hints)
		if err != nil {
			return nil, err
		}
		r.Hints = &hints
	}
	method, path := "", strings.TrimSpace(c.Path)
	if words := strings.Fields(path); len(words) == 2 {
		method, path = strings.ToUpper(words[0]), words[1]
	}
	if path == "" {
		path = r.Route()
	} else if !strings.HasPrefix(path, "/") || strings.Contains(path, " ") {
		return nil, fmt.Errorf("%q is not a path; write one such as /mcp or POST /auth/email", c.Path)
	}
	if p.Begin(mcp.Headers{{Name: ":path", Value: path}}, r.claims).Endpoint == "" {
		return r, r.plain(c, method, path)
	}
	return r, r.message(c, method, path)
}

// Route returns the path of the endpoint that the assumed identities lead to.
func (r *Request) Route() string {
	path, blank := r.Policy.PathFor(r.Assumed)
	r.Assumed = append(r.Assumed, blank...)
	return path
}

func (r *Request) identify(c *Call) error {
	for _, name := range slices.Sorted(maps.Keys(c.Headers)) {
		for _, value := range c.Headers[name] {
			r.header(identity.HeaderKey(name), value)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.Claims)) {
		if !r.Policy.Identities.ReadsClaim(name) {
			return fmt.Errorf("no identity of the policy reads the claim %q; name it as the policy does", name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.Identities)) {
		a, err := r.Policy.Identities.Describe(name, c.Identities[name])
		switch value := strings.Join(a.Values, ""); {
		case err != nil:
			return err
		case a.Ref == identity.Tool || a.Ref == identity.Method:
			return fmt.Errorf("the %[1]s is part of the call, not of the caller; give it as the option %[1]s", name)
		case a.Ref == identity.Token && value != "": // as a header, which other identities may read
			r.header("authorization", "Bearer "+strings.TrimPrefix(value, "Bearer "))
		case a.Ref == identity.Session && value != "":
			r.header("mcp-session-id", value)
		default:
			r.Assumed = append(r.Assumed, a)
		}
	}
	return nil
}

func (r *Request) header(name, value string) {
	r.Headers = append(r.Headers, mcp.Header{Name: name, Value: strings.TrimSpace(value)})
}

// Send completes the request with its method, path and body.
func (r *Request) Send(method, path, media, body string) {
	r.Body = body
	r.header(":method", method)
	r.header(":path", path)
	if body != "" && r.Headers.Get("content-type") == "" {
		r.header("content-type", media)
	}
}

func (r *Request) plain(c *Call, method, path string) error {
	if c.Tool+c.Method+c.Arguments != "" {
		return fmt.Errorf("%s is not an endpoint of the policy, so it takes no tool, method or arguments", path)
	}
	media, usual := mcp.JSON, http.MethodGet
	if c.Body != "" {
		usual = http.MethodPost
	}
	if gjson.Parse(c.Body).Type != gjson.JSON {
		media = "application/x-www-form-urlencoded"
	}
	r.Send(cmp.Or(method, usual), path, media, c.Body)
	return nil
}

func (r *Request) message(c *Call, verb, path string) error {
	method, params := cmp.Or(c.Method, mcp.ToolsCall), cmp.Or(strings.TrimSpace(c.Arguments), "{}")
	switch {
	case c.Body != "":
		return fmt.Errorf("%s is an endpoint of the policy; give a tool and its arguments, not a body", path)
	case c.Tool != "" && method != mcp.ToolsCall:
		return fmt.Errorf("%s calls no tool; give either the tool or the method", method)
	case !gjson.Valid(params) || params[0] != '{':
		return errors.New(`the arguments are not a JSON object; write them as in {"limit": 10}`)
	}
	if method == http.MethodGet || method == http.MethodDelete {
		verb = method
	}
	if verb != "" && verb != http.MethodPost {
		r.Send(verb, path, "", "")
		return nil
	}
	if method == mcp.ToolsCall {
		r.Send(http.MethodPost, path, mcp.JSON, ToolCall(c.Tool, params, 0))
		if c.Tool == "" {
			return ErrNoTool
		}
		return nil
	}
	id := `"id":` + string(ID) + `,`
	if strings.HasPrefix(method, "notifications/") {
		id = ""
	}
	r.Send(http.MethodPost, path, mcp.JSON, `{"jsonrpc":"2.0",`+id+`"method":`+rawjson.Quote(method)+`,"params":`+params+`}`)
	return nil
}

// ID is the id of a described request.
const ID mcp.ID = "1"

// ToolCall returns the body of a call, of at least size bytes. arguments is JSON, or "" for none.
func ToolCall(tool, arguments string, size int) string {
	name := `,"arguments":`
	if arguments == "" {
		name = ""
	}
	return Pad(`{"jsonrpc":"2.0","id":`+string(ID)+`,"method":"tools/call","params":{"name":`+rawjson.Quote(tool)+name+arguments+`}}`, size)
}

// Pad brings a JSON object up to size bytes with white space.
func Pad(object string, size int) string {
	if len(object) >= size || !strings.HasSuffix(object, "}") {
		return object
	}
	return object[:len(object)-1] + strings.Repeat(" ", size-len(object)) + "}"
}

// Place returns the request as the policy sees it, without running it.
func (r *Request) Place() (policy.Request, error) {
	q := r.Policy.Begin(r.Headers, r.claims)
	r.assume(q.Caller)
	q.Body = r.Body
	if q.Endpoint == "" || r.Body == "" {
		return q, nil
	}
	err := rawjson.Check(r.Body, mcp.ReplyDepth)
	if err == nil {
		q.Request, err = mcp.ParseRequest(gjson.Parse(r.Body))
	}
	return q, err
}

func (r *Request) assume(c *identity.Caller) {
	c.Assume(r.Assumed)
	c.AssumedHints = r.Hints
}

// numbered gives a request in a session an id of its own, as a client must.
func (r *Request) numbered(n uint64) string {
	if r.Headers.Session() == "" {
		return r.Body
	}
	return strings.Replace(r.Body, `"id":`+string(ID)+`,"method"`, `"id":`+strconv.FormatUint(n, 10)+`,"method"`, 1)
}
