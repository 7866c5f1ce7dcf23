# What an existing Envoy configuration needs for the mcplimit policy "tools", written by `mcplimit envoy`.
# Write it again when the policy's identity sources or endpoints change, or a time limit passes an hour.
# Once it is in place, `mcplimit check envoy.yaml policy.yaml` finds what does not fit.

# 1. In the http_connection_manager.
# Without this a client could choose its own address. Behind a load balancer, give --trusted-hops.
use_remote_address: true
stream_idle_timeout: 3600s
http_protocol_options:
  accept_http_10: true # as nginx sends by default
  default_host_for_http_10: localhost
  ignore_http_11_upgrade: [{prefix: TLS/}] # Apache HttpClient offers this with every GET

# 2. In its http_filters, after authentication and CORS and before the router.
# The policy reads claims, so jwt_authn's provider needs payload_in_metadata: payload.
http_filters:
- name: mcplimit
  typed_config:
    "@type": type.googleapis.com/envoy.extensions.filters.http.ext_proc.v3.ExternalProcessor
    grpc_service:
      envoy_grpc: {cluster_name: mcplimit}
      initial_metadata:
      - {key: mcplimit-policy, value: "tools"}
      # mcplimit refuses a policy that needs more than this. Remove the entry if you add to what Envoy sends.
      - {key: mcplimit-provides, value: "{\"policy\":\"tools\",\"attributes\":[\"source.address\"],\"namespaces\":[\"envoy.filters.http.ext_authz\",\"envoy.filters.http.jwt_authn\"]}"}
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

# 3. In each route to the MCP server, which keeps its own match and cluster.
# Let no route lead to the server's /sse and /messages: calls by that transport pass without limits.
route_config:
  virtual_hosts:
  - routes:
    - # mcplimit keeps the time. Add no retries: they would run an admitted call again, unseen.
      route: {cluster: upstream, timeout: 0s}
      request_body_buffer_limit: 17825792 # the largest body, and room to read the id of a larger one

# 4. Among the clusters. Give the MCP server's cluster an idle_timeout of 1s: servers close idle connections
# after 2 to 5 s, and a call that is sent just then gets 503.
clusters:
- name: mcplimit
  type: STATIC
  connect_timeout: 5s
  # The defaults would fail the 1,025th call that is open at once.
  circuit_breakers: {thresholds: [{max_connections: 100000, max_requests: 100000, max_pending_requests: 100000}]}
  typed_extension_protocol_options:
    envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
      "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
      explicit_http_config:
        # Without pings, a frozen filter would leave admitted calls hanging.
        http2_protocol_options:
          connection_keepalive: {interval: 30s, timeout: 5s}
          initial_stream_window_size: 524288 # and so the most that Envoy queues for the filter, for each request
  load_assignment:
    cluster_name: mcplimit
    endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: "127.0.0.1", port_value: 9002}}}}]}]
