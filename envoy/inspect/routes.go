package inspect

import (
	"regexp"
	"slices"
	"strings"

	"mcplimit/internal/glob"
	"mcplimit/policy"
)

// route is one way through Envoy, with every level that can set something for it.
type route struct {
	node
	host      *host
	chain     *chain
	filter    node // absent if the listener is not among the files
	overrides node // the filter's, for this route
	policy    *policy.Policy
	unseen    string // the name of its policy, if that was not given
}

// host is a virtual host.
type host struct {
	node
	table  node
	routes []node
	takes  []func(path string) bool // for each route
}

func (in *inspection) checkTable(c *chain, table node) {
	for _, n := range table.list("virtual_hosts") {
		h := &host{node: n, table: table, routes: n.list("routes")}
		for _, route := range h.routes {
			h.takes = append(h.takes, matcher(route))
		}
		if c.filters != nil {
			h.get("matcher").Warnf("the routes in a matcher were not checked; write them as routes to have them checked")
			in.reach.partial = in.reach.partial || h.has("matcher")
		}
		misplaced := first(h.get("metadata.filter_metadata").key(namespace), table.get("metadata.filter_metadata").key(namespace))
		if misplaced.Present() && !slices.ContainsFunc(c.filters, readsWiderMetadata) {
			misplaced.Errorf("only a route's own metadata reaches mcplimit; move this policy into each route")
		}
		limited := map[string]*route{} // by cluster
		var open []node
		for i, n := range h.routes {
			routes := in.through(c, table, h, n)
			if routes == nil {
				open = append(open, n)
			}
			for _, r := range routes {
				in.checkRoute(r)
				if !n.has("route") {
					continue
				}
				serves := r.servesMCP(i)
				in.reach.note(r, serves)
				if !serves {
					continue
				}
				for _, cluster := range clustersOf(n) {
					limited[cluster.Scalar()] = r
				}
				in.checkEndpoint(r)
			}
		}
		h.checkWaysAround(limited, open)
	}
}

// through returns the route once for each mcplimit filter that it passes.
func (in *inspection) through(c *chain, table node, h *host, n node) (routes []*route) {
	written := n.get("metadata.filter_metadata").key(namespace)
	if !c.Present() && written.Present() {
		return []*route{{node: n, host: h, chain: c}}
	}
	for _, filter := range c.filters {
		own := perFilter(filter.text("name"), n, h.node, table)
		if !enabled(filter, own) {
			continue
		}
		routes = append(routes, &route{node: n, host: h, chain: c, filter: filter, overrides: first(own.get("overrides"), own.get("config.overrides"))})
	}
	if len(routes) > 1 {
		routes[1].filter.Warnf("a route passes two mcplimit filters, so a policy that both pick counts each call twice; keep one")
	}
	if routes == nil && written.Present() {
		in.reach.explained = true
		written.Errorf("this policy is not enforced, since the route passes no mcplimit filter; add the filter, or enable it here")
	}
	return routes
}

// enabled reports whether a filter runs, given the settings that a route has for it.
func enabled(filter, own node) bool {
	if !own.Present() {
		return !filter.get("disabled").yes()
	}
	return !own.get("disabled").yes() && !own.get("config.disabled").yes()
}

// clustersOf returns the names of the clusters that a route sends to.
func clustersOf(route node) []node {
	if name := route.get("route.cluster"); name.Present() {
		return []node{name}
	}
	var names []node
	for _, weighted := range route.list("route.weighted_clusters.clusters") {
		names = append(names, weighted.get("name"))
	}
	return names
}

// checkSplits finds a share of the route's traffic for which the filter is turned off.
func (r *route) checkSplits() {
	for _, weighted := range r.list("route.weighted_clusters.clusters") {
		own := perFilter(r.filter.text("name"), weighted)
		if own.Present() && !enabled(r.filter, own) {
			own.Errorf("this share of the calls does not pass mcplimit; enable the filter for it")
		}
	}
}

// perFilter returns a filter's configuration at the first level that has one.
func perFilter(name string, levels ...node) (own node) {
	for _, level := range levels {
		own = first(own, level.get("typed_per_filter_config").key(name))
	}
	return own
}

