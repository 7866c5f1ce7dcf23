// Package identity answers who is calling and what they call: the names that a
// policy defines, and their values for one request.
package identity

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"mcplimit/internal/rawjson"
	"mcplimit/policy/conf"
)

// Ref refers to an identity of one Table.
type Ref int

// The built-in identities.
const (
	Address Ref = iota
	Token
	Peer
	Session
	Route
	Method
	Tool
	builtIns
)

// None is the Ref of no identity. It never has a value.
const None Ref = -1

// Inputs is a set of the things that an identity's value depends on.
type Inputs uint8

// The inputs. The endpoint and the route are always known, and need none.
const (
	OnCaller    Inputs = 1 << iota // headers, query, metadata, attributes
	OnCall                         // the method and the tool
	OnArguments                    // a tool's arguments, and the call's _meta
	OnBody                         // the body of a plain HTTP request
)

// JWTNamespace is where Envoy's jwt_authn filter leaves verified claims.
const JWTNamespace = "envoy.filters.http.jwt_authn"

// The Envoy attributes behind the built-in identities.
var builtInAttributes = [builtIns][]string{
	Address: {"source.address"},
	Peer:    {"connection.uri_san_peer_certificate", "connection.dns_san_peer_certificate", "connection.subject_peer_certificate"},
	Route:   {"xds.route_name"},
}

// Table holds the identities of one policy. It does not change once the policy is read.
type Table struct {
	defs []definition
	// These are worked out on first use, when the policy has been read.
	marks func() string
	needs func() Needs
}

type definition struct {
	name     string
	sources  []source // none for built-ins and for names in endpoints
	fallback []string
	inputs   Inputs
	secret   bool
	named    bool     // something in the policy refers to it
	own      bool     // one of its sources tells who the caller is
	compared []string // the values that conditions name
}

type source struct {
	kind      string
	name      string // of the claim, namespace, attribute, header or query parameter
	path      rawjson.Path
	other     Ref
	otherNode conf.Node
	pattern   *regexp.Regexp
	lower     bool
	split     string
	claimPath *claimPath        // nil unless the name of a claim has placeholders
	mapping   map[string]string // replaces values
}

var (
	sourceKinds    = []string{"claim", "metadata", "attribute", "header", "query", "argument", "meta", "body", "identity"}
	sourceOptions  = []string{"pattern", "lower", "split", "map", "default", "secret"}
	credentialName = regexp.MustCompile(`(?i)key|token|secret|passw|auth|cookie|credential|session|signature|bearer|jwt|cert|access.?code|(^|[^a-z])(sig|pwd|otp|hmac)($|[^a-z])`)
	headerName     = regexp.MustCompile(`^:?[\w!#$%&'*+.^|~-]+$`)
)

// scopeClaims are those in which tokens have all their scopes as one string, with spaces between them.
var scopeClaims = []string{"scope", "scp"}

// LooksSecret reports whether a name is that of a credential.
func LooksSecret(name string) bool { return credentialName.MatchString(name) }

// NewTable returns a table of the built-in identities.
func NewTable() *Table {
	t := &Table{defs: []definition{
		Address: {name: "address", inputs: OnCaller},
		Token:   {name: "token", inputs: OnCaller, secret: true},
		Peer:    {name: "peer", inputs: OnCaller},
		Session: {name: "session", inputs: OnCaller, secret: true},
		Route:   {name: "route"},
		Method:  {name: "method", inputs: OnCall},
		Tool:    {name: "tool", inputs: OnCall},
	}}
	t.marks = sync.OnceValue(t.writeMarks)
	t.needs = sync.OnceValue(t.findNeeds)
	return t
}

func (t *Table) find(name string) Ref {
	return Ref(slices.IndexFunc(t.defs, func(d definition) bool { return d.name == name }))
}

func (t *Table) names() []string {
	names := make([]string, len(t.defs))
	for i, d := range t.defs {
		names[i] = d.name
	}
	return names
}

