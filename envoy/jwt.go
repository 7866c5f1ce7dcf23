package envoy

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"

	"mcplimit/policy"
)

// jwt is how a standalone Envoy verifies tokens.
type jwt struct {
	Issuer, Keys, Audience string
	Resource, MetadataURL  string
	KeyServer              *cluster
	Optional               bool
}

func (o *Options) jwt(p *policy.Policy, readsClaims bool) (*jwt, error) {
	switch {
	case o.Issuer != "" && o.JWKS != "":
	case readsClaims:
		return nil, errors.New("the policy reads claims, so Envoy must verify tokens; add --issuer URL and --jwks FILE_OR_URL")
	case o.Issuer+o.JWKS+o.Audience+o.Resource != "":
		return nil, errors.New("verifying tokens takes both --issuer and --jwks")
	default:
		return nil, nil
	}
	j := &jwt{Issuer: o.Issuer, Keys: o.JWKS, Audience: o.Audience, Resource: o.Resource, Optional: p.Catalog.AnonymousSeeAll}
	if u, err := url.Parse(o.JWKS); err == nil && (u.Scheme == "https" || u.Scheme == "http") {
		port := cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
		server, err := parseCluster("jwks", "--jwks", net.JoinHostPort(u.Hostname(), port))
		if j.KeyServer = &server; err != nil {
			return nil, err
		}
		if u.Scheme == "https" {
			server.TLS = &clientTLS{CA: "/etc/ssl/certs/ca-certificates.crt"}
		}
	}
	if o.Resource != "" {
		u, err := url.Parse(o.Resource)
		if err != nil || u.Scheme == "" || u.Host == "" {
			return nil, fmt.Errorf("--resource %s: write the URL that clients use, such as https://mcp.example.com/mcp", o.Resource)
		}
		j.MetadataURL = u.Scheme + "://" + u.Host + "/.well-known/oauth-protected-resource" + strings.TrimSuffix(u.EscapedPath(), "/")
	}
	return j, nil
}
