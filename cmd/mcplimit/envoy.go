package main

import (
	"fmt"
	"net/url"
	"os"
	"strings"

	"github.com/alecthomas/kong"

	"mcplimit/envoy"
	"mcplimit/service"
)

type envoyCommand struct {
	File        string   `arg:"" help:"The policy."`
	For         string   `default:"standalone" enum:"standalone,filter,istio-sidecar,istio-gateway,istio-waypoint,envoy-gateway" help:"What the configuration is for: ${enum}."`
	Listen      string   `placeholder:"ADDR" help:"Where clients connect."`
	Upstream    []string `placeholder:"[PATH=]SERVER" help:"The MCP server, as HOST:PORT or an http or https URL. Repeat it with a PATH for each of several. For a sidecar its container's :PORT, and for a waypoint its SERVICE:PORT."`
	UpstreamCA  string   `placeholder:"FILE" env:"MCPLIMIT_UPSTREAM_CA,SSL_CERT_FILE" help:"The CAs for the https URLs of --upstream, --jwks and --authz. By default /etc/ssl/certs/ca-certificates.crt."`
	Host        []string `placeholder:"HOST" help:"A host name that clients ask for. A complete configuration sends such requests to the server under its own address. Repeatable."`
	CORS        []string `placeholder:"ORIGIN" help:"Let web pages of this origin call the server, and read every reply. Repeatable."`
	Filter      []string `default:"127.0.0.1:9002" help:"Where mcplimit serve listens. Repeat it for each replica, or give a name that resolves to all. In Kubernetes, SERVICE.NAMESPACE:PORT."`
	Module      string   `placeholder:"LIBRARY" help:"Run mcplimit inside Envoy, from this libmcplimit.so. It then takes the flags of mcplimit serve, such as --store and --admin, and --policy if Envoy finds the policy at another path."`
	CancelURL   string   `placeholder:"URL" help:"Where mcplimit reaches the server to cancel its work. A complete configuration needs none."`
	MaxMemory   size     `placeholder:"SIZE" help:"The heap at which the Envoy of a complete configuration sheds load. By default 160MiB."`
	TrustedHops uint     `placeholder:"N" help:"How many proxies in front add to X-Forwarded-For, from which the caller's address is then taken."`
	AllowSSE    bool     `help:"Do not block /sse and /messages. Calls by that transport have no limits."`
	AllowJSON   bool     `hidden:"" help:"Has no effect, since JSON that is not MCP reaches every path."`
	FailOpen    bool     `help:"Let calls pass without limits while mcplimit is down. By default they get 500."`

	Issuer      string   `group:"Authentication" placeholder:"URL" help:"The issuer of the tokens. Needed if the policy reads claims."`
	JWKS        string   `group:"Authentication" placeholder:"FILE_OR_URL" help:"The issuer's public keys."`
	Audience    []string `group:"Authentication" sep:"none" help:"Accept only tokens for this audience. By default that is --resource. Repeatable."`
	AnyAudience bool     `group:"Authentication" help:"Accept tokens that the issuer gave to any application."`
	Resource    string   `group:"Authentication" placeholder:"URL" help:"The endpoint's public URL. Adds the OAuth discovery challenge to every 401, and its host counts as a --host."`
	Authz       string   `group:"Authentication" placeholder:"URL" help:"An HTTP authorization service, which is asked about every request. Its response headers become identities."`
	Supplied    []string `group:"Authentication" placeholder:"IDENTITY" help:"An identity whose filter or TLS you add to the configuration yourself. Repeatable."`

	FilterCA   string `group:"TLS to the filter" placeholder:"FILE" help:"The CA of mcplimit's certificate, which must name the host in --filter."`
	FilterCert string `group:"TLS to the filter" placeholder:"FILE" help:"Envoy's certificate, if serve has --tls-client-ca."`
	FilterKey  string `group:"TLS to the filter" placeholder:"FILE" help:"Its key."`

	Namespace string            `group:"Kubernetes" placeholder:"NAME" help:"The namespace of the pods, the Istio gateway, the waypoint or the HTTPRoute."`
	Selector  map[string]string `group:"Kubernetes" mapsep:"," placeholder:"LABEL=VALUE" help:"The labels of the server's pods, or of an Istio gateway's."`
	Gateway   string            `group:"Kubernetes" placeholder:"NAME" help:"The Gateway or waypoint. Envoy Gateway also takes NAMESPACE/NAME."`
	Route     []string          `group:"Kubernetes" placeholder:"NAME" help:"In Envoy Gateway, the HTTPRoute. At an Istio gateway, limit only the host's route of this name. Repeatable."`
	Listener  string            `group:"Kubernetes" placeholder:"NAME" help:"In Envoy Gateway with --module, the name of Envoy's listener. Needed if the policy reads claims or metadata."`

	Service service.Flags `embed:""`
}

