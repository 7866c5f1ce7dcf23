package inspect

import (
	"slices"
	"strings"

	"mcplimit/policy"
)

// reach finds the policies that limit no call, because none of their routes leads to their endpoints.
type reach struct {
	done   map[string]bool // by name, those that are reached or have been reported
	missed []*route
	// explained is set if some route leads to an endpoint, or has been reported for
	// skipping the filter. partial is set if some routes were not given.
	explained, partial bool
}

func (re *reach) note(r *route, reaches bool) {
	switch p := r.policy; {
	case reaches:
		if re.explained = true; p != nil {
			re.done[p.Name] = true
		}
	case p != nil && slices.ContainsFunc(p.Rules, func(each *policy.Rule) bool { return !each.HasPaths() }):
		re.missed = append(re.missed, r)
	}
}

// check spares a policy that a route only falls back to, as long as calls are limited elsewhere.
func (re *reach) check() {
	for _, r := range re.missed {
		if p := r.policy; !re.done[p.Name] && (!re.explained || r.get("metadata.filter_metadata").key(namespace).Present()) {
			re.done[p.Name] = true
			first(r.get("match"), r.node).faultf(!re.partial, "no route that passes mcplimit with the policy %q leads to its endpoints, %s, so it limits no call; "+
				"they must be the paths that clients send, before any rewrite", p.Name, strings.Join(p.EndpointGlobs(), " and "))
		}
	}
}
