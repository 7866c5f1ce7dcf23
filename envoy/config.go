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
	"mcplimit/policy/rule"
)

// Options are the flags of `mcplimit envoy`. An address is HOST:PORT or unix:PATH.
type Options struct {
	Listen, Upstream string
	// Filter is the address of each replica, with commas between them.
	Filter string
	// FilterCA turns on TLS to the filter. FilterCert and FilterKey are Envoy's own.
	FilterCA, FilterCert, FilterKey string
	// MaxBody is the filter's built-in limit on request bodies.
	MaxBody int64
	// TrustedHops is the number of proxies in front whose X-Forwarded-For is believed.
	TrustedHops                   uint
	AllowSSE, AllowJSON, FailOpen bool

	// Issuer and JWKS, a file or a URL, add token verification.
	Issuer, JWKS, Audience string
	// Resource is the server's public URL. It adds OAuth discovery.
	Resource string

	// Namespace is that of the Kubernetes objects; the rest says what they attach to.
	Namespace, Gateway string
	Selector           map[string]string
	Hosts, Routes      []string
}

// target is something that a configuration can be written for.
type target struct {
	// needs and takes list the flags that must and may be given, beyond those that all targets take.
	needs, takes string
	fill         func(*config, *policy.Policy, *Options) error
}

func targets() map[string]target {
	const own = "--filter-ca --filter-cert --filter-key --trusted-hops --fail-open"
	return map[string]target{
		"standalone":     {"--listen --upstream", own + " --allow-sse --allow-json --issuer --jwks --audience --resource", (*config).standalone},
		"filter":         {"", own, (*config).pieces},
		"istio-sidecar":  {"--namespace --selector --upstream", "--trusted-hops --fail-open --allow-sse", (*config).sidecar},
		"istio-gateway":  {"--namespace --host", "--gateway --selector --route --fail-open --allow-sse", (*config).istioGateway},
		"istio-waypoint": {"--namespace --gateway --upstream", "--trusted-hops --fail-open --allow-sse", (*config).waypoint},
		"envoy-gateway":  {"--namespace --gateway --route", "--host --allow-sse", (*config).envoyGateway},
	}
}

// check refuses a flag that would have no effect: --issuer must not seem to add authentication.
func (t target) check(name string, o *Options) (err error) {
	for _, flag := range []struct {
		name  string
		given bool
	}{
		{"--listen", o.Listen != ""}, {"--upstream", o.Upstream != ""},
		{"--filter-ca", o.FilterCA != ""}, {"--filter-cert", o.FilterCert != ""}, {"--filter-key", o.FilterKey != ""},
		{"--trusted-hops", o.TrustedHops > 0}, {"--allow-sse", o.AllowSSE}, {"--allow-json", o.AllowJSON}, {"--fail-open", o.FailOpen},
		{"--issuer", o.Issuer != ""}, {"--jwks", o.JWKS != ""}, {"--audience", o.Audience != ""}, {"--resource", o.Resource != ""},
		{"--namespace", o.Namespace != ""}, {"--gateway", o.Gateway != ""}, {"--selector", len(o.Selector) > 0},
		{"--host", len(o.Hosts) > 0}, {"--route", len(o.Routes) > 0},
	} {
		switch needed := slices.Contains(strings.Fields(t.needs), flag.name); {
		case needed && !flag.given:
			err = errors.Join(err, fmt.Errorf("--for %s needs %s", name, flag.name))
		case flag.given && !needed && !slices.Contains(strings.Fields(t.takes), flag.name):
			err = errors.Join(err, fmt.Errorf("%s does not apply to --for %s", flag.name, name))
		}
	}
	return err
}

// config is what the templates read.
type config struct {
	Name                        string // of the filter, and of the Kubernetes objects
	Policy                      string
	BufferLimit                 int64
	MessageTimeout, IdleTimeout time.Duration
	Needs                       identity.Needs
	ReadsClaims, ReadsToken     bool
	TrustedHops                 uint
	FailOpen                    bool
	// Endpoints and SSE are regular expressions. They are "" for every path, and for none.
	Endpoints, SSE string
	// OnlyEndpoints keeps what could be MCP from every other path.
	OnlyEndpoints bool

	Listen           address
	Upstream, Filter cluster
	JWT              *jwt
	mesh
}

// Standalone returns a complete configuration. Its errors are about the options.
func Standalone(p *policy.Policy, o Options) (string, error) { return Generate("standalone", p, o) }

// Generate returns the configuration for a value of --for. Its errors are about the options.
func Generate(name string, p *policy.Policy, o Options) (string, error) {
	const margin = 10 * time.Second
	t, known := targets()[name]
	if !known {
		return "", fmt.Errorf("--for %s: there is no such target", name)
	}
	if err := t.check(name, &o); err != nil {
		return "", err
	}
	extremes, needs := p.Extremes(), p.Identities.Needs()
	c := config{
		Name: "mcplimit", Policy: p.Name, TrustedHops: o.TrustedHops, FailOpen: o.FailOpen,
		Needs: needs, ReadsClaims: slices.Contains(needs.Namespaces, identity.JWTNamespace), ReadsToken: p.Identities.RefersTo(identity.Token),
		BufferLimit:    min(extremes.Body, cmp.Or(o.MaxBody, exchange.DefaultLimits().MaxBody)) + exchange.Headroom,
		MessageTimeout: min(extremes.Wait+margin, rule.MaxWait),
		IdleTimeout:    max(time.Hour, extremes.Wait+extremes.Timeout+margin),
	}
	if expressions := p.EndpointExpressions(); expressions != nil {
		c.Endpoints = "(?i)(" + strings.Join(expressions, "|") + ")/*|.*;.*" // behind a semicolon anything may hide
	}
	if !o.AllowSSE {
		c.SSE = sseExpression(p.EndpointGlobs())
	}
	if err := t.fill(&c, p, &o); err != nil {
		return "", err
	}
	return render(name, &c)
}

// sseExpression matches the paths of the HTTP+SSE transport, in each spelling
// that a server may accept, but for any that the policy names as an endpoint.
func sseExpression(endpoints []string) string {
	var words []string
	for _, word := range []string{"sse", "messages"} {
		if slices.Contains(endpoints, "/"+word) {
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

func (c *config) pieces(_ *policy.Policy, o *Options) (err error) {
	c.Filter, err = o.filterCluster()
	return err
}

func (c *config) standalone(p *policy.Policy, o *Options) error {
	var errs [4]error
	c.OnlyEndpoints = !o.AllowJSON && !o.AllowSSE && !slices.ContainsFunc(p.Rules, (*policy.Rule).HasPaths)
	if c.Listen, errs[0] = parseAddress("--listen", o.Listen, "0.0.0.0"); c.Listen.Host == "localhost" {
		c.Listen.Host = "127.0.0.1"
	} else if c.Listen.Named {
		errs[0] = fmt.Errorf("--listen %s: Envoy listens on an IP address, not a name; write one such as 127.0.0.1:8080", o.Listen)
	}
	c.Upstream, errs[1] = parseCluster("upstream", "--upstream", o.Upstream)
	c.Filter, errs[2] = o.filterCluster()
	c.JWT, errs[3] = o.jwt(p, c.ReadsClaims)
	return errors.Join(errs[:]...)
}
