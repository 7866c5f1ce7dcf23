package envoy

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"mcplimit/policy"
	"mcplimit/policy/identity"
	"mcplimit/policy/provision"
)

var (
	objectName     = regexp.MustCompile(`^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`)
	hostName       = regexp.MustCompile(`^(\*|(\*\.)?[a-z0-9][-.a-z0-9]*)$`)
	serviceAddress = regexp.MustCompile(`^([a-z][-a-z0-9]*)(?:\.([-a-z0-9]+)(?:\.svc(?:\.([-.a-z0-9]*[a-z0-9]))?\.?)?)?:([1-9]\d*)$`)
	notInNames     = regexp.MustCompile(`[^a-z0-9]+`)
)

// mesh is what the Kubernetes manifests attach to.
type mesh struct {
	Namespace                 string
	Gateway, GatewayNamespace string
	Selector                  map[string]string
	Hosts, Routes             []string
	Listener                  string
	// Service is mcplimit's, and Server the MCP server's.
	Service, Server *servicePort
	// RoutePatterns are the values for a policy's routes that pick Routes. HasRoutes is set if it has any.
	RoutePatterns []string
	HasRoutes     bool
}

// RoutesOrAll returns the routes' names, or only "" if every route is meant.
func (m *mesh) RoutesOrAll() []string {
	if len(m.Routes) == 0 {
		return []string{""}
	}
	return m.Routes
}

// servicePort is a port of a Kubernetes Service.
type servicePort struct {
	Name, Namespace, Host string
	Port                  uint64
}

// Cluster returns Istio's name for it.
func (s *servicePort) Cluster() string { return fmt.Sprintf("outbound|%d||%s", s.Port, s.Host) }

// parseService completes the name, since Istio matches nothing by a short one.
func parseService(flag, text, namespace string) (*servicePort, error) {
	if m := serviceAddress.FindStringSubmatch(strings.ToLower(text)); m != nil {
		if port, err := strconv.ParseUint(m[4], 10, 16); err == nil {
			namespace = cmp.Or(m[2], namespace)
			return &servicePort{m[1], namespace, m[1] + "." + namespace + ".svc." + cmp.Or(m[3], "cluster.local"), port}, nil
		}
	}
	return nil, fmt.Errorf("%s %s: name one Kubernetes Service and its port, as SERVICE:PORT or SERVICE.NAMESPACE:PORT", flag, text)
}

// attach reads the flags that all manifests take. The objects are named after
// the words, which say what they attach to: so a second server's manifests
// never replace the first's, and a server's new ones always replace its old.
func (c *config) attach(o *Options, words ...string) (err error) {
	c.mesh = mesh{Namespace: o.Namespace, GatewayNamespace: o.Namespace, Gateway: o.Gateway, Selector: o.Selector, Routes: o.Routes}
	c.Name = strings.Trim(notInNames.ReplaceAllString(strings.ToLower("mcplimit-"+strings.Join(words, "-")), "-"), "-")
	if o.Module == nil {
		c.Service, err = parseService("--filter", o.Filter, o.Namespace)
	}
	for _, host := range o.Hosts {
		_, notAnAddress := netip.ParseAddr(host)
		if c.Hosts = append(c.Hosts, strings.ToLower(host)); !hostName.MatchString(strings.ToLower(host)) || notAnAddress == nil {
			err = errors.Join(err, fmt.Errorf("--host %s: write the host as its route does, such as mcp.example.com, without scheme or port", host))
		}
	}
	return errors.Join(err, checkNames("--namespace", o.Namespace))
}

func checkNames(flag string, names ...string) (err error) {
	for _, name := range names {
		if !objectName.MatchString(name) {
			err = errors.Join(err, fmt.Errorf("%s %s: write a Kubernetes name, of lower-case letters, digits and hyphens", flag, name))
		}
	}
	return err
}

func labelValues(selector map[string]string) (values []string) {
	for _, label := range slices.Sorted(maps.Keys(selector)) {
		values = append(values, selector[label])
	}
	return values
}

func (c *config) sidecar(_ *policy.Policy, o *Options) error {
	text := o.Upstream[strings.LastIndex(o.Upstream, ":")+1:]
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 { // to Istio, port 0 is every port
		return fmt.Errorf("--upstream %s: give the port on which the server's container listens, as in :3000", o.Upstream)
	}
	err = c.attach(o, append(labelValues(o.Selector), text)...)
	c.Server = &servicePort{Port: port}
	return err
}

func (c *config) istioGateway(_ *policy.Policy, o *Options) error {
	if (o.Gateway == "") == (len(o.Selector) == 0) {
		return errors.New("--for istio-gateway needs either --gateway, for a Gateway API Gateway, or --selector, as in istio=ingressgateway")
	}
	err := c.attach(o, slices.Concat([]string{o.Gateway}, labelValues(o.Selector), o.Hosts[:1], o.Routes[:min(1, len(o.Routes))])...)
	if o.Gateway != "" {
		err = errors.Join(err, checkNames("--gateway", o.Gateway))
	}
	return err
}

func (c *config) waypoint(p *policy.Policy, o *Options) error {
	server, err := parseService("--upstream", o.Upstream, o.Namespace)
	if err != nil {
		return err
	}
	if p.Identities.RefersTo(identity.Peer) {
		return errors.New(`the policy reads peer, which a waypoint does not have; define an identity as {attribute: "filter_state['io.istio.peer_principal']"}`)
	}
	err = c.attach(o, o.Gateway, server.Name, server.Namespace, strconv.FormatUint(server.Port, 10))
	c.Server = server
	return errors.Join(err, checkNames("--gateway", o.Gateway))
}

func (c *config) envoyGateway(p *policy.Policy, o *Options) error {
	err := errors.Join(c.attach(o, o.Routes[0]), checkNames("--route", o.Routes...))
	if namespace, name, ok := strings.Cut(o.Gateway, "/"); ok {
		c.GatewayNamespace, c.Gateway = namespace, name
	}
	err = errors.Join(err, checkNames("--gateway", c.GatewayNamespace, c.Gateway))
	if o.Module != nil {
		return errors.Join(err, c.gatewayModule(p, o))
	}
	for _, route := range o.Routes {
		pattern := "httproute/" + o.Namespace + "/" + route + "/*"
		c.RoutePatterns = append(c.RoutePatterns, pattern)
		if c.HasRoutes = p.HasRoutes(); c.HasRoutes && !p.MayTakeRoute(pattern) {
			err = errors.Join(err, fmt.Errorf("--route %s: the policy's routes do not match it; add %s to them", route, pattern))
		}
	}
	// Envoy Gateway has no max_message_timeout, within which the filter could ask for more time.
	c.MessageTimeout = provision.TimeoutFor(p.Extremes().Wait)
	if !slices.Contains(c.Needs.Attributes, policy.RouteAttribute) {
		c.Needs.Attributes = append(c.Needs.Attributes, policy.RouteAttribute)
	}
	return err
}
