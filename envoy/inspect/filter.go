package inspect

import (
	"cmp"
	"slices"
	"strings"

	"mcplimit/policy"
	"mcplimit/policy/rule"
)

// The body modes.
const (
	none     = "NONE"
	streamed = "STREAMED"
	buffered = "BUFFERED"
	duplex   = "FULL_DUPLEX_STREAMED"
)

func (r *route) config() node { return r.filter.get("typed_config") }

// setting returns one of the filter's settings. A route's replaces it whole.
func (r *route) setting(name string) node { return first(r.overrides.get(name), r.config().get(name)) }

func (r *route) service() node { return r.setting("grpc_service") }

func (r *route) attributes() node { return first(r.config().get("request_attributes"), r.config()) }

// mode returns a field of processing_mode, and the place to report it.
func (r *route) mode(field string) (string, node) {
	modes := r.setting("processing_mode")
	return cmp.Or(strings.ToUpper(modes.text(field)), none), first(modes.get(field), modes, r.config())
}

func (r *route) requestMode() string {
	mode, _ := r.mode("request_body_mode")
	return mode
}

// checkRoute checks what matters on every route that passes the filter.
func (in *inspection) checkRoute(r *route) {
	if r.Present() && !r.has("route") && !r.has("non_forwarding_action") {
		return // Envoy answers it
	}
	in.choose(r)
	in.summarize(r)
	if !r.filter.Present() {
		return
	}
	r.checkOrder()
	r.checkIdentities()
	in.supply.note(r)
	r.checkRequestTimeout()
	if isModule(r.filter) {
		r.checkRouteSettings()
		return
	}
	r.checkSwitches()
	r.checkWaits()
	checkRetries(first(r.service().get("retry_policy"), r.service().get("envoy_grpc.retry_policy")), "count a call twice")
	in.checkCluster(r.service().get("envoy_grpc.cluster_name"))
}

// checkEndpoint checks what matters on a route to an MCP endpoint.
func (in *inspection) checkEndpoint(r *route) {
	r.checkTimeouts()
	in.checkRepeats(r)
	if !r.filter.Present() {
		return
	}
	in.supply.endpoints[r] = true
	if !isModule(r.filter) {
		r.checkModes()
		r.checkBuffer()
	}
	r.checkLocalReplies()
	r.checkRewriters()
	r.checkSplits()
	r.chain.checkUpgrades()
	r.chain.checkContinue()
	if !in.options.NoBrowsers {
		r.checkBrowsers()
	}
}

func (r *route) checkLocalReplies() {
	format := r.chain.get("local_reply_config.body_format")
	if text := format.text("text_format") + format.text("text_format_source.inline_string"); strings.TrimSpace(text) != "%LOCAL_REPLY_BODY%" {
		format.Errorf("Envoy wraps mcplimit's replies in this format, and no client can read them; move it to the body_format_override of a mapper with a response_flag_filter")
	}
}

// checkContinue finds the setting that leaves "100 Continue" to the server. The server never sees the request's
// headers until mcplimit has the body, which the client holds back for that very answer.
func (c *chain) checkContinue() {
	// A dump has proxy100Continue, which does not show where the first underscore was.
	if n := first(c.get("proxy_100_continue"), c.get("proxy100_continue")); n.yes() {
		n.Warnf("a POST with Expect: 100-continue stalls until its client stops waiting, since mcplimit holds " +
			"the headers until it has the body; remove this, so that Envoy sends the 100 itself")
	}
}

func (r *route) checkSwitches() {
	if n := r.setting("failure_mode_allow"); n.yes() {
		n.Warnf("calls pass without limits while mcplimit is down or slow; remove this unless that is meant")
	}
	if n := r.config().get("observability_mode"); n.yes() {
		n.Errorf("no limit can be enforced in this mode; remove it, and use shadow: true in the policy")
	}
	if n := r.config().get("disable_immediate_response"); n.yes() {
		n.Errorf("with this, mcplimit cannot refuse a call; remove it")
	}
	if n := r.config().get("mutation_rules.disallow_all"); n.yes() {
		n.Errorf("mcplimit must change headers when it changes a body; remove this")
	}
	if n := r.config().get("allow_content_length_header"); n.yes() {
		n.Errorf("a client would wait for ever for the rest of a result that was shrunk; remove this")
	}
	r.config().get("processing_request_modifier").Warnf("this changes the attributes that mcplimit reads identities from; remove it")
	r.config().get("forward_rules").Warnf("mcplimit reads headers for identities and to see a request as the server will; remove forward_rules")
	for _, side := range []string{"request", "response"} {
		if mode, at := r.mode(side + "_header_mode"); mode == "SKIP" {
			at.Errorf("mcplimit needs the %s's headers; set %[1]s_header_mode to SEND", side)
		}
		body, at := r.mode(side + "_body_mode")
		if trailers, _ := r.mode(side + "_trailer_mode"); body == duplex && trailers != "SEND" {
			at.Errorf("this mode needs %s_trailer_mode: SEND; add it", side)
		}
	}
}

func (r *route) checkModes() {
	if mode, at := r.mode("request_body_mode"); mode != buffered && mode != duplex {
		at.Errorf("in mode %s mcplimit cannot read a call, and answers 500; set request_body_mode to BUFFERED", mode)
	}
	const fix = "set response_body_mode to FULL_DUPLEX_STREAMED, with response_trailer_mode: SEND"
	switch mode, at := r.mode("response_body_mode"); {
	case mode == duplex:
	case mode == buffered:
		at.Warnf("Envoy holds whole streams in this mode, so clients get no progress and no GET; %s", fix)
	case r.policy == nil:
		at.Warnf("in mode %s some rules cannot be enforced, and their calls get 500; %s", mode, fix)
	case mode == streamed && enforces(r.policy, func(l *rule.Limit) bool { return l.Has(rule.LimitsTime) }),
		mode != streamed && needsResults(r.policy):
		at.Errorf("in mode %s the policy %q cannot be enforced, and calls get 500; %s", mode, r.policy.Name, fix)
	}
}

// enforces reports whether any limit that is not in shadow is of a sort.
func enforces(p *policy.Policy, sort func(*rule.Limit) bool) bool {
	return slices.ContainsFunc(p.Rules, func(r *policy.Rule) bool {
		return slices.ContainsFunc(r.Limits(), func(l *rule.Limit) bool { return !l.Shadow && sort(l) })
	})
}

func needsResults(p *policy.Policy) bool {
	return p.EditsList || p.Report.InResults() || p.Capture.Max > 0 || p.Meter != nil ||
		enforces(p, func(l *rule.Limit) bool { return l.Has(rule.NeedsResult) })
}
