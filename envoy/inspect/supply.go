package inspect

import (
	"slices"
	"strings"

	"mcplimit/policy"
	"mcplimit/policy/identity"
)

const authzNamespace = "envoy.filters.http.ext_authz"

// supply finds the identities that nothing in the configuration gives a value. All callers would then look alike.
type supply struct {
	routes map[*policy.Policy][]*route
	// endpoints holds those of the routes that lead to an MCP endpoint.
	endpoints map[*route]bool
}

// note takes in a route that passes mcplimit. One whose listener was not given says nothing about its filters.
func (s *supply) note(r *route) {
	if r.policy != nil && r.chain.listener.Present() {
		s.routes[r.policy] = append(s.routes[r.policy], r)
	}
}

func (s *supply) check() {
	for p, routes := range s.routes {
		for _, needed := range p.Identities.Dependents() {
			lacks := func(r *route) bool { return !slices.ContainsFunc(needed.Origins, r.supplies) }
			lacking := slices.DeleteFunc(slices.Clone(routes), func(r *route) bool { return !lacks(r) })
			if len(lacking) == len(routes) {
				routes[0].filter.Errorf("nothing gives the identity %q of the policy %q a value, so no rule can tell "+
					"callers apart by it; %s", needed.Identity, p.Name, waysToSupply(needed.Origins))
				continue
			}
			for _, r := range lacking {
				if s.endpoints[r] {
					first(r.node, r.filter).Warnf("on this route nothing gives the identity %q of the "+
						"policy %q a value; %s", needed.Identity, p.Name, waysToSupply(needed.Origins))
				}
			}
		}
	}
}

func waysToSupply(origins []identity.Origin) string {
	ways := make([]string, len(origins))
	for i, origin := range origins {
		switch namespace := origin.Namespace(); {
		case origin.IsOfPeer():
			ways[i] = "give the listener TLS with a validation context"
		case namespace == identity.JWTNamespace:
			ways[i] = "enable jwt_authn before mcplimit (--issuer)"
		case namespace == authzNamespace:
			ways[i] = "enable ext_authz before mcplimit (--authz), " +
				"with dynamic_metadata_from_headers if its service is HTTP"
		default:
			ways[i] = "enable a filter before mcplimit that writes the metadata " + namespace
		}
	}
	return strings.Join(distinct(ways), ", or ")
}

// supplies reports whether a request on this route can have something from an origin.
func (r *route) supplies(origin identity.Origin) bool {
	if origin.IsOfPeer() {
		return r.chain.transport.mentions("validation_context")
	}
	namespace := origin.Namespace()
	// A connection's metadata are sent along with the request's.
	isOfConnection := strings.HasPrefix(namespace, "envoy.filters.network.")
	if isOfConnection || r.chain.listener.get("listener_filters").mentions(namespace) {
		return true
	}
	for _, filter := range r.filtersBefore() {
		if r.runs(filter) && r.mayWrite(filter, namespace) {
			return true
		}
	}
	// An authentication filter that comes too late has an error of its own.
	return slices.ContainsFunc(r.filtersAfter(), func(filter node) bool {
		return filter.is("JwtAuthentication") && namespace == identity.JWTNamespace ||
			filter.is("ExtAuthz") && namespace == authzNamespace
	})
}

// mayWrite reports whether a filter can leave dynamic metadata in a namespace.
func (r *route) mayWrite(filter node, namespace string) bool {
	config := filter.get("typed_config")
	switch {
	case filter.is("JwtAuthentication"):
		return namespace == identity.JWTNamespace
	case filter.is("ExtAuthz"):
		passesHeaders := config.has("http_service.authorization_response.dynamic_metadata_from_headers")
		return namespace == authzNamespace && (config.has("grpc_service") || passesHeaders)
	case filter.is("RBAC", "RateLimit", "LocalRateLimit"): // these name other namespaces only to read them
		return namespace == filter.text("name")
	case filter.has("config_discovery"), config.has("default_source_code.filename"),
		filter.is("Wasm", "DynamicModuleFilter", "ExtensionWithMatcher", "TypedStruct"):
		return true // What these do is not in the file.
	}
	// Most filters write under their own name, or under one that their settings or their script spell out.
	builtInName, isBuiltIn := strings.CutPrefix(namespace, "envoy.filters.http.")
	return isBuiltIn && strings.Contains(config.key("@type").Scalar(), "."+builtInName+".") ||
		filter.mentions(namespace) || r.settingsOf(filter).mentions(namespace)
}