// Capture defines the identity that {name} in an endpoint stands for.
func (t *Table) Capture(name string, at conf.Node) Ref {
	ref := t.find(name)
	if ref == None {
		t.defs = append(t.defs, definition{name: name, secret: LooksSecret(name)})
		return Ref(len(t.defs) - 1)
	}
	if ref < builtIns {
		at.Errorf("{%s} is a built-in identity; choose another name", name)
	}
	return ref
}

// Define reads the policy's identity section.
func (t *Table) Define(section conf.Node) {
	for _, e := range section.Entries() {
		if t.find(e.Name) != None {
			e.Key.Errorf("%q is built in or defined by an endpoint; choose another name", e.Name)
			continue
		}
		d := definition{name: e.Name, secret: LooksSecret(e.Name)}
		for _, n := range e.Value.List() {
			d.addSource(n)
		}
		t.defs = append(t.defs, d)
	}
	linked := make([]bool, len(t.defs))
	for ref := range t.defs {
		t.link(Ref(ref), nil, linked)
	}
}

func (d *definition) addSource(n conf.Node) {
	f := n.Fields(slices.Concat(sourceKinds, sourceOptions)...)
	kind := f.OneOf(n, sourceKinds...)
	s := source{kind: kind.Name, other: None, lower: f.Get("lower").Bool(), split: f.Get("split").Text()}
	d.inputs |= s.read(kind.Value)
	d.secret = d.secret || f.Get("secret").Bool() || s.kind != "metadata" && LooksSecret(s.name) || LooksSecret(s.path.String())
	s.pattern, _ = conf.Parse(f.Get("pattern"), regexp.Compile)
	if s.kind == "claim" && slices.Contains(scopeClaims, s.name) && s.split == "" && s.pattern == nil {
		s.split = " "
	}
	s.readMap(f.Get("map"))
	if d.fallback == nil {
		for _, value := range f.Get("default").List() {
			d.fallback = append(d.fallback, value.Text())
		}
	}
	d.sources, d.own = append(d.sources, s), d.own || s.own()
}

func (s *source) readMap(n conf.Node) {
	for _, e := range n.Entries() {
		from := e.Name
		if s.lower {
			from = strings.ToLower(from)
		}
		if s.mapping == nil {
			s.mapping = map[string]string{}
		} else if s.mapping[from] != "" {
			e.Key.Errorf("in lower case this value is here twice; keep one")
		}
		s.mapping[from] = e.Value.Text()
	}
}

// metaPath returns the path from a call's params to a member of its _meta. The prefix of
// a key, up to its slash, may have dots. After the slash, a dot leads into the member.
func metaPath(name string) rawjson.Path {
	prefix := name[:strings.LastIndex(name, "/")+1]
	keys := strings.Split(name[len(prefix):], ".")
	keys[0] = prefix + keys[0]
	return append(rawjson.Path{"_meta"}, keys...)
}

// read takes in what the source names, and returns what it depends on.
func (s *source) read(n conf.Node) Inputs {
	switch s.kind {
	case "metadata":
		f := n.Fields("namespace", "path")
		s.name = f.Need(n, "namespace", "envoy.filters.http.ext_authz").Text()
		s.path = f.Need(n, "path", "key_id").Member()
	case "argument":
		s.path = n.Path()
		return OnArguments
	case "meta":
		s.name = n.Text()
		s.path = metaPath(s.name)
		n.Warnf("callers can send any value in _meta; "+
			"rely on %q only to tell apart the users of a client that you trust", s.name)
		return OnArguments
	case "claim":
		s.name = n.Text()
		s.claimPath = readClaimPath(n, s.name)
	case "body":
		s.path = n.Path()
		return OnBody
	case "identity":
		s.otherNode = n
		return 0
	case "header", "query":
		s.name = n.Text()
		if s.kind == "header" && s.name != "" {
			s.name = HeaderName(n)
		}
		n.Warnf("callers can send any value in the %s %q; rely on it only if a filter before mcplimit sets or checks it", s.kind, s.name)
	default:
		s.name = n.Text()
	}
	return OnCaller
}

// HeaderName reads the name of an HTTP header, in lower case.
func HeaderName(n conf.Node) string {
	name := strings.ToLower(n.Text())
	if name != "" && !headerName.MatchString(name) {
		n.Errorf("%q is not a header name; write one such as x-api-key", name)
	}
	return HeaderKey(name)
}

