package e2e

import (
	"syscall"
	"testing"

	"mcplimit/envoy"
)

func TestAReloadMayAddAWaitThatOutlastsEnvoysTimeOut(t *testing.T) {
	r := start(t, setup{policy: anyCalls, edits: []string{"  message_timeout: 10s", "  message_timeout: 3s"}})
	r.write("policy.yaml", "endpoints: /mcp\nrules: [{name: slow, per: tool, rate: 1/4s, wait: 30s}]")
	r.awaitMetric(2, "reloads_total")
	// Envoy buffers the first body, and streams the second.
	small, large := toolCall("1", "small", `{}`), callOfSize("large", 200_000)
	r.post(small).ok()
	r.post(large).ok()
	await := r.begin(r.Context(), small)
	r.post(large).ok()
	await().ok()
}

func TestAReloadThatEnvoyCannotServeWaitsForANewConfiguration(t *testing.T) {
	r := start(t, setup{policy: anyCalls})
	r.call("a", `{}`).ok()
	r.write("policy.yaml", "endpoints: /mcp\nidentity: {user: {claim: sub}}\nrules: [{name: each, per: user, rate: 1/hour}]")
	r.awaitMetric(0, "reload_successful")
	r.awaitLog("write that again with `mcplimit envoy`: the identity \\\"user\\\" reads a claim")
	times(2, func() { r.call("a", `{}`).ok() })

	old := *r
	r.jwt = true
	var err error
	r.envoy, err = envoy.Start(t.Context(), envoyBinary, r.dir, r.envoyConfig())
	must(t, err)
	defer old.envoy.Stop()
	r.call("a", `{}`, bearer(`"sub":"dee"`)).ok()
	r.awaitMetric(1, "reload_successful")
	r.call("a", `{}`, bearer(`"sub":"ann"`)).ok()
	r.call("a", `{}`, bearer(`"sub":"ann"`)).refused("each")
	r.call("a", `{}`, bearer(`"sub":"bob"`)).ok()
	// The Envoy that is still to be replaced keeps the policy that it can serve.
	times(2, func() { old.call("a", `{}`).ok() })

	// A new filter has no such policy, and does not put all callers on one counter.
	r.restart(syscall.SIGTERM)
	old.eventually("the old Envoy to reconnect", func() bool { return old.call("a", `{}`).body != "" })
	old.call("a", `{}`).is(500, "configuration does not fit")
}
