package envoy

import (
	"strings"

	"mcplimit/policy"
	"mcplimit/policy/provision"
)

// authz is an HTTP authorization service that Envoy asks about every request.
type authz struct {
	URL string
	// PathPrefix goes before the path of the client's request.
	PathPrefix string
	Cluster    cluster
	// Headers are those that the policy's identities read and that only the service may set.
	Headers []string
}

func (o *Options) authz(p *policy.Policy) (*authz, error) {
	if o.Authz == "" {
		return nil, nil
	}
	parsed, err := parseURL("--authz", o.Authz)
	if err != nil {
		return nil, err
	}
	a := &authz{URL: o.Authz, PathPrefix: strings.TrimSuffix(parsed.EscapedPath(), "/")}
	for _, sourced := range p.Identities.Origins() {
		for _, origin := range sourced.Origins {
			if origin.Kind == "header" && !provision.IsClientsHeader(origin.Name) {
				a.Headers = union(a.Headers, origin.Name)
			}
		}
	}
	a.Cluster, err = o.clusterAt("authz", "--authz", parsed)
	return a, err
}
