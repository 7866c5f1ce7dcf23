package envoy

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"mcplimit/policy"
	"mcplimit/policy/identity"
	"mcplimit/policy/provision"
)

// privateSource is the loopback address from which the filter connects to reach the private filter chain.
// The chain shares the clients' listener, so it takes no port that something else may need.
const privateSource = "127.109.99.112"

// complete is what only a complete configuration has.
type complete struct {
	Listen address
	// ListenersFile is where Envoy finds its listeners, if a Supervisor runs it.
	ListenersFile string
	// PrivateSource is the source address that picks the private filter chain of the listener.
	// PrivateSocket is set instead if the chain needs a listener of its own.
	PrivateSource, PrivateSocket string
	MaxMemory                    int64
	// Endpoints is a regular expression for the policy's endpoints, or "" for every path.
	Endpoints string
	// OpenSSE is one for the paths of the HTTP+SSE transport, if those skip the filter.
	OpenSSE string
	// StrictPaths is set if a path decides who gets in or which server answers.
	StrictPaths  bool
	Upstreams    []upstream
	VirtualHosts []virtualHost
	JWT          *jwt
	Authz        *authz
	CORS         *cors
}

func (c *config) standalone(p *policy.Policy, o *Options) error {
	var problems [6]error
	problems[0] = c.listenOn(o.Listen)
	problems[1] = c.pieces(p, o)
	c.Upstreams, problems[2] = o.upstreams()
	c.JWT, problems[3] = o.jwt(p)
	c.Authz, problems[4] = o.authz(p)
	c.CORS, problems[5] = o.cors()
	if err := errors.Join(problems[:]...); err != nil {
		return err
	}
	if c.callsItself() {
		return fmt.Errorf("--upstream is Envoy's own address, %s; give --listen another port than the server's", o.Listen)
	}
	c.MaxMemory = cmp.Or(o.MaxMemory, DefaultMaxMemory)
	if least := int64(64 << 20); c.MaxMemory < least {
		return errors.New("--max-memory: Envoy needs at least 64MiB")
	}
	if expressions := p.EndpointExpressions(); expressions != nil {
		// Some servers ignore what follows a semicolon, so such a path may be any endpoint.
		c.Endpoints = "(?i)(" + strings.Join(expressions, "|") + ")/*|.*;.*"
	}
	if o.AllowSSE {
		c.OpenSSE = sseExpression(p)
	}
	c.StrictPaths = c.JWT != nil || c.Authz != nil || c.Upstreams[0].Prefix != ""
	if err := errors.Join(c.route(o), c.provide(p, o)); err != nil {
		return err
	}
	if o.listenersFile != "" {
		// The filter has only one policy, whose name may change while old connections last.
		c.ListenersFile, c.Policy, c.Provides.Policy = o.listenersFile, "", ""
	}
	return nil
}

// callsItself reports whether a server has the listener's address, so that each request would go round in a loop.
func (c *config) callsItself() bool {
	return slices.ContainsFunc(c.Upstreams, func(u upstream) bool {
		server := u.Cluster.Addresses[0]
		if server.Host == "localhost" {
			server.Host, server.Named = "127.0.0.1", false
		}
		if server.Host == "127.0.0.1" && c.Listen.Host == "0.0.0.0" {
			server.Host = c.Listen.Host
		}
		// Port 0 stands for a free port, which is no server's.
		return server == c.Listen && (server.Port != 0 || server.Path != "")
	})
}

// dependsOnEndpoints reports whether Envoy would treat an endpoint wrongly that it has not been told.
func (c *config) dependsOnEndpoints() bool {
	rewritesThem := func(u upstream) bool { return u.Prefix == "" && u.Path != "" }
	return c.JWT != nil || slices.ContainsFunc(c.Upstreams, rewritesThem)
}

// listenOn reads --listen, and works out how the filter reaches the private filter chain.
func (c *config) listenOn(text string) (err error) {
	c.Listen, err = parseAddress("--listen", text, "0.0.0.0")
	if c.Listen.Host == "localhost" {
		c.Listen.Host, c.Listen.Named = "127.0.0.1", false
	}
	if c.Listen.Named {
		return fmt.Errorf("--listen %s: Envoy listens on an IP address, not a name; write one such as 127.0.0.1:8080", text)
	}
	ip, _ := netip.ParseAddr(c.Listen.Host) // it is invalid for a unix socket
	if !ip.Is4() {
		c.PrivateSocket = "@mcplimit-" + digest(text)
		c.CancelAt = "unix:" + c.PrivateSocket
		return err
	}
	if ip.IsUnspecified() {
		ip = netip.MustParseAddr("127.0.0.1")
	}
	c.PrivateSource = privateSource
	c.CancelAt = "http://" + ip.String() + ":%DOWNSTREAM_DIRECT_LOCAL_PORT%?from=" + privateSource
	return err
}

// digest returns a short name for a text, since the name of a socket has at most 107 bytes.
func digest(text string) string {
	sum := identity.Sum(text)
	return fmt.Sprintf("%x", sum[:8])
}

// provide narrows what the configuration says that it provides to what its own filters supply, and
// refuses a policy that needs more.
func (c *config) provide(p *policy.Policy, o *Options) error {
	provided := &c.Provides
	provided.IdleSeconds = int64(c.IdleTimeout.Seconds())
	provided.Attributes, provided.Namespaces = []string{"source.address"}, nil
	if c.JWT != nil {
		provided.Namespaces = union(provided.Namespaces, identity.JWTNamespace)
	}
	if c.dependsOnEndpoints() {
		// A long list would be sent anew with every request, since HTTP/2 remembers only 4 KiB of headers.
		endpoints := p.EndpointGlobs()
		if len(strings.Join(endpoints, `","`)) <= 1024 {
			provided.Endpoints = endpoints
		}
	}
	if c.Authz != nil {
		provided.Namespaces = union(provided.Namespaces, provision.AuthzNamespace)
		provided.Authz, provided.Headers = true, c.Authz.Headers
	}
	unknown := slices.Clone(o.Supplied)
	for _, sourced := range p.Identities.Origins() {
		byHand := slices.Contains(o.Supplied, sourced.Identity)
		unknown = slices.DeleteFunc(unknown, func(name string) bool { return name == sourced.Identity })
		for _, origin := range sourced.Origins {
			if origin.Kind == "attribute" && (byHand || !origin.IsOfPeer()) {
				provided.Attributes = union(provided.Attributes, origin.Name)
			}
			if namespace := origin.Namespace(); namespace != "" && byHand {
				provided.Namespaces = union(provided.Namespaces, namespace)
			}
		}
	}
	if len(unknown) > 0 {
		return fmt.Errorf("--supplied %s: the policy has no identity of that name that reads from Envoy", unknown[0])
	}
	return provided.Check(p)
}
