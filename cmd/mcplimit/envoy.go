package main

import (
	"fmt"
	"net"
	"net/url"
	"os"
	"strings"

	"mcplimit/envoy"
)

type envoyCommand struct {
	File        string   `arg:"" help:"The policy."`
	For         string   `default:"standalone" enum:"standalone,filter,istio-sidecar,istio-gateway,istio-waypoint,envoy-gateway" help:"What the configuration is for: ${enum}."`
	Listen      string   `placeholder:"ADDR" help:"Where clients connect."`
	Upstream    string   `placeholder:"ADDR" help:"The MCP server, over plain HTTP. For a sidecar its container's :PORT, and for a waypoint its SERVICE:PORT."`
	Filter      []string `default:"127.0.0.1:9002" help:"Where mcplimit serve listens. Repeat it for each replica, or give a name that resolves to all. In Kubernetes, SERVICE.NAMESPACE:PORT."`
	MaxBody     size     `default:"${body}" help:"What mcplimit serve has as --max-body."`
	TrustedHops uint     `placeholder:"N" help:"How many proxies in front add to X-Forwarded-For, from which the caller's address is then taken."`
	AllowSSE    bool     `help:"Do not block /sse and /messages. Calls by that transport have no limits. Implies --allow-json."`
	AllowJSON   bool     `help:"Let JSON reach paths that are not endpoints. Only for a server that does not answer MCP there."`
	FailOpen    bool     `help:"Let calls pass without limits while mcplimit is down. By default they get 500."`

	Issuer   string `group:"Token verification" placeholder:"URL" help:"The issuer of the tokens. Needed if the policy reads claims."`
	JWKS     string `group:"Token verification" placeholder:"FILE_OR_URL" help:"The issuer's public keys."`
	Audience string `group:"Token verification" help:"Accept only tokens for this audience."`
	Resource string `group:"Token verification" placeholder:"URL" help:"The endpoint's public URL. Adds the OAuth discovery challenge to every 401."`

	FilterCA   string `group:"TLS to the filter" placeholder:"FILE" help:"The CA of mcplimit's certificate, which must name the host in --filter."`
	FilterCert string `group:"TLS to the filter" placeholder:"FILE" help:"Envoy's certificate, if serve has --tls-client-ca."`
	FilterKey  string `group:"TLS to the filter" placeholder:"FILE" help:"Its key."`

	Namespace string            `group:"Kubernetes" placeholder:"NAME" help:"The namespace of the pods, the Istio gateway, the waypoint or the HTTPRoute."`
	Selector  map[string]string `group:"Kubernetes" mapsep:"," placeholder:"LABEL=VALUE" help:"The labels of the server's pods, or of an Istio gateway's."`
	Gateway   string            `group:"Kubernetes" placeholder:"NAME" help:"The Gateway or waypoint. Envoy Gateway also takes NAMESPACE/NAME."`
	Host      []string          `group:"Kubernetes" placeholder:"HOST" help:"The server's host name at the gateway. Repeatable."`
	Route     []string          `group:"Kubernetes" placeholder:"NAME" help:"In Envoy Gateway, the HTTPRoute. At an Istio gateway, limit only the host's route of this name. Repeatable."`
}

// Help gives the examples in --help.
func (*envoyCommand) Help() string {
	return `Examples:

  mcplimit envoy policy.yaml --listen :8080 --upstream 127.0.0.1:3000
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

func (c *envoyCommand) Run() error {
	p, err := load(c.File)
	if err != nil {
		return err
	}
	config, err := envoy.Generate(c.For, p, envoy.Options{
		Listen: c.Listen, Upstream: c.Upstream, Filter: strings.Join(c.Filter, ","), MaxBody: int64(c.MaxBody),
		TrustedHops: c.TrustedHops, AllowSSE: c.AllowSSE, AllowJSON: c.AllowJSON, FailOpen: c.FailOpen,
		Issuer: c.Issuer, JWKS: c.JWKS, Audience: c.Audience, Resource: c.Resource,
		FilterCA: c.FilterCA, FilterCert: c.FilterCert, FilterKey: c.FilterKey,
		Namespace: c.Namespace, Selector: c.Selector, Gateway: c.Gateway, Hosts: c.Host, Routes: c.Route,
	})
	if err != nil {
		return wrongCall{err}
	}
	if c.Issuer != "" && c.Audience == "" {
		fmt.Fprintln(os.Stderr, "warning: a token that the issuer gave to any other application is accepted too; add --audience")
	}
	if keys, err := url.Parse(c.JWKS); err == nil && keys.Scheme == "http" && keys.Hostname() != "localhost" && !net.ParseIP(keys.Hostname()).IsLoopback() {
		fmt.Fprintln(os.Stderr, "warning: whoever can answer in place of --jwks can sign tokens; use https or a file")
	}
	_, err = fmt.Print(config)
	return err
}