// HeaderKey returns the name under which a proxy shows a header.
func HeaderKey(name string) string {
	name = strings.ToLower(name)
	if name == "host" {
		return ":authority"
	}
	return name
}

// link resolves the sources that read other identities, and passes on what
// those depend on and whether they are secret.
func (t *Table) link(ref Ref, within []Ref, linked []bool) {
	if linked[ref] {
		return
	}
	d := &t.defs[ref]
	within = append(within, ref)
	for i := range d.sources {
		s := &d.sources[i]
		if s.claimPath != nil {
			t.linkClaimPath(s.claimPath, within, linked)
			d.inputs |= t.Inputs(s.claimPath.refs...)
		}
		other := t.Lookup(s.otherNode)
		if slices.Contains(within, other) {
			s.otherNode.Errorf("%q is defined in terms of itself; read it from a claim, a header or another source", d.name)
		} else if other != None {
			t.link(other, within, linked)
			s.other = other
			d.inputs |= t.defs[other].inputs
			d.secret = d.secret || t.defs[other].secret
		}
	}
	linked[ref] = true
}

// Lookup returns the identity that a node names, and complains if there is none.
func (t *Table) Lookup(n conf.Node) Ref { return t.lookupName(n.Text(), n) }

func (t *Table) lookupName(name string, n conf.Node) Ref {
	if name == "" {
		return None
	}
	ref := t.find(name)
	if ref == None {
		example := ""
		if conf.Nearest(name, t.names()) == "" {
			example = fmt.Sprintf(", as in %s: {claim: sub}", name)
		}
		n.Errorf("the identity %q is not defined; add it under identity%s, or %s", name, example, conf.Suggest(name, t.names()))
		return None
	}
	t.defs[ref].named = true
	return ref
}

// LookupAll reads a list of identities. Their order makes no difference.
func (t *Table) LookupAll(n conf.Node) (refs []Ref) {
	for _, name := range n.List() {
		if ref := t.Lookup(name); ref != None && slices.Contains(refs, ref) {
			name.Errorf("%q is listed twice; keep one", t.Name(ref))
		} else {
			refs = append(refs, ref)
		}
	}
	slices.SortFunc(refs, func(a, b Ref) int { return strings.Compare(t.Name(a), t.Name(b)) })
	return refs
}

// RefersTo reports whether anything in the policy names the identity.
func (t *Table) RefersTo(ref Ref) bool { return t.defs[ref].named }

// Name returns an identity's name.
func (t *Table) Name(ref Ref) string {
	if ref == None {
		return ""
	}
	return t.defs[ref].name
}

// Inputs returns what the values of these identities depend on.
func (t *Table) Inputs(refs ...Ref) (inputs Inputs) {
	for _, ref := range refs {
		if ref != None {
			inputs |= t.defs[ref].inputs
		}
	}
	return inputs
}

// Needs lists what the proxy must send for the identities to have values.
type Needs struct {
	Attributes []string
	Namespaces []string // of dynamic metadata
}

// Needs returns what this table reads from the proxy. Its lists are shared: do not modify them.
func (t *Table) Needs() Needs { return t.needs() }

func (t *Table) findNeeds() (needs Needs) {
	for i, d := range t.defs {
		if ref := Ref(i); ref == Address || ref < builtIns && d.named {
			needs.Attributes = append(needs.Attributes, builtInAttributes[ref]...)
		}
		for _, s := range d.sources {
			switch s.kind {
			case "attribute":
				needs.Attributes = append(needs.Attributes, s.name)
			case "metadata":
				needs.Namespaces = append(needs.Namespaces, s.name)
			case "claim":
				needs.Namespaces = append(needs.Namespaces, JWTNamespace)
			}
		}
	}
	slices.Sort(needs.Attributes)
	slices.Sort(needs.Namespaces)
	return Needs{slices.Clip(slices.Compact(needs.Attributes)), slices.Clip(slices.Compact(needs.Namespaces))}
}
