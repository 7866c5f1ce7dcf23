package inspect

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"mcplimit/envoy/module/settings"
	"mcplimit/policy"
	"mcplimit/policy/conf"
	"mcplimit/policy/identity"
)

// namespace is the one that routes write policies in.
const namespace = "mcplimit"

var (
	routeMetadata = regexp.MustCompile(`^%METADATA\(ROUTE:([^)]+)\)%$`)
	formatter     = regexp.MustCompile(`%%|%[A-Z_]+(\([^)]*\))?(:\d+)?%`)
	truthWord     = regexp.MustCompile(`^(?i:y|n|yes|no|on|off)$`)
	oddInteger    = regexp.MustCompile(`^(\+\d+|-?0[0-7]+|0[xX][[:xdigit:]]+)$`)
)

// choice returns what picks the route's policy, as a format string, and its place.
func (r *route) choice() (format string, at node) {
	if isModule(r.filter) {
		return r.moduleChoice()
	}
	at = first(policyEntry(r.overrides.list("grpc_initial_metadata")), policyEntry(r.service().list("initial_metadata")))
	return at.Scalar(), at
}

func readsWiderMetadata(filter node) bool {
	value := policyEntry(filter.list("typed_config.grpc_service.initial_metadata")).Scalar()
	return strings.Contains(value, "VIRTUAL_HOST") || strings.Contains(value, "ROUTE_CONFIG")
}

// choose works out the route's policy as serve will, as far as the files tell.
func (in *inspection) choose(r *route) {
	value, entry := r.choice()
	value = strings.TrimSpace(value)
	metadata := r.get("metadata.filter_metadata")
	written := metadata.key(namespace)
	switch m := routeMetadata.FindStringSubmatch(value); {
	case !r.filter.Present():
		in.chooseWritten(r, written)
	case m != nil:
		path := strings.Split(m[1], ":")
		for key := range metadata.Pairs() {
			if name := key.Scalar(); !metadata.key(path[0]).Present() && conf.Nearest(name, path[:1]) != "" {
				key.Errorf("the filter reads policies from %q, so this one is not enforced; did you mean that?", path[0])
			}
		}
		for _, key := range path {
			metadata = metadata.key(key)
		}
		if len(path) > 1 && policy.OnlyName(written.Node) == "" && metadata.Scalar() != "" && written.has("rules") {
			written.Errorf("the filter sends only a part of this policy; make its %s %%METADATA(ROUTE:%s)%%", policy.MetadataKey, namespace)
		}
		in.chooseWritten(r, metadata)
	case written.Present() && (value == "" || policy.OnlyName(written.Node) != value):
		if isModule(r.filter) {
			written.Errorf("this policy does not reach mcplimit; before the filter, have set_filter_state set %s to "+
				"%%METADATA(ROUTE:%s)%%", settings.PolicyKey, namespace)
			break
		}
		written.Errorf(`this policy is not sent to mcplimit; give the filter initial_metadata: [{key: %s, value: "%%METADATA(ROUTE:%s)%%"}]`, policy.MetadataKey, namespace)
	case strings.Contains(formatter.ReplaceAllString(value, ""), "%"):
		entry.Errorf("with a lone %%, Envoy before 1.40 skips the filter and lets calls pass; write %%%%")
	case strings.Contains(value, "%REQ("):
		entry.Warnf("callers choose their own policy with this header; rely on it only if a filter before mcplimit sets it")
	case !strings.Contains(strings.ReplaceAll(value, "%%", ""), "%"): // else it is known only for a request
		in.chooseText(r, entry, strings.ReplaceAll(value, "%%", "%"))
	}
}