// servesMCP reports whether the route, which has this index, may lead to an endpoint.
func (r *route) servesMCP(index int) bool {
	if r.policy == nil {
		return !r.overrides.has("processing_mode") || r.requestMode() == buffered
	}
	endpoints := r.policy.EndpointGlobs()
	return endpoints == nil || slices.ContainsFunc(endpoints, func(endpoint string) bool {
		pattern := "*"
		if match := r.get("match"); match.has("path") {
			pattern = strings.TrimSuffix(match.text("path"), "/")
		} else if prefix := first(match.get("prefix"), match.get("path_separated_prefix")); prefix.Present() {
			pattern = strings.TrimSuffix(prefix.Scalar(), "/") + "*"
		}
		return glob.New(strings.ToLower(pattern)).Overlaps(glob.New(endpoint)) && r.host.taker(strings.ReplaceAll(endpoint, "*", "any")) >= index
	})
}

// taker returns the index of the first route that takes every request for a path, or the number of routes.
func (h *host) taker(path string) int {
	if i := slices.IndexFunc(h.takes, func(takes func(string) bool) bool { return takes(path) }); i >= 0 {
		return i
	}
	return len(h.routes)
}

// matcher returns a function that reports whether a route takes every request for a path.
func matcher(route node) func(path string) bool {
	match := route.get("match")
	exact, prefix, folder := match.text("path"), match.text("prefix"), match.text("path_separated_prefix")
	switch {
	case slices.ContainsFunc([]string{"headers", "query_parameters", "dynamic_metadata", "runtime_fraction"}, match.has):
		return func(string) bool { return false }
	case match.has("prefix"):
		return func(path string) bool { return strings.HasPrefix(path, prefix) }
	case folder != "":
		return func(path string) bool { return strings.HasPrefix(path+"/", folder+"/") }
	case match.has("safe_regex"):
		if pattern, err := regexp.Compile("^(?:" + match.text("safe_regex.regex") + ")$"); err == nil { // Envoy reports a bad one
			return pattern.MatchString
		}
	}
	return func(path string) bool { return path == exact }
}

// pathRewrites are the fields by which a route gives the server another path than the client sent.
var pathRewrites = []string{"prefix_rewrite", "regex_rewrite", "path_rewrite", "path_rewrite_policy"}

// checkWaysAround looks for routes by which calls reach a limited server without limits. open are those that skip the filter.
func (h *host) checkWaysAround(limited map[string]*route, open []node) {
	behind := func(n node) *route {
		for _, cluster := range clustersOf(n) {
			if r := limited[cluster.Scalar()]; r != nil {
				return r
			}
		}
		return nil
	}
	for _, n := range open {
		r := behind(n)
		switch {
		case r == nil || !r.filter.Present():
		case matcher(n)("/any") || r.policy != nil && leadsToEndpoint(n, r.policy):
			n.Warnf("this route reaches the MCP server without passing mcplimit, as /mcp/ or /MCP may; enable the filter on it, or narrow its match")
		case slices.ContainsFunc(pathRewrites, n.get("route").has):
			n.Warnf("this route reaches the MCP server without passing mcplimit, and its rewrite may lead to an endpoint; enable the filter on it")
		}
	}
	i := h.taker("/sse")
	if i == len(h.routes) {
		return
	}
	blocks := func(filter node) bool { return filter.text("name") == "http-sse" } // as the waypoint's manifest has it
	if r := behind(h.routes[i]); r != nil && !slices.ContainsFunc(r.chain.list("http_filters"), blocks) &&
		(r.policy == nil || !slices.Contains(r.policy.EndpointGlobs(), "/sse")) {
		h.routes[i].Warnf("this route leads to the server's /sse, where calls by the HTTP+SSE transport have no limits; block /sse and /messages before it")
	}
}

func leadsToEndpoint(n node, p *policy.Policy) bool {
	return slices.ContainsFunc(p.EndpointGlobs(), func(endpoint string) bool { return matcher(n)(endpoint + "/") })
}
