package envoy

import (
	"errors"
	"fmt"
	"strings"

	"mcplimit/envoy/module/settings"
	"mcplimit/policy"
	"mcplimit/policy/identity"
)

// Module asks for mcplimit inside Envoy, in place of an ext_proc filter.
type Module struct {
	// Library is the path of libmcplimit.so where Envoy runs.
	Library string
	// Flags are those of `mcplimit serve`, each as --name=value. They hold no secret.
	Flags []string
}

// State returns what the module cannot read by itself, of all that the configuration provides.
func (c *config) State() []settings.StateEntry {
	return settings.StateFor(identity.Needs{Attributes: c.Provides.Attributes, Namespaces: c.Provides.Namespaces})
}

// ModuleServer returns CancelAt as the module reads it, which is without the escapes of Envoy's format strings.
func (c *config) ModuleServer() string {
	port := settings.PortOperator
	if c.Listen.Port != 0 {
		port = fmt.Sprint(c.Listen.Port)
	}
	return strings.NewReplacer("%%", "%", settings.PortOperator, port).Replace(c.CancelAt)
}

// checkModule refuses what has no meaning with a module.
func (o *Options) checkModule(target string) error {
	if o.Module == nil {
		if o.Listener != "" {
			return errors.New("--listener applies only with --module")
		}
		return nil
	}
	switch {
	case strings.HasPrefix(target, "istio"):
		return fmt.Errorf("--module is untried on Istio, so there is no --for %s with it. It would need Istio 1.31 or later, "+
			"the library and the policy in the proxy's container, and an EnvoyFilter that inserts what "+
			"`mcplimit envoy --for filter --module` prints", target)
	case o.FailOpen:
		return errors.New("--fail-open does not apply with --module, which is never down while Envoy is up")
	case o.FilterCA != "" || o.FilterCert != "" || o.FilterKey != "":
		return errors.New("--filter-ca, --filter-cert and --filter-key do not apply with --module, which has no gRPC port")
	}
	return nil
}

// gatewayModule fills in what Envoy Gateway needs to load the module.
func (c *config) gatewayModule(p *policy.Policy, o *Options) error {
	// Only a patch can add a filter here, so the configuration provides no more than this policy reads.
	c.Provides.Namespaces = p.Identities.Needs().Namespaces
	c.Listener = o.Listener
	hasStore := false
	for _, flag := range o.Module.Flags {
		hasStore = hasStore || strings.HasPrefix(flag, "--store=")
	}
	var problems []error
	if !hasStore {
		problems = append(problems, errors.New("--for envoy-gateway --module needs --store: "+
			"a redis:// URL, which all of the Gateway's pods share, or memory, with which each counts alone"))
	}
	if len(c.State()) > 0 && o.Listener == "" {
		problems = append(problems, fmt.Errorf("the policy reads claims or metadata, which only a patch can hand to the "+
			"module; give --listener the name that `egctl config envoy-proxy listener` shows, such as %s/%s/https",
			c.GatewayNamespace, c.Gateway))
	}
	return errors.Join(problems...)
}
