// Package provision describes what a generated Envoy configuration provides to a policy.
//
// `mcplimit envoy` writes the description into the configuration, and Envoy sends it to the filter with
// every request. Both use it to refuse a policy that the configuration would enforce wrongly.
package provision

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"mcplimit/policy"
	"mcplimit/policy/identity"
	"mcplimit/policy/rule"
)

// Key is the entry of gRPC metadata that holds a Provision as JSON.
const Key = "mcplimit-provides"

// AuthzNamespace is where Envoy's ext_authz filter leaves the headers of the authorization service.
const AuthzNamespace = "envoy.filters.http.ext_authz"

const (
	// MessageTimeout is the time that a generated configuration gives the filter for a decision.
	MessageTimeout = 10 * time.Second
	// ShortWait is the longest wait in a queue for which the filter does not ask Envoy for more time.
	ShortWait = 5 * time.Second
)

// TimeoutFor returns the time that the filter needs for a decision that may follow this wait.
func TimeoutFor(wait time.Duration) time.Duration { return min(wait+MessageTimeout, rule.MaxWait) }

// Provision is what one configuration provides. It travels with every request, so its JSON is short.
type Provision struct {
	// Policy names the policy for which the configuration was written. No other is held to it.
	// It is empty if the configuration is for whichever policy is loaded.
	Policy string `json:"policy"`
	// Replicas is the number of the filter's addresses, if there are several.
	Replicas int `json:"replicas,omitempty"`
	// Attributes and Namespaces are those that Envoy can fill and sends to the filter.
	Attributes []string `json:"attributes,omitempty"`
	Namespaces []string `json:"namespaces,omitempty"`
	// Authz is set if an HTTP authorization service is asked. Headers are those that only it can set.
	Authz   bool     `json:"authz,omitempty"`
	Headers []string `json:"headers,omitempty"`
	// Endpoints are the paths on which Envoy demands a token, or that it rewrites. It is empty if that is all or none.
	Endpoints []string `json:"endpoints,omitempty"`
	// IdleSeconds is how long Envoy lets a call be quiet, or 0 if the configuration does not say.
	IdleSeconds int64 `json:"idle,omitempty"`
}

// Parse reads the value of the entry Key.
func Parse(text string) (*Provision, error) {
	var provided Provision
	if err := json.Unmarshal([]byte(text), &provided); err != nil {
		return nil, fmt.Errorf("reading the gRPC metadata %s: %w", Key, err)
	}
	return &provided, nil
}

// String returns the value of the entry Key.
func (v *Provision) String() string {
	text, _ := json.Marshal(v) //nolint:errchkjson // strings and numbers always encode
	return string(text)
}

// Check returns all that the policy needs and the configuration does not provide.
func (v *Provision) Check(p *policy.Policy) error {
	if !v.isFor(p) {
		return nil
	}
	var problems []error
	for _, sourced := range p.Identities.Origins() {
		problems = append(problems, v.checkIdentity(sourced))
	}
	extremes := p.Extremes()
	idle := time.Duration(v.IdleSeconds) * time.Second
	if idle > 0 && max(extremes.Wait, extremes.Timeout) >= idle {
		problems = append(problems, fmt.Errorf("a call may be quiet for longer than Envoy's idle time-out of %v", idle))
	}
	return errors.Join(append(problems, v.checkEndpoints(p.EndpointGlobs()))...)
}

func (v *Provision) isFor(p *policy.Policy) bool { return v.Policy == "" || v.Policy == p.Name }

func (v *Provision) checkEndpoints(endpoints []string) error {
	if len(v.Endpoints) == 0 {
		return nil
	}
	if len(endpoints) == 0 {
		return errors.New("every path is an endpoint, but Envoy treats only some as such")
	}
	for _, endpoint := range endpoints {
		if !slices.Contains(v.Endpoints, endpoint) {
			return fmt.Errorf("the endpoint %s is not among those that Envoy knows", endpoint)
		}
	}
	return nil
}

// checkIdentity accepts an identity if the proxy supplies one of its origins, or if it needs none from the proxy.
func (v *Provision) checkIdentity(sourced identity.Sourced) error {
	var lacking []string
	supplied := false
	for _, origin := range sourced.Origins {
		if origin.Kind == "header" {
			if v.Authz && !IsClientsHeader(origin.Name) && !slices.Contains(v.Headers, origin.Name) {
				return fmt.Errorf("the identity %q reads the header %s, which callers could forge", sourced.Identity, origin.Name)
			}
			continue
		}
		lack := v.lack(origin)
		supplied = supplied || lack == ""
		lacking = append(lacking, lack)
	}
	if supplied || lacking == nil {
		return nil
	}
	return fmt.Errorf("the identity %q reads %s", sourced.Identity, strings.Join(slices.Compact(lacking), ", or "))
}

// lack says why an origin has no value and which flags give it one. It is "" if the origin is supplied.
func (v *Provision) lack(origin identity.Origin) string {
	const byHand = " (give --supplied with the identity's name if you add that yourself)"
	namespace := origin.Namespace()
	switch {
	case origin.Kind == "attribute" && slices.Contains(v.Attributes, origin.Name):
		return ""
	case origin.IsOfPeer():
		return "the client's certificate, for which the listener needs TLS" + byHand
	case origin.Kind == "attribute":
		return "the attribute " + origin.Name + ", which Envoy does not send"
	case namespace == AuthzNamespace && v.Authz && !isHeaderName(origin.Path):
		return fmt.Sprintf("%s of the authorization service, whose response headers have flat names in lower case",
			strings.Join(origin.Path, "."))
	case slices.Contains(v.Namespaces, namespace):
		return ""
	case namespace == identity.JWTNamespace:
		return "a claim, but Envoy verifies no tokens (add --issuer URL and --jwks FILE_OR_URL)"
	case namespace == AuthzNamespace:
		return "what an authorization service says, but Envoy asks none (add --authz URL)"
	default:
		return "the metadata " + namespace + ", which Envoy does not send" + byHand
	}
}

func isHeaderName(path []string) bool {
	return len(path) == 1 && path[0] == strings.ToLower(path[0])
}

// IsClientsHeader reports whether a header is a credential or a part of the protocol. Such a header is the
// client's to send. Where there is an authorization service, an identity takes any other only from that.
func IsClientsHeader(name string) bool {
	exact := []string{"authorization", "x-api-key", "api-key", "apikey", "cookie", "origin", "referer", "user-agent", "x-real-ip"}
	prefixes := []string{":", "mcp-", "accept", "content-", "idempotency-", "x-forwarded-for", "x-envoy-"}
	return slices.Contains(exact, name) ||
		slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}
