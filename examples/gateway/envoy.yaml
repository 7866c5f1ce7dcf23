# Envoy in front of two MCP servers and a model API, for policy.yaml beside this file.
# The listener follows what `mcplimit envoy` writes, with routes of its own.
bootstrap_extensions:
- name: envoy.bootstrap.internal_listener
  typed_config: {"@type": type.googleapis.com/envoy.extensions.bootstrap.internal_listener.v3.InternalListener}
overload_manager:
  refresh_interval: 0.05s
  resource_monitors:
  - name: envoy.resource_monitors.fixed_heap
    typed_config:
      "@type": type.googleapis.com/envoy.extensions.resource_monitors.fixed_heap.v3.FixedHeapConfig
      max_heap_size_bytes: 167772160
  - name: envoy.resource_monitors.global_downstream_max_connections
    typed_config:
      "@type": type.googleapis.com/envoy.extensions.resource_monitors.downstream_connections.v3.DownstreamConnectionsConfig
      max_active_downstream_connections: 100000
  buffer_factory_config: {minimum_account_to_track_power_of_two: 18}
  actions:
  - name: envoy.overload_actions.shrink_heap
    triggers: [{name: envoy.resource_monitors.fixed_heap, threshold: {value: 0.6}}]
  - name: envoy.overload_actions.reset_high_memory_stream
    triggers: [{name: envoy.resource_monitors.fixed_heap, scaled: {scaling_threshold: 0.75, saturation_threshold: 0.95}}]
  - name: envoy.overload_actions.reduce_timeouts # frees what stalled clients hold
    triggers: [{name: envoy.resource_monitors.fixed_heap, threshold: {value: 0.9}}]
    typed_config:
      "@type": type.googleapis.com/envoy.config.overload.v3.ScaleTimersOverloadActionConfig
      timer_scale_factors:
      - {timer: HTTP_DOWNSTREAM_CONNECTION_IDLE, min_timeout: 1s}
      - {timer: HTTP_DOWNSTREAM_STREAM_IDLE, min_timeout: 2s}
  - name: envoy.overload_actions.stop_accepting_requests
    triggers: [{name: envoy.resource_monitors.fixed_heap, threshold: {value: 0.95}}]
  - name: envoy.overload_actions.stop_accepting_connections
    triggers: [{name: envoy.resource_monitors.fixed_heap, threshold: {value: 1}}]
static_resources:
  listeners:
  - name: mcp
    address: {socket_address: {address: "127.0.0.1", port_value: 8080}}
    per_connection_buffer_limit_bytes: 262144
    filter_chains:
    - filters:
      - name: envoy.filters.network.http_connection_manager
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          stat_prefix: mcp
          # Without this a client could choose its own address. Behind a load balancer, add xff_num_trusted_hops.
          use_remote_address: true
          stream_idle_timeout: 3600s
          http_protocol_options:
            accept_http_10: true # as nginx sends by default
            default_host_for_http_10: localhost
            ignore_http_11_upgrade: [{prefix: TLS/}] # Apache HttpClient offers this with every GET
          request_headers_timeout: 30s
          http2_protocol_options: {max_concurrent_streams: 128, initial_stream_window_size: 262144, initial_connection_window_size: 1048576}
          # No other spelling of an endpoint's path may get past the token check.
          normalize_path: true
          merge_slashes: true
          path_with_escaped_slashes_action: UNESCAPE_AND_REDIRECT
          local_reply_config:
            mappers:
            - filter: # Envoy would answer a token for another audience with 403, which makes no client sign in again
                extension_filter: {name: cel, typed_config: {"@type": type.googleapis.com/envoy.extensions.access_loggers.filters.cel.v3.ExpressionFilter, expression: "response.code_details.startsWith('jwt_authn_access_denied') && 'authorization' in request.headers"}}
              status_code: 401
              headers_to_add: [{header: {key: www-authenticate, value: "Bearer error=\"invalid_token\""}, append_action: OVERWRITE_IF_EXISTS_OR_ADD}]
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
                  audiences: ["https://mcp.example.com/mcp"]
                  local_jwks: {filename: "jwks.json"}
                  # Envoy searches the value for these, so they find the end of "Bearer" in any letter case.
                  from_headers: [{name: authorization, value_prefix: "r "}, {name: authorization, value_prefix: "R "}]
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
                initial_metadata:
                - {key: mcplimit-policy, value: "gateway"}
                - {key: mcplimit-server, value: "http://127.0.0.1:%DOWNSTREAM_DIRECT_LOCAL_PORT%?from=127.109.99.112"} # where mcplimit cancels work
              message_timeout: 10s # above the longest wait in a queue
              max_message_timeout: 3600s # mcplimit asks for more if a later policy has longer waits
              processing_mode:
                request_body_mode: FULL_DUPLEX_STREAMED # so that Envoy holds no unfinished upload
                request_trailer_mode: SEND
                response_body_mode: FULL_DUPLEX_STREAMED
                response_trailer_mode: SEND
              request_attributes: ["source.address"]
              metadata_options:
                forwarding_namespaces: {untyped: ["envoy.filters.http.ext_authz", "envoy.filters.http.jwt_authn"]}
                receiving_namespaces: {untyped: [mcplimit]}
          - name: envoy.filters.http.router
            typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}
    - filter_chain_match: {direct_source_prefix_ranges: [{address_prefix: 127.109.99.112, prefix_len: 32}]}
      name: private # by which mcplimit, on this machine, cancels work at the server
      filters:
      - name: envoy.filters.network.http_connection_manager
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          stat_prefix: private
          # No other spelling of a path may get past what is decided by it.
          normalize_path: true
          merge_slashes: true
          path_with_escaped_slashes_action: UNESCAPE_AND_REDIRECT
          http_filters: [{name: router, typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}}]
          route_config:
            virtual_hosts:
            - name: private
              domains: ["*"]
              routes:
              - match:
                  path: /gateway/crm/mcp
                  headers: &cancels [{name: mcp-method, string_match: {safe_regex: {regex: "notifications/cancelled|tasks/(cancel|get)"}}}]
                route: {cluster: crm, prefix_rewrite: /mcp, timeout: 0s}
              - match: {path: /gateway/docs/mcp, headers: *cancels}
                route: {cluster: docs, prefix_rewrite: /mcp, timeout: 0s}
              - match: {path: /gateway/mcp, headers: *cancels}
                route: {cluster: aggregate, timeout: 0s}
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
          http2_protocol_options:
            connection_keepalive: {interval: 30s, timeout: 5s}
            initial_stream_window_size: 524288 # and so the most that Envoy queues for the filter, for each request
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
    per_connection_buffer_limit_bytes: 262144
    typed_extension_protocol_options: &impatient
      envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
        "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
        # Servers close idle connections after 2 to 5 s, and a request that is sent just then gets 503.
        common_http_protocol_options: {idle_timeout: 1s}
        explicit_http_config: {http_protocol_options: {}}
    load_assignment:
      cluster_name: crm
      endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 3001}}}}]}]
  - name: docs
    circuit_breakers: *unbounded
    per_connection_buffer_limit_bytes: 262144
    typed_extension_protocol_options: *impatient
    load_assignment:
      cluster_name: docs
      endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 3002}}}}]}]
  - name: models
    circuit_breakers: *unbounded
    per_connection_buffer_limit_bytes: 262144
    typed_extension_protocol_options: *impatient
    load_assignment:
      cluster_name: models
      endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 3003}}}}]}]