// Help gives the examples in --help.
func (*envoyCommand) Help() string {
	return `Examples:

  mcplimit envoy policy.yaml --listen :8080 --upstream 127.0.0.1:3000
  mcplimit envoy policy.yaml --listen :8080 --host mcp.example.com \
    --upstream /crm/mcp=http://127.0.0.1:3001/mcp --upstream /docs/mcp=https://docs.example.com/mcp
  mcplimit envoy policy.yaml --listen :8080 --upstream :3000 --module bin/libmcplimit.so --store /var/lib/mcplimit
  mcplimit envoy policy.yaml --for filter
  mcplimit envoy policy.yaml --for istio-sidecar --filter mcplimit.mcp:9002 \
    --namespace tools --selector app=mcp-server --upstream :3000
  mcplimit envoy policy.yaml --for istio-gateway --filter mcplimit.mcp:9002 \
    --namespace ingress --gateway public --host mcp.example.com
  mcplimit envoy policy.yaml --for istio-waypoint --filter mcplimit.mcp:9002 \
    --namespace tools --gateway waypoint --upstream mcp-server:3000
  mcplimit envoy policy.yaml --for envoy-gateway --filter mcplimit.mcp:9002 \
    --namespace tools --gateway ingress/public --route mcp --host mcp.example.com`
}

// Validate refuses a second value for a flag that takes one, which would silently replace the first.
func (*envoyCommand) Validate(line *kong.Context) error {
	given := map[string]bool{}
	for _, word := range line.Path {
		flag := word.Flag
		if flag == nil || flag.IsCumulative() || flag.IsBool() {
			continue
		}
		if given[flag.Name] {
			return fmt.Errorf("--%s is given twice; keep one", flag.Name)
		}
		given[flag.Name] = true
	}
	return nil
}

func (c *envoyCommand) options() envoy.Options {
	return envoy.Options{
		Listen: c.Listen, Upstream: strings.Join(c.Upstream, ","), UpstreamCA: c.UpstreamCA, Hosts: c.Host, Origins: c.CORS,
		Filter: strings.Join(c.Filter, ","), FilterCA: c.FilterCA, FilterCert: c.FilterCert, FilterKey: c.FilterKey,
		CancelURL: c.CancelURL, MaxBody: int64(c.Service.MaxBody), MaxMemory: int64(c.MaxMemory),
		TrustedHops: c.TrustedHops, AllowSSE: c.AllowSSE, FailOpen: c.FailOpen,
		Issuer: c.Issuer, JWKS: c.JWKS, Audiences: c.Audience, AnyAudience: c.AnyAudience, Resource: c.Resource,
		Authz: c.Authz, Supplied: c.Supplied,
		Namespace: c.Namespace, Selector: c.Selector, Gateway: c.Gateway, Routes: c.Route, Listener: c.Listener,
	}
}

func (c *envoyCommand) Run(line *kong.Context) error {
	p, err := load(c.File)
	if err != nil {
		return err
	}
	options := c.options()
	options.Module, err = c.module(line)
	if err != nil {
		return wrongCall{err}
	}
	config, err := envoy.Generate(c.For, p, options)
	if err != nil {
		return wrongCall{err}
	}
	keys, err := url.Parse(c.JWKS)
	if err == nil && keys.Scheme == "http" && !envoy.IsLoopback(keys.Hostname()) {
		fmt.Fprintln(os.Stderr, "warning: whoever can answer in place of --jwks can sign tokens; use https or a file")
	}
	_, err = fmt.Print(config)
	return err
}
