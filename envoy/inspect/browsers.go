package inspect

import (
	"slices"
	"strings"
)

// browserHeaders are those that a client in a browser needs, and can read only if they are exposed.
var browserHeaders = []string{"mcp-session-id", "www-authenticate", "retry-after"}

// checkBrowsers warns if a client in a browser could not read mcplimit's replies on a route to an MCP endpoint. They
// never reach the server, so the server's own CORS headers are not on them.
func (r *route) checkBrowsers() {
	if !r.chain.listener.Present() {
		return
	}
	filters := r.chain.list("http_filters")
	i := slices.IndexFunc(filters, func(filter node) bool { return filter.is("Cors") })
	var cors node
	if i >= 0 && r.runs(filters[i]) {
		own := r.settingsOf(filters[i])
		cors = first(own.get("config"), own, r.get("route.cors"), r.host.get("cors"))
	}
	if !cors.Present() {
		r.filter.Warnf("without CORS in Envoy, a client in a browser cannot read a refusal; " +
			"give `mcplimit envoy` --cors ORIGIN, or give check --no-browsers")
		return
	}
	exposed := strings.Fields(strings.ReplaceAll(strings.ToLower(cors.text("expose_headers")), ",", " "))
	if slices.Contains(exposed, "*") && !cors.get("allow_credentials").yes() { // with credentials, * is only a name
		return
	}
	isExposed := func(name string) bool { return slices.Contains(exposed, name) }
	hidden := slices.DeleteFunc(slices.Clone(browserHeaders), isExposed)
	if len(hidden) > 0 {
		first(cors.get("expose_headers"), cors).Warnf("a client in a browser cannot read %s; "+
			"add them to this CORS policy's expose_headers", strings.Join(hidden, ", "))
	}
}
