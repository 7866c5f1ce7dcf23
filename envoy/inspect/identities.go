package inspect

import (
	"slices"
	"strings"

	"mcplimit/policy"
	"mcplimit/policy/identity"
)

const addressAttribute = "source.address"

// checkIdentities checks that Envoy sends what the policy tells callers apart by, and that callers cannot forge it.
func (r *route) checkIdentities() {
	p := r.policy
	byAddress := p != nil && p.Identities.RefersTo(identity.Address)
	if !r.sends(addressAttribute) {
		r.attributes().faultf(byAddress, "callers who are counted by address all share one counter; add %s to request_attributes", addressAttribute)
	}
	if n := r.chain.get("use_remote_address"); !n.yes() && !r.chain.has("original_ip_detection_extensions") {
		first(n, r.chain.node).faultf(byAddress, "callers can choose their own address with X-Forwarded-For; set use_remote_address: true")
	}
	if p == nil {
		return
	}
	needs := p.Identities.Needs()
	if isModule(r.filter) {
		r.checkHandedOver(p, needs)
	} else {
		r.checkSent(p, needs)
	}
	r.checkTokens(slices.Contains(needs.Namespaces, identity.JWTNamespace))
}

// sends reports whether mcplimit gets an attribute that every module can read.
func (r *route) sends(attribute string) bool {
	return isModule(r.filter) || slices.Contains(r.config().texts("request_attributes"), attribute)
}

// checkSent checks that an ext_proc filter sends what the policy reads.
func (r *route) checkSent(p *policy.Policy, needs identity.Needs) {
	sent := r.config().texts("request_attributes")
	ofPeer := func(attribute string) bool { return strings.HasSuffix(attribute, "_peer_certificate") }
	for _, attribute := range needs.Attributes {
		anyWillDo := ofPeer(attribute) && p.Identities.RefersTo(identity.Peer) && slices.ContainsFunc(sent, ofPeer)
		if attribute != addressAttribute && !anyWillDo && !slices.Contains(sent, attribute) {
			r.attributes().Errorf("the policy %q reads %s; add it to request_attributes", p.Name, attribute)
		}
	}
	options := r.setting("metadata_options")
	for _, name := range needs.Namespaces {
		if !slices.Contains(options.texts("forwarding_namespaces.untyped"), name) {
			first(options, r.config()).Errorf("the policy %q reads %s; add it to metadata_options.forwarding_namespaces.untyped", p.Name, name)
		}
	}
}

func (r *route) checkTokens(readsClaims bool) {
	for _, filter := range r.chain.list("http_filters") {
		if !filter.is("JwtAuthentication") {
			continue
		}
		for _, n := range filter.get("typed_config.providers").Pairs() {
			provider := node{n}
			if readsClaims && provider.text("payload_in_metadata") == "" {
				provider.Errorf("the policy %q reads claims, which this provider does not pass on; add payload_in_metadata: payload", r.policy.Name)
			}
			if r.policy.Identities.RefersTo(identity.Token) && !provider.get("forward").yes() {
				provider.Errorf("the policy %q reads the token, which this provider removes; add forward: true", r.policy.Name)
			}
		}
	}
}
