package envoy

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// plainPath matches a path that means the same to Envoy, to a regular expression's substitution and to a server.
var plainPath = regexp.MustCompile(`^(/[\w.~@:+-]+)*/?$`)

// upstream is an MCP server.
type upstream struct {
	Cluster cluster
	// Prefix is the path under which clients reach it, or "" if it gets all that no other does.
	Prefix string
	// Path is the server's own path for that, or "" if the path is passed on as it came.
	Path string
	// Authority is the Host that the server knows as its own.
	Authority string
	// Remote is set for a URL of a server that probably tells its sites apart by Host.
	Remote bool
}

const streamsSuffix = "-streams"

// StreamsCluster returns a second cluster for the server, by which Envoy counts the streams that never end.
func (u upstream) StreamsCluster() cluster {
	u.Cluster.Name += streamsSuffix
	return u.Cluster
}

// upstreams returns the servers in the order in which their paths are tried, the longest first.
func (o *Options) upstreams() ([]upstream, error) {
	var all []upstream
	for text := range strings.SplitSeq(o.Upstream, ",") {
		u, err := o.upstream(strings.TrimSpace(text))
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(all, func(other upstream) bool { return strings.EqualFold(other.Prefix, u.Prefix) }) {
			return nil, fmt.Errorf("--upstream is given twice for the path %s; give each server its own, as in --upstream /github/mcp=URL",
				cmp.Or(u.Prefix, "/"))
		}
		u.Cluster.Name = "upstream"
		if len(all) > 0 {
			u.Cluster.Name += "-" + strconv.Itoa(len(all)+1)
		}
		all = append(all, u)
	}
	slices.SortStableFunc(all, func(a, b upstream) int { return len(b.Prefix) - len(a.Prefix) })
	return all, nil
}

// upstream reads [PATH=]ADDRESS or [PATH=]URL.
func (o *Options) upstream(text string) (u upstream, err error) {
	server := text
	if strings.HasPrefix(text, "/") {
		u.Prefix, server, _ = strings.Cut(text, "=")
		if server == "" || !plainPath.MatchString(u.Prefix) {
			return u, fmt.Errorf("--upstream %s: write a plain path and its server, as in /github/mcp=http://127.0.0.1:3001/mcp", text)
		}
		u.Prefix = strings.TrimSuffix(u.Prefix, "/")
	}
	if !strings.Contains(server, "://") {
		u.Cluster, err = parseCluster("", "--upstream", server)
		if err != nil {
			return u, fmt.Errorf("--upstream %s: write HOST:PORT, a URL such as http://127.0.0.1:3000/mcp, or unix:PATH", server)
		}
		u.Authority = u.Cluster.Addresses[0].authority()
		return u, nil
	}
	parsed, err := parseURL("--upstream", server)
	if err != nil {
		return u, err
	}
	if !plainPath.MatchString(parsed.EscapedPath()) {
		return u, fmt.Errorf("--upstream %s: the path may have only letters, digits and _.~@:+-", server)
	}
	if parsed.Path != "/" {
		u.Path = parsed.Path
	}
	u.Authority = parsed.Host
	u.Remote = parsed.Scheme == "https" || !IsLoopback(parsed.Hostname())
	u.Cluster, err = o.clusterAt("", "--upstream", parsed)
	return u, err
}

// authority returns the Host of a request that is sent straight to the address.
func (a address) authority() string {
	if a.Path != "" {
		return "localhost"
	}
	return net.JoinHostPort(a.Host, strconv.FormatUint(a.Port, 10))
}

// IsLoopback reports whether a host, written without a port, is this machine.
func IsLoopback(host string) bool {
	ip, _ := netip.ParseAddr(host) // a name gives the zero address
	return strings.EqualFold(host, "localhost") || ip.IsLoopback()
}
