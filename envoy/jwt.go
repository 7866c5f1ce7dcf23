package envoy

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"mcplimit/policy"
)

// jwt is how a standalone Envoy verifies tokens.
type jwt struct {
	Issuer, Keys string
	Audiences    []string
	KeyServer    *cluster
	// Optional is set if a caller without a token gets in.
	Optional bool
	// Metadata is the OAuth protected-resource metadata, and MetadataURL is where clients find it.
	Metadata, MetadataURL string
	// Scopes are those that a client should ask for when it signs in.
	Scopes []string
}

// resourceMetadata is the document of RFC 9728.
type resourceMetadata struct {
	Resource string   `json:"resource"`
	Servers  []string `json:"authorization_servers"`
	Scopes   []string `json:"scopes_supported,omitempty"`
}

func (o *Options) jwt(p *policy.Policy) (*jwt, error) {
	saysAudience := len(o.Audiences) > 0 || o.Resource != "" || o.AnyAudience
	switch {
	case o.Issuer == "" && o.JWKS == "" && !saysAudience:
		return nil, nil
	case o.Issuer == "" || o.JWKS == "":
		return nil, errors.New("verifying tokens takes both --issuer and --jwks")
	case !saysAudience:
		return nil, errors.New("a token that the issuer gave to any other application would be accepted; " +
			"add --audience or --resource, or --any-audience if that is what you mean")
	case o.AnyAudience && len(o.Audiences) > 0:
		return nil, errors.New("--audience and --any-audience contradict each other; keep one")
	}
	j := &jwt{Issuer: o.Issuer, Keys: o.JWKS, Audiences: o.Audiences, Optional: p.Catalog.AnonymousSeeAll, Scopes: p.Scopes()}
	for _, audience := range o.Audiences {
		if strings.TrimSpace(audience) == "" {
			return nil, errors.New("--audience is empty; give the audience, or --any-audience")
		}
	}
	if len(j.Audiences) == 0 && !o.AnyAudience {
		j.Audiences = []string{o.Resource}
	}
	keys, err := url.Parse(o.JWKS)
	if err == nil && (keys.Scheme == "https" || keys.Scheme == "http") {
		server, err := o.clusterAt("jwks", "--jwks", keys)
		if err != nil {
			return nil, err
		}
		j.KeyServer = &server
	}
	if o.Resource == "" {
		return j, nil
	}
	return j, j.describe(o.Resource)
}

// describe sets the metadata for the resource at this URL.
func (j *jwt) describe(resource string) error {
	u, err := url.Parse(resource)
	if err != nil || u.Scheme == "" || u.Host == "" {
		return fmt.Errorf("--resource %s: write the URL that clients use, such as https://mcp.example.com/mcp", resource)
	}
	j.MetadataURL = u.Scheme + "://" + u.Host + "/.well-known/oauth-protected-resource" + strings.TrimSuffix(u.EscapedPath(), "/")
	metadata, err := json.Marshal(resourceMetadata{Resource: resource, Servers: []string{j.Issuer}, Scopes: j.Scopes})
	j.Metadata = string(metadata)
	return err
}

// Challenge returns a WWW-Authenticate header that has these parameters, and then all that Envoy knows.
func (j *jwt) Challenge(parameters ...string) string {
	if j.MetadataURL != "" {
		parameters = append(parameters, `resource_metadata="`+j.MetadataURL+`"`)
	}
	if len(j.Scopes) > 0 {
		parameters = append(parameters, `scope="`+strings.Join(j.Scopes, " ")+`"`)
	}
	return strings.TrimSpace("Bearer " + strings.Join(parameters, ", "))
}
