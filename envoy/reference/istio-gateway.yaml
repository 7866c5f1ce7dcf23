# Istio configuration for the mcplimit policy "tools", written by `mcplimit envoy`.
# Write it again when the policy's identity sources or endpoints change, or a time limit passes an hour.
# The policy reads claims: a RequestAuthentication must verify tokens, and an AuthorizationPolicy demand one.
apiVersion: networking.istio.io/v1alpha3
kind: EnvoyFilter
metadata:
  name: mcplimit-public-mcp-example-com
  namespace: "ingress"
  annotations: # without this, a waypoint or a gateway may get no cluster for mcplimit
    envoyfilter.istio.io/referenced-services: "mcplimit.mcp.svc.cluster.local"
spec:
  targetRefs: [{group: gateway.networking.k8s.io, kind: Gateway, name: "public"}]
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
  - applyTo: HTTP_FILTER
    match:
      context: GATEWAY
      listener: {filterChain: {filter: {name: envoy.filters.network.http_connection_manager, subFilter: {name: envoy.filters.http.router}}}}
    patch:
      operation: INSERT_BEFORE # and so after authentication and authorization
      value:
        disabled: true # but for the routes below
        name: mcplimit-public-mcp-example-com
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
  - applyTo: HTTP_ROUTE
    match:
      context: GATEWAY
      routeConfiguration: {vhost: {domainName: "mcp.example.com", route: {action: ROUTE}}}
    patch:
      operation: MERGE
      value:
        request_body_buffer_limit: 17825792 # the largest body, and room to read the id of a larger one
        # Any other retry would run an admitted call again, unseen.
        route: {retry_policy: {retry_on: "connect-failure,refused-stream"}}
        typed_per_filter_config:
          mcplimit-public-mcp-example-com: {"@type": type.googleapis.com/envoy.extensions.filters.http.ext_proc.v3.ExtProcPerRoute, overrides: {}}
  - applyTo: HTTP_ROUTE
    match: {context: GATEWAY, routeConfiguration: {vhost: {domainName: "mcp.example.com"}}}
    patch:
      operation: INSERT_FIRST
      value:
        name: http-sse # calls by the 2024-11-05 transport would pass without limits
        match: {safe_regex: {regex: "(?i)(.*/(\\.|%2e){1,2})?/+((s|%[57]3)(s|%[57]3)(e|%[46]5)|(m|%[46]d)(e|%[46]5)(s|%[57]3)(s|%[57]3)(a|%[46]1)(g|%[46]7)(e|%[46]5)(s|%[57]3))/*(;.*)?"}}
        direct_response: {status: 404, body: {inline_string: "The HTTP+SSE transport is turned off here. Connect with Streamable HTTP."}}
