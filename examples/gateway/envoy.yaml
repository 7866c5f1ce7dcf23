# Envoy in front of two MCP servers and a model API, for policy.yaml beside this file.
# The listener is what `mcplimit envoy` writes, with these routes in place of its one.
bootstrap_extensions:
- name: envoy.bootstrap.internal_listener
  typed_config: {"@type": type.googleapis.com/envoy.extensions.bootstrap.internal_listener.v3.InternalListener}
static_resources:
  listeners:
  - name: mcp
    address: {socket_address: {address: "127.0.0.1", port_value: 8080}}
    filter_chains:
    - filters:
      - name: envoy.filters.network.http_connection_manager
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          stat_prefix: mcp
          # Without this a client could choose its own address. Behind a load balancer, add xff_num_trusted_hops.
          use_remote_address: true
          stream_idle_timeout: 3600s
          # No other spelling of an endpoint's path may get past the token check.
          normalize_path: true
          merge_slashes: true
          path_with_escaped_slashes_action: UNESCAPE_AND_REDIRECT
          access_log:
          - name: refusals
            filter:
              metadata_filter:
                matcher: {filter: mcplimit, path: [{key: rule}], value: {present_match: true}}
                match_if_key_not_found: false
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.access_loggers.stream.v3.StdoutAccessLog
              log_format:
                json_format:
                  time: "%START_TIME%"
                  path: "%PATH(NQ)%"
                  status: "%RESPONSE_CODE%"
                  mcplimit: "%DYNAMIC_METADATA(mcplimit)%"
          route_config:
            virtual_hosts:
            - name: mcp
              domains: ["*"]
              request_body_buffer_limit: 17825792 # the largest body, and room to read the id of a larger one
              routes:
              # mcplimit keeps the time. Add no retries: they would run an admitted call again, unseen.
              - name: crm
                match: {path: /gateway/crm/mcp}
                route: {cluster: crm, prefix_rewrite: /mcp, timeout: 0s}
              - name: docs
                match: {path: /gateway/docs/mcp}
                route: {cluster: docs, prefix_rewrite: /mcp, timeout: 0s}
              - name: all
                match: {path: /gateway/mcp}
                route: {cluster: aggregate, timeout: 0s}
              - name: models
                match: {prefix: /v1/}
                route: {cluster: models, timeout: 0s}
                typed_per_filter_config: # a rate needs only the headers
                  mcplimit:
                    "@type": type.googleapis.com/envoy.extensions.filters.http.ext_proc.v3.ExtProcPerRoute
                    overrides: {processing_mode: {request_body_mode: NONE, response_body_mode: NONE}}
          http_filters:
          - name: envoy.filters.http.jwt_authn
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.jwt_authn.v3.JwtAuthentication
              providers:
                issuer:
                  issuer: "https://auth.example.com"
                  local_jwks: {filename: "jwks.json"}
                  from_headers: [{name: authorization, value_prefix: "Bearer "}]
                  forward: true
                  payload_in_metadata: payload
                  jwt_cache_config: {}
              rules:
              - match: {prefix: /}
                requires: {provider_name: issuer}
          # Authentication and CORS filters go before this one.
          - name: mcplimit
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.ext_proc.v3.ExternalProcessor
              grpc_service:
                envoy_grpc: {cluster_name: mcplimit}
                initial_metadata: [{key: mcplimit-policy, value: "gateway"}]
              message_timeout: 10s # above the longest wait in a queue
              processing_mode:
                request_body_mode: BUFFERED
                response_body_mode: FULL_DUPLEX_STREAMED
                response_trailer_mode: SEND
              request_attributes: ["source.address"]
              metadata_options:
                forwarding_namespaces: {untyped: ["envoy.filters.http.ext_authz", "envoy.filters.http.jwt_authn"]}
                receiving_namespaces: {untyped: [mcplimit]}
          - name: envoy.filters.http.router
            typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}
  # mcp_router ends its filter chain, as the router does, so it needs a listener of its own.
  # This one is inside Envoy: nothing reaches it without passing mcplimit.
  - name: aggregate
    internal_listener: {}
    per_connection_buffer_limit_bytes: 17825792
    filter_chains:
    - filters:
      - name: envoy.filters.network.http_connection_manager
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          stat_prefix: aggregate
          stream_idle_timeout: 3600s
          route_config:
            virtual_hosts:
            - {name: aggregate, domains: ["*"], routes: [{match: {prefix: /}, non_forwarding_action: {}}]}
          http_filters:
          - name: envoy.filters.http.mcp
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.mcp.v3.Mcp
              max_request_body_size: 1048576 # above the 256 KiB that arguments may have
          - name: envoy.filters.http.mcp_router
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.mcp_router.v3.McpRouter
              servers: # their tools are listed as crm__… and docs__…
              - {name: crm, mcp_cluster: {cluster: crm, path: /mcp, timeout: 310s, host_rewrite_literal: localhost}}
              - {name: docs, mcp_cluster: {cluster: docs, path: /mcp, timeout: 310s, host_rewrite_literal: localhost}}
  clusters:
  - name: mcplimit
    type: STATIC
    connect_timeout: 5s
    # The defaults would fail the 1,025th call that is open at once.
    circuit_breakers: &unbounded {thresholds: [{max_connections: 100000, max_requests: 100000, max_pending_requests: 100000}]}
    typed_extension_protocol_options:
      envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
        "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
        explicit_http_config:
          # Without pings, a frozen filter would leave admitted calls hanging.
          http2_protocol_options: {connection_keepalive: {interval: 30s, timeout: 5s}}
    load_assignment:
      cluster_name: mcplimit
      endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: "127.0.0.1", port_value: 9002}}}}]}]
  - name: aggregate
    circuit_breakers: *unbounded
    load_assignment:
      cluster_name: aggregate
      endpoints: [{lb_endpoints: [{endpoint: {address: {envoy_internal_address: {server_listener_name: aggregate}}}}]}]
  - name: crm
    circuit_breakers: *unbounded
    load_assignment:
      cluster_name: crm
      endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 3001}}}}]}]
  - name: docs
    circuit_breakers: *unbounded
    load_assignment:
      cluster_name: docs
      endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 3002}}}}]}]
  - name: models
    circuit_breakers: *unbounded
    load_assignment:
      cluster_name: models
      endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 3003}}}}]}]
