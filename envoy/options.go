package envoy

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"mcplimit/policy"
)

// DefaultMaxMemory is the size of heap at which a complete configuration sheds load. With Envoy's code and
// stacks, the process then stays under 250 MiB.
const DefaultMaxMemory = 160 << 20

// Options are the flags of `mcplimit envoy`. An address is HOST:PORT or unix:PATH.
type Options struct {
	Listen string
	// Upstream holds each server as [PATH=]ADDRESS or [PATH=]URL, with commas between them.
	Upstream string
	// UpstreamCA is the file against which every https URL is verified. It defaults to the system's.
	UpstreamCA string
	// Filter is the address of each replica, with commas between them.
	Filter string
	// FilterCA turns on TLS to the filter. FilterCert and FilterKey are Envoy's own.
	FilterCA, FilterCert, FilterKey string
	// Module, if it is not nil, takes the place of Filter.
	Module *Module
	// MaxBody is the filter's built-in limit on request bodies.
	MaxBody int64
	// MaxMemory bounds Envoy's heap. It defaults to DefaultMaxMemory.
	MaxMemory int64
	// TrustedHops is the number of proxies in front whose X-Forwarded-For is believed.
	TrustedHops        uint
	AllowSSE, FailOpen bool
	// Origins are those of the web pages that may call the server.
	Origins []string
	// CancelURL is where the filter reaches the server, in a configuration that cannot give it a way there.
	CancelURL string

	// Issuer and JWKS, a file or a URL, add token verification.
	Issuer, JWKS string
	Audiences    []string
	AnyAudience  bool
	// Resource is the server's public URL. It adds OAuth discovery.
	Resource string
	// Authz is the URL of an HTTP authorization service.
	Authz string
	// Supplied names the identities whose sources the operator adds to the configuration by hand.
	Supplied []string

	// Namespace is that of the Kubernetes objects; the rest says what they attach to.
	Namespace, Gateway string
	Selector           map[string]string
	Hosts, Routes      []string
	// Listener is the name that Envoy Gateway gives the listener in Envoy.
	Listener string

	// listenersFile is set by a Supervisor.
	listenersFile string
}

// target is something that a configuration can be written for.
type target struct {
	// needs and takes list the flags that must and may be given, beyond those that all targets take.
	needs, takes string
	fill         func(*config, *policy.Policy, *Options) error
}

func targets() map[string]target {
	const (
		own      = "--filter-ca --filter-cert --filter-key --trusted-hops --fail-open"
		complete = own + " --allow-sse --host --cors --max-memory --authz --supplied" +
			" --issuer --jwks --audience --any-audience --resource"
		istio = "--fail-open --allow-sse --cancel-url"
	)
	return map[string]target{
		"standalone":     {"--listen --upstream", complete, (*config).standalone},
		"filter":         {"", own + " --cancel-url", (*config).pieces},
		"istio-sidecar":  {"--namespace --selector --upstream", istio + " --trusted-hops", (*config).sidecar},
		"istio-gateway":  {"--namespace --host", istio + " --gateway --selector --route", (*config).istioGateway},
		"istio-waypoint": {"--namespace --gateway --upstream", istio + " --trusted-hops", (*config).waypoint},
		"envoy-gateway":  {"--namespace --gateway --route", "--host --allow-sse --listener", (*config).envoyGateway},
	}
}

// check refuses a flag that would have no effect: --issuer must not seem to add authentication.
func (t target) check(name string, o *Options) error {
	problems := []error{o.checkModule(name)}
	for _, flag := range []struct {
		name  string
		given bool
	}{
		{"--listen", o.Listen != ""}, {"--upstream", o.Upstream != ""}, {"--cancel-url", o.CancelURL != ""},
		{"--filter-ca", o.FilterCA != ""}, {"--filter-cert", o.FilterCert != ""}, {"--filter-key", o.FilterKey != ""},
		{"--trusted-hops", o.TrustedHops > 0}, {"--allow-sse", o.AllowSSE}, {"--fail-open", o.FailOpen},
		{"--cors", len(o.Origins) > 0}, {"--max-memory", o.MaxMemory > 0},
		{"--issuer", o.Issuer != ""}, {"--jwks", o.JWKS != ""}, {"--resource", o.Resource != ""},
		{"--audience", len(o.Audiences) > 0}, {"--any-audience", o.AnyAudience},
		{"--authz", o.Authz != ""}, {"--supplied", len(o.Supplied) > 0},
		{"--namespace", o.Namespace != ""}, {"--gateway", o.Gateway != ""}, {"--selector", len(o.Selector) > 0},
		{"--host", len(o.Hosts) > 0}, {"--route", len(o.Routes) > 0}, {"--listener", o.Listener != ""},
	} {
		needed := slices.Contains(strings.Fields(t.needs), flag.name)
		taken := needed || slices.Contains(strings.Fields(t.takes), flag.name)
		if needed && !flag.given {
			problems = append(problems, fmt.Errorf("--for %s needs %s", name, flag.name))
		}
		if flag.given && !taken {
			problems = append(problems, fmt.Errorf("%s does not apply to --for %s", flag.name, name))
		}
	}
	if name != "standalone" && strings.Contains(o.Upstream, ",") {
		problems = append(problems, fmt.Errorf("--for %s takes one --upstream; write a manifest for each server", name))
	}
	return errors.Join(problems...)
}
