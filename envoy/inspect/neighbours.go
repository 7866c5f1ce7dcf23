package inspect

import (
	"slices"

	"mcplimit/policy/identity"
)

// The checks here are about the other HTTP filters of a chain. A request passes those before mcplimit first, and its
// response passes them last.

func (r *route) filtersBefore() []node {
	filters := r.chain.list("http_filters")
	return filters[:slices.Index(filters, r.filter)]
}

func (r *route) filtersAfter() []node {
	filters := r.chain.list("http_filters")
	return filters[slices.Index(filters, r.filter)+1:]
}

// settingsOf returns what the route, its virtual host or its table sets for a filter.
func (r *route) settingsOf(filter node) node {
	if r.host == nil { // the routes were not given
		return node{}
	}
	return perFilter(filter.text("name"), r.node, r.host.node, r.host.table)
}

// runs reports whether a filter is enabled on the route.
func (r *route) runs(filter node) bool { return r.host == nil || enabled(filter, r.settingsOf(filter)) }

// checkOrder finds the filters that come after mcplimit and belong before it.
func (r *route) checkOrder() {
	for _, later := range r.filtersAfter() {
		namespace := ""
		switch {
		case later.is("JwtAuthentication"):
			namespace = identity.JWTNamespace
		case later.is("ExtAuthz"):
			namespace = authzNamespace
		}
		switch {
		case r.policy != nil && slices.Contains(r.policy.Identities.Needs().Namespaces, namespace):
			later.Errorf("this filter comes after mcplimit, so the policy %q never sees who is calling; move it up",
				r.policy.Name)
		case namespace != "", later.is("RBAC", "OAuth2", "BasicAuth", "ApiKeyAuth", "CsrfPolicy"):
			later.Warnf("this filter comes after mcplimit, so calls that it denies are counted; move it up")
		case later.is("Cors"):
			later.Warnf("this filter comes after mcplimit, so browsers cannot read a refusal; move it up")
		}
	}
}

// checkRewriters finds the filters by which the server gets another call, or the client another result, than the one
// that mcplimit has checked. The route leads to an MCP endpoint.
func (r *route) checkRewriters() {
	for _, filter := range r.filtersBefore() {
		switch {
		case !r.runs(filter):
		case filter.is("McpJsonRestBridge", "McpRouter"):
			filter.Errorf("this filter comes before mcplimit, which then sees no MCP and limits no call; move it down")
		case filter.is("CustomResponse"):
			r.checkCustomResponse(filter)
		default:
			certain, possible := r.rewrites(filter, "response")
			if possible {
				filter.faultf(certain, "this filter can change a result after mcplimit has checked it; move it down")
			}
		}
	}
	for _, filter := range r.filtersAfter() {
		switch {
		case !r.runs(filter):
		case filter.is("CustomResponse"):
			r.checkCustomResponse(filter)
		case filter.is("Decompressor"):
			filter.Warnf("this filter comes after mcplimit, which refuses a compressed call; move it up")
		default:
			certain, possible := r.rewrites(filter, "request")
			if possible {
				filter.faultf(certain, "this filter can change a call after mcplimit has admitted it; move it up")
			}
		}
	}
}

// rewrites says whether a filter replaces the body of a "request" or a "response".
func (r *route) rewrites(filter node, side string) (certain, possible bool) {
	config, own := filter.get("typed_config"), r.settingsOf(filter)
	switch {
	case filter.is("TransformConfig"):
		certain = first(own, config).has(side + "_transformation.body_transformation")
		return certain, certain
	case filter.is("ExternalProcessor") && !slices.Contains(r.chain.filters, filter):
		mode := first(own.get("overrides.processing_mode"), config.get("processing_mode")).get(side + "_body_mode")
		return false, mode.Present() && !mode.Is(none) && !config.get("observability_mode").yes()
	case filter.is("Lua"):
		script := first(own.get("source_code"), config)
		return false, script.mentions("setBytes") && script.mentions("envoy_on_"+side)
	}
	return false, false
}

func (r *route) checkCustomResponse(filter node) {
	policies := first(r.settingsOf(filter), filter.get("typed_config"))
	switch {
	case policies.mentions("RedirectPolicy"):
		filter.Errorf("this filter's redirect would send a call through mcplimit again, or hide its refusal; " +
			"disable it on the MCP server's routes")
	case policies.mentions("LocalResponsePolicy"):
		filter.Warnf("this filter can replace a refusal with a reply that no client can read; " +
			"disable it on the MCP server's routes")
	}
}

// checkUpgrades finds a kind of upgrade whose own filters leave mcplimit out. A caller picks them with two headers.
func (c *chain) checkUpgrades() {
	for _, upgrade := range c.list("upgrade_configs") {
		filters := upgrade.list("filters")
		if filters != nil && !slices.ContainsFunc(filters, isOurs) {
			upgrade.get("filters").Errorf("a request that asks for this upgrade passes these filters instead of " +
				"mcplimit; remove them, or add mcplimit to them")
		}
	}
}
