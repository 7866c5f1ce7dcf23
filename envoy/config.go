// Package envoy writes the proxy configuration that fits a policy, and runs
// Envoy for the demo, the tests and the benchmark.
package envoy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"mcplimit/engine/exchange"
	"mcplimit/policy"
	"mcplimit/policy/identity"
	"mcplimit/policy/provision"
	"mcplimit/policy/rule"
)

// config is what the templates read.
type config struct {
	Name   string // of the filter, and of the Kubernetes objects
	Policy string
	// BufferLimit bounds a request body that Envoy holds whole.
	BufferLimit                                    int64
	MessageTimeout, MaxMessageTimeout, IdleTimeout time.Duration
	// Needs is what Envoy sends to the filter, and Provides what it tells the filter about itself.
	Needs    identity.Needs
	Provides provision.Provision
	// CancelAt is where the filter reaches the server, as a format string of Envoy's.
	CancelAt                string
	ReadsClaims, ReadsToken bool
	TrustedHops             uint
	FailOpen                bool
	// SSE is a regular expression for the paths of the HTTP+SSE transport, or "" if they are not blocked.
	SSE string

	Filter cluster
	Module *Module
	complete
	mesh
}

// Standalone returns a complete configuration. Its errors are about the options.
func Standalone(p *policy.Policy, o Options) (string, error) { return Generate("standalone", p, o) }

// Generate returns the configuration for a value of --for. Its errors are about the options.
func Generate(name string, p *policy.Policy, o Options) (string, error) {
	c, err := configure(name, p, o)
	if err != nil {
		return "", err
	}
	return render(name, c)
}

func configure(name string, p *policy.Policy, o Options) (*config, error) {
	t, known := targets()[name]
	if !known {
		return nil, fmt.Errorf("--for %s: there is no such target", name)
	}
	if err := t.check(name, &o); err != nil {
		return nil, err
	}
	if o.AllowSSE && name != "standalone" && p.EndpointGlobs() != nil && !p.Exempts("/messages") {
		return nil, errors.New("--allow-sse: the filter refuses MCP off the endpoints; add exempt: [/sse, /messages] to the policy")
	}
	c := newConfig(p, &o)
	if o.CancelURL != "" {
		if _, err := parseURL("--cancel-url", o.CancelURL); err != nil {
			return nil, err
		}
		c.CancelAt = escapeFormat(o.CancelURL)
	}
	return c, t.fill(c, p, &o)
}

// newConfig returns what all targets share. Where it costs nothing, that has room for any later policy.
func newConfig(p *policy.Policy, o *Options) *config {
	const margin = 10 * time.Second
	extremes := p.Extremes()
	needs := p.Identities.Needs()
	c := &config{
		Name:              "mcplimit",
		Policy:            p.Name,
		Module:            o.Module,
		TrustedHops:       o.TrustedHops,
		FailOpen:          o.FailOpen,
		ReadsClaims:       slices.Contains(needs.Namespaces, identity.JWTNamespace),
		ReadsToken:        p.Identities.RefersTo(identity.Token),
		BufferLimit:       cmp.Or(o.MaxBody, exchange.DefaultLimits().MaxBody) + exchange.Headroom,
		MessageTimeout:    provision.MessageTimeout,
		MaxMessageTimeout: rule.MaxWait,
		IdleTimeout:       max(time.Hour, extremes.Wait+extremes.Timeout+margin),
	}
	// A namespace that no filter has written adds nothing to a message.
	needs.Namespaces = union(needs.Namespaces, identity.JWTNamespace, provision.AuthzNamespace)
	c.Needs = needs
	c.Provides = provision.Provision{Policy: p.Name, Attributes: needs.Attributes, Namespaces: needs.Namespaces}
	if !o.AllowSSE {
		c.SSE = sseExpression(p)
	}
	return c
}

// union returns a new sorted list that has each name once.
func union(names []string, more ...string) []string {
	all := slices.Concat(names, more)
	slices.Sort(all)
	return slices.Compact(all)
}

// sseExpression matches the paths of the HTTP+SSE transport, in each spelling
// that a server may accept, but for any that the policy names as an endpoint or exempts.
func sseExpression(p *policy.Policy) string {
	var words []string
	for _, word := range []string{"sse", "messages"} {
		if slices.Contains(p.EndpointGlobs(), "/"+word) || p.Exempts("/"+word) {
			continue
		}
		var spelt strings.Builder
		for _, letter := range word {
			fmt.Fprintf(&spelt, "(%c|%%[%x%x]%x)", letter, letter>>4-2, letter>>4, letter&15)
		}
		words = append(words, spelt.String())
	}
	if words == nil {
		return ""
	}
	return `(?i)(.*/(\.|%2e){1,2})?/+(` + strings.Join(words, "|") + `)/*(;.*)?`
}

// pieces fills in what an existing configuration needs to reach the filter.
func (c *config) pieces(_ *policy.Policy, o *Options) (err error) {
	if o.Module != nil {
		return nil
	}
	c.Filter, err = o.filterCluster()
	if replicas := len(c.Filter.Addresses); replicas > 1 {
		c.Provides.Replicas = replicas
	}
	return err
}
