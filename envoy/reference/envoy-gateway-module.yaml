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
  dynamicModule:
  - name: mcplimit
    filterName: mcplimit
    config:
      # The flags of `mcplimit serve`. Passwords and tokens come from Envoy's environment.
      flags: ["--policy=/etc/mcplimit/policy.yaml", "--store=redis://valkey.mcp:6379"]
      policy: "tools"
      # mcplimit refuses a policy that needs more than this. Remove the entry if you add to what Envoy hands over.
      provides: "{\"policy\":\"tools\",\"attributes\":[\"source.address\"],\"namespaces\":[\"envoy.filters.http.jwt_authn\"]}"
---
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: BackendTrafficPolicy
metadata: {name: mcplimit-mcp, namespace: "tools"}
spec:
  targetRefs:
  - {group: gateway.networking.k8s.io, kind: HTTPRoute, name: "mcp"}
  mergeType: StrategicMerge # keeps what the Gateway's own policy sets
  timeout:
    http:
      requestTimeout: 0s # mcplimit keeps the time
      streamIdleTimeout: 1h0m0s
      connectionIdleTimeout: 1s # servers close idle connections after 2 to 5 s, and a call that is sent just then gets 503
  retry: {numRetries: 0} # a retry would run an admitted call again, unseen
---
# Without this, the module is not loaded. Name it in the Gateway:
#   infrastructure: {parametersRef: {group: gateway.envoyproxy.io, kind: EnvoyProxy, name: mcplimit}}
# If the Gateway or its class has an EnvoyProxy already, add these fields to that one instead.
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: EnvoyProxy
metadata: {name: mcplimit, namespace: "ingress"}
spec:
  filterOrder: [{name: envoy.filters.http.dynamic_modules, after: envoy.filters.http.rbac}]
  # Envoy's container needs the library and the policy at the paths that are named here. Under
  # provider.kubernetes.envoyDeployment, give it an image that has the library and a volume that has the policy.
  dynamicModules:
  - name: mcplimit
    doNotClose: true
    source: {type: Local, local: {path: "/usr/local/lib/libmcplimit.so"}} # never Remote: if its fetch failed, calls would pass without limits
---
# Envoy Gateway applies this only with extensionApis.enableEnvoyPatchPolicy. Unless its status says Programmed,
# the module sees no claims or metadata.
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: EnvoyPatchPolicy
metadata: {name: mcplimit-mcp, namespace: "ingress"}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: Gateway, name: "public"}
  type: JSONPatch
  jsonPatches:
  - type: type.googleapis.com/envoy.config.listener.v3.Listener
    name: "ingress/public/https"
    operation:
      op: add
      jsonPath: "$..http_filters[?(@.name == 'envoy.filters.http.dynamic_modules/envoyextensionpolicy/tools/mcplimit-mcp/dynamic-module/0')]"
      value:
        name: mcplimit-state # hands over what a module cannot read by itself
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.http.set_filter_state.v3.Config
          on_request_headers:
          - object_key: "mcplimit.metadata.envoy.filters.http.jwt_authn"
            factory_key: envoy.string
            skip_if_empty: true
            format_string: {omit_empty_values: true, text_format_source: {inline_string: "%DYNAMIC_METADATA(envoy.filters.http.jwt_authn)%"}}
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
