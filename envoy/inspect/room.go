package inspect

import (
	"time"

	"mcplimit/engine/exchange"
	"mcplimit/policy"
	"mcplimit/policy/provision"
	"mcplimit/policy/rule"
)

// Envoy's defaults.
const (
	defaultMessageTimeout = 200 * time.Millisecond
	defaultRouteTimeout   = 15 * time.Second
	defaultIdleTimeout    = 5 * time.Minute
	defaultBuffer         = 1 << 20
	defaultOpenCalls      = 1024
)

// extremes returns the policy's, or those of a policy that asks for nothing.
func (r *route) extremes() policy.Extremes {
	if r.policy == nil {
		return policy.Extremes{Body: rule.Unlimited}
	}
	return r.policy.Extremes()
}

func (r *route) checkWaits() {
	wait, n := r.extremes().Wait, r.config().get("message_timeout")
	limit := n.duration(defaultMessageTimeout)
	// mcplimit asks for more time for a long wait, which Envoy grants up to max_message_timeout.
	extended := wait > provision.ShortWait && r.config().get("max_message_timeout").duration(0) >= provision.TimeoutFor(wait)
	if !extended && limit <= wait && limit < rule.MaxWait {
		first(n, r.config()).Errorf("message_timeout is %v, so a call that waits up to %v for its turn gets 504; raise it above that", limit, wait)
	} else if limit < time.Second {
		first(n, r.config()).Warnf("message_timeout is %v, so a short stall of mcplimit or its store gives 504; set it to 10s", limit)
	}
}

func (r *route) checkRequestTimeout() {
	wait := r.extremes().Wait
	if n := r.chain.get("request_timeout"); n.duration(0) > 0 && n.duration(0) <= wait {
		n.Errorf("a call that waits up to %v for its turn gets 408; raise request_timeout above that", wait)
	}
}

func (r *route) checkTimeouts() {
	e := r.extremes()
	check := func(name string, at node, limit time.Duration, ends string) {
		if limit > 0 && limit <= e.Timeout {
			at.Errorf("%s is %v, so Envoy ends a call before the policy's time limit of %v can; set it to 0s", name, limit, e.Timeout)
		} else if limit > 0 && ends != "" {
			at.Warnf("%s is %v, after which Envoy ends %s; set it to 0s", name, limit, ends)
		}
	}
	const all = "every call and stream"
	n := r.get("route.timeout")
	check("the route's timeout", first(n, r.get("route")), n.duration(defaultRouteTimeout), all)
	n = first(r.get("route.max_stream_duration.max_stream_duration"), r.chain.get("common_http_protocol_options.max_stream_duration"))
	check("max_stream_duration", n, n.duration(0), all)
	n = r.retryPolicy().get("per_try_timeout")
	check("per_try_timeout", n, n.duration(0), "a call whose headers take longer")
	n = r.retryPolicy().get("per_try_idle_timeout")
	check("per_try_idle_timeout", n, n.duration(0), "quiet calls and streams")

	n = first(r.get("route.idle_timeout"), r.chain.get("stream_idle_timeout"))
	if n.Present() {
		check("the idle time-out", n, n.duration(0), "")
	} else {
		check("the default stream_idle_timeout", r.chain.node, defaultIdleTimeout, "quiet calls and streams")
	}
}

func (r *route) checkBuffer() {
	n := first(r.get("request_body_buffer_limit"), r.host.get("request_body_buffer_limit"),
		r.get("per_request_buffer_limit_bytes"), r.host.get("per_request_buffer_limit_bytes"), r.chain.listener.get("per_connection_buffer_limit_bytes"))
	// A buffer filter sets the limit anew, which is how Envoy Gateway raises it.
	for _, filter := range r.chain.list("http_filters") {
		if own := perFilter(filter.text("name"), r.node, r.host.node); filter.get("typed_config").isA("Buffer") && !own.get("disabled").yes() {
			if own.Present() || !filter.get("disabled").yes() {
				n = first(own.get("buffer.max_request_bytes"), own.get("config.buffer.max_request_bytes"), filter.get("typed_config.max_request_bytes"))
			}
		}
	}
	limit, body := n.number(defaultBuffer), r.extremes().Body
	stated := body != rule.Unlimited
	body = min(body, exchange.DefaultLimits().MaxBody)
	if r.requestMode() == buffered && (stated && limit <= body || !stated && limit <= defaultBuffer) {
		first(n, r.node).faultf(stated && limit < body,
			"a body over %d bytes gets Envoy's plain 413, which ends some clients' sessions; give the route request_body_buffer_limit: %d", limit, body+exchange.Headroom)
	}
}

func protocolOptions(cluster node) node {
	return cluster.get("typed_extension_protocol_options").key("envoy.extensions.upstreams.http.v3.HttpProtocolOptions")
}

// checkCluster checks the cluster by which Envoy reaches mcplimit.
func (in *inspection) checkCluster(name node) {
	c := find(in.clusters, name)
	if !c.Present() {
		if in.clusters != nil {
			name.faultf(!in.discovers, "none of the files has this cluster, and without it every call gets 500; add it, or give check the file that holds it")
		}
		return
	}
	options := protocolOptions(c)
	http2 := first(options.get("explicit_http_config.http2_protocol_options"), options.get("auto_config.http2_protocol_options"),
		options.get("auto_config"), c.get("http2_protocol_options"))
	if !http2.Present() {
		c.Errorf("gRPC needs HTTP/2, so every call gets 500; give this cluster http2_protocol_options, as `mcplimit envoy --for filter` does")
	} else if !http2.has("connection_keepalive") {
		http2.Warnf("if mcplimit freezes, admitted calls hang; add connection_keepalive: {interval: 30s, timeout: 5s}")
	}
	var thresholds node
	for _, t := range c.list("circuit_breakers.thresholds") {
		if !t.get("priority").Is("HIGH") {
			thresholds = first(thresholds, t)
		}
	}
	if most := thresholds.get("max_requests").number(defaultOpenCalls); most <= defaultOpenCalls {
		first(thresholds, c).Warnf("once %d calls and streams are open, the next gets 500; raise the circuit breaker's max_requests and max_pending_requests", most)
	}
}
