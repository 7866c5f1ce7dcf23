package envoy

import (
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// virtualHost holds the routes for some values of Host.
type virtualHost struct {
	Name    string
	Domains []string
	Routes  []route
}

// route leads some paths to a server.
type route struct {
	// Paths is a regular expression, or "" for every path.
	Paths   string
	Cluster string
	// Host replaces the client's, unless it is "".
	Host    string
	Rewrite *rewrite
}

// ForStreams returns the route by way of the server's StreamsCluster.
func (r route) ForStreams() route {
	r.Cluster += streamsSuffix
	return r
}

// rewrite changes a request's path.
type rewrite struct{ Pattern, Substitution string }

// route works out the virtual hosts.
//
// A server on loopback guards itself against DNS rebinding by refusing any Host but its own. So Host is
// rewritten only for the names that the operator vouches for, and the guard still sees all others.
func (c *config) route(o *Options) error {
	named, err := o.namedHosts()
	if err != nil {
		return err
	}
	add := func(name string, domains []string, rewrites func(upstream) bool) {
		host := virtualHost{Name: name, Domains: domains}
		for _, u := range c.Upstreams {
			host.Routes = append(host.Routes, c.routesTo(u, rewrites(u))...)
		}
		c.VirtualHosts = append(c.VirtualHosts, host)
	}
	if len(named) > 0 {
		add("named", named, func(upstream) bool { return true })
	}
	// Envoy's own addresses mean nothing to a remote server, and no DNS rebinding can produce them.
	isRemote := func(u upstream) bool { return u.Remote }
	own := []string{"localhost", "127.0.0.1", "[::1]"}
	if ip, err := netip.ParseAddr(c.Listen.Host); err == nil && !ip.IsUnspecified() {
		own = union(own, bracket(c.Listen.Host))
	}
	own = slices.DeleteFunc(own, func(host string) bool { return slices.Contains(named, host) })
	if slices.Contains(named, "*") {
		return nil
	}
	if len(own) > 0 && slices.ContainsFunc(c.Upstreams, isRemote) {
		add("local", own, isRemote)
	}
	add("mcp", []string{"*"}, func(upstream) bool { return false })
	return nil
}

func (c *config) routesTo(u upstream, rewritesHost bool) []route {
	rest := route{Cluster: u.Cluster.Name}
	if rewritesHost {
		rest.Host = u.Authority
	}
	if u.Prefix != "" {
		prefix := "(?i)^" + regexp.QuoteMeta(u.Prefix)
		rest.Paths = prefix + "(/.*)?"
		switch {
		case strings.HasSuffix(u.Path, "/"):
			rest.Rewrite = &rewrite{prefix + "/*(.*)$", u.Path + `\1`}
		case u.Path != "":
			rest.Rewrite = &rewrite{prefix + "(?:/*|(/.*))$", u.Path + `\1`}
		}
		return []route{rest}
	}
	if u.Path == "" {
		return []route{rest}
	}
	// The URL is that of the server's endpoint, so the policy's endpoints lead there. Other paths stay.
	endpoints := rest
	endpoints.Paths, endpoints.Rewrite = c.Endpoints, &rewrite{"^.*$", u.Path}
	if c.Endpoints == "" {
		return []route{endpoints}
	}
	return []route{endpoints, rest}
}

// namedHosts returns the hosts of --host and --resource, in lower case and without ports.
func (o *Options) namedHosts() ([]string, error) {
	var hosts []string
	for _, text := range o.Hosts {
		parsed, err := url.Parse("//" + strings.ToLower(text))
		if err != nil || parsed.Host != strings.ToLower(text) || !isHost(parsed.Hostname()) {
			return nil, fmt.Errorf("--host %s: write the host that clients ask for, such as mcp.example.com, without scheme or path", text)
		}
		hosts = union(hosts, bracket(parsed.Hostname()))
	}
	if resource, err := url.Parse(o.Resource); err == nil && resource.Host != "" {
		hosts = union(hosts, bracket(strings.ToLower(resource.Hostname())))
	}
	return hosts, nil
}

func isHost(name string) bool {
	_, err := netip.ParseAddr(name)
	return err == nil || hostName.MatchString(name)
}

// bracket writes a host as it is in a URL.
func bracket(host string) string {
	if strings.Contains(host, ":") {
		return "[" + host + "]"
	}
	return host
}
