package main

import (
	"fmt"
	"strings"

	"github.com/alecthomas/kong"

	"mcplimit/envoy"
	"mcplimit/service"
)

type envoyCommand struct {
	File      string   `arg:"" help:"The policy."`
	For       string   `default:"standalone" enum:"standalone,filter,istio-sidecar,istio-gateway,istio-waypoint,envoy-gateway" help:"What the configuration is for: ${enum}."`
	Listen    string   `placeholder:"ADDR" help:"Where clients connect."`
	Upstream  []string `placeholder:"[PATH=]SERVER" help:"The MCP server, as HOST:PORT or an http or https URL. Repeat it with a PATH for each of several. For a sidecar its container's :PORT, and for a waypoint its SERVICE:PORT."`
	Filter    []string `default:"127.0.0.1:9002" help:"Where mcplimit serve listens. Repeat it for each replica, or give a name that resolves to all. In Kubernetes, SERVICE.NAMESPACE:PORT."`
	Module    string   `placeholder:"LIBRARY" help:"Run mcplimit inside Envoy, from this libmcplimit.so. It then takes the flags of mcplimit serve, such as --store and --admin, and --policy if Envoy finds the policy at another path."`
	CancelURL string   `placeholder:"URL" help:"Where mcplimit reaches the server to cancel its work. A complete configuration needs none."`
	AllowJSON bool     `hidden:"" help:"Has no effect, since JSON that is not MCP reaches every path."`

	Proxy    proxyFlags `embed:""`
	Supplied []string   `group:"Authentication" placeholder:"IDENTITY" help:"An identity whose filter or TLS you add to the configuration yourself. Repeatable."`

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

// Validate implements kong's hook.
func (*envoyCommand) Validate(line *kong.Context) error { return refuseRepeats(line) }

func (c *envoyCommand) options() envoy.Options {
	o := c.Proxy.options(c.Listen, c.Upstream, &c.Service)
	o.Filter, o.CancelURL, o.Supplied = strings.Join(c.Filter, ","), c.CancelURL, c.Supplied
	o.FilterCA, o.FilterCert, o.FilterKey = c.FilterCA, c.FilterCert, c.FilterKey
	o.Namespace, o.Selector, o.Gateway, o.Routes, o.Listener = c.Namespace, c.Selector, c.Gateway, c.Route, c.Listener
	return o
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
	c.Proxy.warn()
	_, err = fmt.Print(config)
	return err
}