// chooseWritten takes a policy, or its name, from metadata.
func (in *inspection) chooseWritten(r *route, n node) {
	if name := policy.OnlyName(n.Node); name != "" {
		in.chooseText(r, n.get("name"), name)
		return
	}
	if !n.IsMap() {
		if text := strings.TrimSpace(n.Scalar()); strings.Contains(text, "\n") || n.Elements() != nil {
			n.Errorf("Envoy cannot send this; write the policy as a map of fields, or give its name")
		} else {
			in.chooseText(r, n, text)
		}
		return
	}
	p, known := in.inline[n]
	if !known {
		p = policy.ReadInline(n.Node)
		in.inline[n] = p
		checkSpelling(n, "", false)
		if p != nil && !n.has("name") {
			n.Warnf("a policy without a name is named after its text, so each edit starts its counts afresh; add name")
		}
	}
	r.policy = p
}

// chooseText takes what serve will be sent: a name, a policy as JSON, or nothing.
func (in *inspection) chooseText(r *route, at node, text string) {
	if name := policy.OnlyName(rootOf(text)); name != "" {
		text = name
	}
	loaded := in.loaded.Loaded()
	if len(loaded) == 0 && !strings.HasPrefix(text, "{") {
		r.unseen = text
		return
	}
	if text == "" && !r.Present() && len(loaded) > 1 {
		return // it depends on the route
	}
	var proxy namedRoute
	if r.sends(policy.RouteAttribute) {
		proxy.name = r.text("name")
	} else if text == "" && len(loaded) > 1 && slices.ContainsFunc(loaded, (*policy.Policy).HasRoutes) {
		r.attributes().Errorf("no policy's routes can match; add %s to request_attributes", policy.RouteAttribute)
	}
	var err error
	if r.policy, err = in.loaded.Pick(text, proxy); err != nil {
		first(at, r.node).Errorf("every request gets 500: %s", strings.ReplaceAll(err.Error(), "\n", "; "))
	}
}

func rootOf(text string) conf.Node {
	if !strings.HasPrefix(text, "{") {
		return conf.Node{}
	}
	_, root := conf.Read("", []byte(text))
	return root
}

// namedRoute is a request of which only the route's name is known.
type namedRoute struct {
	identity.Proxy
	name string
}

// Attribute implements identity.Proxy.
func (r namedRoute) Attribute(string) []string { return []string{r.name} }

// checkSpelling finds what Envoy's YAML reader takes in another sense than a
// policy file's does. n is the value of field, and data is set within JSON that is sent on.
func checkSpelling(n node, field string, data bool) {
	for key, value := range n.Pairs() {
		name := key.Scalar()
		if name == "<<" {
			key.Errorf("Envoy does not merge maps; write the fields out, or use an alias for the whole value")
		}
		restored := name == "default" && (n.has("min") || n.has("max"))
		sent := slices.Contains([]string{"body", "data", "structured"}, name) && (value.IsMap() || value.Elements() != nil)
		if !restored {
			checkSpelling(node{value}, name, data || sent || name == "default" && !hasSource(n))
		}
	}
	for _, element := range n.Elements() {
		checkSpelling(node{element}, field, data)
	}
	text := n.Scalar()
	_, notNumber := strconv.ParseFloat(text, 64)
	_, notSmall := strconv.ParseInt(text, 10, 32)
	switch {
	case !n.Bare():
	case truthWord.MatchString(text) && !slices.Contains([]string{"shadow", "lower", "secret", "refund", "required"}, field):
		n.Errorf("Envoy reads %s as true or false; put it in quotes", text)
	case oddInteger.MatchString(text):
		n.Errorf("Envoy reads %s as a number, and sends another spelling or value; put it in quotes", text)
	case data && notNumber == nil && notSmall != nil:
		n.Warnf("from YAML, Envoy sends %s as text; if it must stay a number, keep the policy in a file and name it here", text)
	}
}

// hasSource reports whether a map is an identity's source, whose default is text in any case.
func hasSource(n node) bool {
	return slices.ContainsFunc([]string{"claim", "metadata", "attribute", "header", "query", "argument", "body", "identity"}, n.has)
}
