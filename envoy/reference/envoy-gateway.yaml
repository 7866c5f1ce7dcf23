# Envoy Gateway configuration for the mcplimit policy "tools", written by `mcplimit envoy`.
# Write it again when the policy's identity sources or endpoints change, or a time limit passes an hour.
# The policy reads claims, so a SecurityPolicy must verify tokens.
# A route takes one policy of each kind. If it has one already, move these fields into that one.
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: EnvoyExtensionPolicy
metadata: {name: mcplimit-mcp, namespace: "tools"}
spec:
  targetRefs:
  - {group: gateway.networking.k8s.io, kind: HTTPRoute, name: "mcp"}
  extProc:
  - backendRefs: [{name: "mcplimit", namespace: "mcp", port: 9002}]
    backendSettings:
      # The defaults would fail the 1,025th call that is open at once.
      circuitBreaker: {maxParallelRequests: 100000, maxPendingRequests: 100000, maxParallelRetries: 100000}
      # Without pings, a frozen filter would leave admitted calls hanging.
      http2: {connectionKeepalive: {interval: 30s, timeout: 5s}}
      # Only a stream that no replica has taken is tried again, so no call counts twice.
      retry: {numRetries: 10, retryOn: {triggers: [connect-failure, refused-stream]}, perRetry: {backOff: {baseInterval: 10ms, maxInterval: 250ms}}}
    messageTimeout: 13s # above the longest wait in a queue
    processingMode:
      request: {body: Buffered, attributes: ["source.address", "xds.route_name"]}
      response: {body: FullDuplexStreamed}
    metadata:
      accessibleNamespaces: ["envoy.filters.http.ext_authz", "envoy.filters.http.jwt_authn"]
      writableNamespaces: [mcplimit]
---
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: BackendTrafficPolicy
metadata: {name: mcplimit-mcp, namespace: "tools"}
spec:
  targetRefs:
  - {group: gateway.networking.k8s.io, kind: HTTPRoute, name: "mcp"}
  mergeType: StrategicMerge # keeps what the Gateway's own policy sets
  requestBuffer: {limit: "17825792"} # the largest body, and room to read the id of a larger one
  timeout:
    http:
      requestTimeout: 0s # mcplimit keeps the time
      streamIdleTimeout: 1h0m0s
      connectionIdleTimeout: 1s # servers close idle connections after 2 to 5 s, and a call that is sent just then gets 503
  retry: {numRetries: 0} # a retry would run an admitted call again, unseen
---
# Without this, calls that authorization denies are counted too. Name it in the Gateway:
#   infrastructure: {parametersRef: {group: gateway.envoyproxy.io, kind: EnvoyProxy, name: mcplimit}}
# If the Gateway or its class has an EnvoyProxy already, add filterOrder to that one instead.
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: EnvoyProxy
metadata: {name: mcplimit, namespace: "ingress"}
spec:
  filterOrder: [{name: envoy.filters.http.ext_proc, after: envoy.filters.http.rbac}]
---
# Without this, every call gets 500.
apiVersion: gateway.networking.k8s.io/v1beta1
kind: ReferenceGrant
metadata: {name: "mcplimit-from-tools", namespace: "mcp"}
spec:
  from: [{group: gateway.envoyproxy.io, kind: EnvoyExtensionPolicy, namespace: "tools"}]
  to: [{group: "", kind: Service, name: "mcplimit"}]
---
# Calls by the 2024-11-05 transport would pass without limits.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: mcplimit-mcp-http-sse, namespace: "tools"}
spec:
  parentRefs: [{name: "public", namespace: "ingress"}]
  hostnames: ["mcp.example.com"]
  rules:
  - matches: [{path: {type: RegularExpression, value: "(?i)(.*/(\\.|%2e){1,2})?/+((s|%[57]3)(s|%[57]3)(e|%[46]5)|(m|%[46]d)(e|%[46]5)(s|%[57]3)(s|%[57]3)(a|%[46]1)(g|%[46]7)(e|%[46]5)(s|%[57]3))/*(;.*)?"}}]
    filters: [{type: ExtensionRef, extensionRef: {group: gateway.envoyproxy.io, kind: HTTPRouteFilter, name: mcplimit-mcp-http-sse}}]
---
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: HTTPRouteFilter
metadata: {name: mcplimit-mcp-http-sse, namespace: "tools"}
spec:
  directResponse: {statusCode: 404, contentType: text/plain, body: {type: Inline, inline: "The HTTP+SSE transport is turned off here. Connect with Streamable HTTP."}}
