package inspect

import (
	"slices"
	"strings"
)

// The checks here find the settings by which Envoy sends an admitted call a second time. mcplimit has admitted one
// call, so the second one runs past every limit, and an idempotency key does not stop it.

const runsTwice = "run an admitted call again, unseen"

// grpcConditions are harmless on a route to an MCP server, which sends no gRPC status.
var grpcConditions = []string{"cancelled", "deadline-exceeded", "internal", "resource-exhausted", "unavailable"}

func (r *route) retryPolicy() node {
	return first(r.get("route.retry_policy"), r.host.get("retry_policy"))
}

// checkRepeats checks a route to an MCP endpoint.
func (in *inspection) checkRepeats(r *route) {
	checkRetries(r.retryPolicy(), runsTwice, grpcConditions...)
	checkMirrors(r.get("route"), r.host.node, r.host.table)
	for _, name := range clustersOf(r.node) {
		options := protocolOptions(find(in.clusters, name))
		checkRetries(options.get("retry_policy"), runsTwice, grpcConditions...)
		checkMirrors(options)
	}

	hedge := first(r.get("route.hedge_policy"), r.host.get("hedge_policy")).get("hedge_on_per_try_timeout")
	if hedge.yes() {
		hedge.Errorf("a hedged request would %s; remove hedge_policy", runsTwice)
	}
	const redirected = "Envoy would send a redirected call through mcplimit again, and so charge it twice; remove this"
	r.get("route.internal_redirect_policy").Errorf(redirected)
	if action := r.get("route.internal_redirect_action"); action.Is("HANDLE_INTERNAL_REDIRECT") {
		action.Errorf(redirected)
	}
	for _, level := range []node{r.node, r.host.node, r.host.table} {
		for _, added := range level.list("request_headers_to_add") {
			if added.get("header.key").Is("x-envoy-retry-on") {
				checkRetryConditions(added.get("header.value"), runsTwice, grpcConditions)
			}
		}
	}
}

// checkMirrors reports the mirrors at the first of the levels that has some, as Envoy merges none.
func checkMirrors(levels ...node) {
	for _, level := range levels {
		if mirrors := level.list("request_mirror_policies"); mirrors != nil {
			mirrors[0].Errorf("a mirror would %s, even one with an idempotency key; remove request_mirror_policies",
				runsTwice)
			return
		}
	}
}

// checkRetries complains of a retry policy that can send again what has been received.
func checkRetries(retries node, harm string, harmless ...string) {
	if retries.get("num_retries").number(1) == 0 {
		return
	}
	if !retries.has("retriable_status_codes") {
		harmless = append(slices.Clone(harmless), "retriable-status-codes")
	}
	checkRetryConditions(retries.get("retry_on"), harm, harmless)
}

func checkRetryConditions(conditions node, harm string, harmless []string) {
	harmless = slices.Concat(harmless, []string{"", "connect-failure", "refused-stream", "reset-before-request"})
	for condition := range strings.SplitSeq(conditions.Scalar(), ",") {
		condition = strings.TrimSpace(condition)
		if !slices.Contains(harmless, condition) {
			conditions.Errorf("a retry on %s would %s; retry only on connect-failure and refused-stream",
				condition, harm)
			return
		}
	}
}
