# Istio configuration for the mcplimit policy "tools", written by `mcplimit envoy`.
# Write it again when the policy's identity sources or endpoints change, or a time limit passes an hour.
# The policy reads claims: a RequestAuthentication must verify tokens, and an AuthorizationPolicy demand one.
apiVersion: networking.istio.io/v1alpha3
kind: EnvoyFilter
metadata:
  name: mcplimit-waypoint-mcp-server-tools-3000
  namespace: "tools"
  annotations: # without this, a waypoint or a gateway may get no cluster for mcplimit
    envoyfilter.istio.io/referenced-services: "mcplimit.mcp.svc.cluster.local"
spec:
  targetRefs: [{group: gateway.networking.k8s.io, kind: Gateway, name: "waypoint"}]
  configPatches:
  # gRPC needs HTTP/2, whatever the Service's port is named.
  - applyTo: CLUSTER
    match: {cluster: {name: "outbound|9002||mcplimit.mcp.svc.cluster.local"}}
    patch:
      operation: MERGE
      value:
        typed_extension_protocol_options:
          envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
            "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
            explicit_http_config:
              # Without pings, a frozen filter would leave admitted calls hanging.
              http2_protocol_options:
                connection_keepalive: {interval: 30s, timeout: 5s}
                initial_stream_window_size: 524288 # and so the most that Envoy queues for the filter, for each request
  # These match the Service's filter chain, since a waypoint ignores route patches once an HTTPRoute is attached.
  - applyTo: HTTP_FILTER
    match:
      context: SIDECAR_INBOUND
      listener:
        filterChain:
          name: "inbound-vip|3000|http|mcp-server.tools.svc.cluster.local"
          filter: {name: envoy.filters.network.http_connection_manager, subFilter: {name: envoy.filters.http.router}}
    patch:
      operation: INSERT_BEFORE
      value:
        name: http-sse # calls by the 2024-11-05 transport would pass without limits
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.http.rbac.v3.RBAC
          rules:
            action: DENY
            policies:
              http-sse:
                permissions: [{url_path: {path: {safe_regex: {regex: "(?i)(.*/(\\.|%2e){1,2})?/+((s|%[57]3)(s|%[57]3)(e|%[46]5)|(m|%[46]d)(e|%[46]5)(s|%[57]3)(s|%[57]3)(a|%[46]1)(g|%[46]7)(e|%[46]5)(s|%[57]3))/*(;.*)?"}}}}]
                principals: [{any: true}]
  - applyTo: HTTP_FILTER
    match:
      context: SIDECAR_INBOUND
      listener:
        filterChain:
          name: "inbound-vip|3000|http|mcp-server.tools.svc.cluster.local"
          filter: {name: envoy.filters.network.http_connection_manager, subFilter: {name: envoy.filters.http.router}}
    patch:
      operation: INSERT_BEFORE # and so after authentication and authorization
      value:
        name: mcplimit-waypoint-mcp-server-tools-3000
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.http.ext_proc.v3.ExternalProcessor
          grpc_service:
            envoy_grpc: {cluster_name: "outbound|9002||mcplimit.mcp.svc.cluster.local", authority: "mcplimit.mcp.svc.cluster.local"}
            initial_metadata:
            - {key: mcplimit-policy, value: "tools"}
            # mcplimit refuses a policy that needs more than this. Remove the entry if you add to what Envoy sends.
            - {key: mcplimit-provides, value: "{\"policy\":\"tools\",\"attributes\":[\"source.address\"],\"namespaces\":[\"envoy.filters.http.ext_authz\",\"envoy.filters.http.jwt_authn\"]}"}
            # Only a stream that no replica has taken is tried again, so no call counts twice.
            retry_policy:
              retry_on: connect-failure,refused-stream
              num_retries: 10
              retry_back_off: {base_interval: 0.01s, max_interval: 0.25s}
              host_selection_retry_max_attempts: 3
              retry_host_predicate:
              - name: envoy.retry_host_predicates.previous_hosts
                typed_config: {"@type": type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate}
          message_timeout: 10s
          max_message_timeout: 3600s # mcplimit asks for more time for a call that waits in a queue
          processing_mode:
            request_body_mode: BUFFERED
            response_body_mode: FULL_DUPLEX_STREAMED
            response_trailer_mode: SEND
          request_attributes: ["source.address"]
          metadata_options:
            forwarding_namespaces: {untyped: ["envoy.filters.http.ext_authz", "envoy.filters.http.jwt_authn"]}
            receiving_namespaces: {untyped: [mcplimit]}
  - applyTo: NETWORK_FILTER
    match:
      context: SIDECAR_INBOUND
      listener:
        filterChain:
          name: "inbound-vip|3000|http|mcp-server.tools.svc.cluster.local"
          filter: {name: envoy.filters.network.http_connection_manager}
    patch:
      operation: MERGE
      value:
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          # Without this a caller could choose its own address. If all calls come through a gateway, give --trusted-hops 1.
          use_remote_address: true
          skip_xff_append: true
          preserve_external_request_id: true
  # The waypoint's Services share this limit, and the last patch sets it: give each the largest.
  - applyTo: LISTENER
    match: {context: SIDECAR_INBOUND, listener: {name: main_internal}}
    patch: {operation: MERGE, value: {per_connection_buffer_limit_bytes: 17825792}}
