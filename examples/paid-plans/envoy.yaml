# Envoy configuration for the mcplimit policy "paid-plans", written by `mcplimit envoy`.
# Write it again when the policy's identity sources or endpoints change, or a time limit passes an hour.
layered_runtime: # room for the expressions that match paths
  layers: [{name: static, static_layer: {re2: {max_program_size: {error_level: 1000000}}}}]
overload_manager:
  refresh_interval: 0.02s
  resource_monitors:
  - name: envoy.resource_monitors.fixed_heap
    typed_config:
      "@type": type.googleapis.com/envoy.extensions.resource_monitors.fixed_heap.v3.FixedHeapConfig
      max_heap_size_bytes: 167772160 # --max-memory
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
      - {timer: HTTP_DOWNSTREAM_STREAM_IDLE, min_timeout: 60s} # this also ends calls that are quiet for so long
  - name: envoy.overload_actions.stop_accepting_requests
    triggers: [{name: envoy.resource_monitors.fixed_heap, threshold: {value: 0.95}}]
  - name: envoy.overload_actions.stop_accepting_connections
    triggers: [{name: envoy.resource_monitors.fixed_heap, threshold: {value: 1}}]
static_resources:
  listeners:
  - name: mcp
    address: {socket_address: {address: "127.0.0.1", port_value: 8080}}
    per_connection_buffer_limit_bytes: 262144
    max_connections_to_accept_per_socket_event: 4 # so that a burst of them cannot outrun the overload manager
    filter_chains:
    - filters:
      - name: envoy.filters.network.http_connection_manager
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          stat_prefix: mcp
          # Without this a client could choose its own address. Behind a load balancer, give --trusted-hops.
          use_remote_address: true
          stream_idle_timeout: 3600s
          http_protocol_options:
            accept_http_10: true # as nginx sends by default
            default_host_for_http_10: localhost
            ignore_http_11_upgrade: [{prefix: TLS/}] # Apache HttpClient offers this with every GET
          request_headers_timeout: 30s
          http2_protocol_options: {max_concurrent_streams: 128, initial_stream_window_size: 262144, initial_connection_window_size: 1048576}
          # No other spelling of a path may get past what is decided by it.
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
            ignore_port_in_host_matching: true
            virtual_hosts:
            - name: mcp
              domains: ["*"]
              routes:
              - name: http-sse # calls by the 2024-11-05 transport would pass without limits
                match: {safe_regex: {regex: "(?i)(.*/(\\.|%2e){1,2})?/+((s|%[57]3)(s|%[57]3)(e|%[46]5)|(m|%[46]d)(e|%[46]5)(s|%[57]3)(s|%[57]3)(a|%[46]1)(g|%[46]7)(e|%[46]5)(s|%[57]3))/*(;.*)?"}}
                direct_response: {status: 404, body: {inline_string: "The HTTP+SSE transport is turned off here. Connect with Streamable HTTP."}}
              - match: # a body that is large, or of unknown size, streams
                  prefix: /
                  headers:
                  - {name: content-length, range_match: {start: 0, end: 65537}, invert_match: true, treat_missing_header_as_empty: true}
                name: mcp
                route: {cluster: upstream, timeout: 0s}
                typed_per_filter_config:
                  mcplimit:
                    "@type": type.googleapis.com/envoy.extensions.filters.http.ext_proc.v3.ExtProcPerRoute
                    overrides:
                      processing_mode:
                        request_body_mode: FULL_DUPLEX_STREAMED
                        request_trailer_mode: SEND
                        response_body_mode: FULL_DUPLEX_STREAMED
                        response_trailer_mode: SEND
              - name: mcp
                match: {prefix: /}
                # mcplimit keeps the time. Add no retries: they would run an admitted call again, unseen.
                route: {cluster: upstream, timeout: 0s}
                request_body_buffer_limit: 17825792 # the largest body, and room to read the id of a larger one
          http_filters:
          - name: envoy.filters.http.ext_authz
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthz
              status_on_error: {code: ServiceUnavailable}
              allowed_headers: {patterns: [{safe_regex: {regex: ".+"}}]}
              disallowed_headers: {patterns: [{exact: content-length}, {exact: transfer-encoding}, {exact: expect}]} # it gets no body
              http_service:
                server_uri: {uri: "http://127.0.0.1:4000/check", cluster: authz, timeout: 5s}
                path_prefix: "/check"
                authorization_response: # each header becomes metadata, which no client can write
                  dynamic_metadata_from_headers: {patterns: [{safe_regex: {regex: ".+"}}]}
          # Authentication and CORS filters go before this one.
          - name: mcplimit
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.ext_proc.v3.ExternalProcessor
              grpc_service:
                envoy_grpc: {cluster_name: mcplimit}
                initial_metadata:
                - {key: mcplimit-policy, value: "paid-plans"}
                # mcplimit refuses a policy that needs more than this. Remove the entry if you add to what Envoy sends.
                - {key: mcplimit-provides, value: "{\"policy\":\"paid-plans\",\"attributes\":[\"source.address\"],\"namespaces\":[\"envoy.filters.http.ext_authz\"],\"authz\":true,\"idle\":3600}"}
                - {key: mcplimit-server, value: "http://127.0.0.1:%DOWNSTREAM_DIRECT_LOCAL_PORT%?from=127.109.99.112"} # where mcplimit cancels work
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
            ignore_port_in_host_matching: true
            virtual_hosts:
            - domains: ["*"]
              name: mcp
              routes:
              - match:
                  prefix: /
                  headers: [{name: mcp-method, string_match: {safe_regex: {regex: "notifications/cancelled|tasks/(cancel|get)"}}}]
                route: {cluster: upstream, timeout: 0s}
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
  - name: upstream
    type: STATIC
    connect_timeout: 5s
    # The defaults would fail the 1,025th call that is open at once.
    circuit_breakers: {thresholds: [{max_connections: 100000, max_requests: 100000, max_pending_requests: 100000}]}
    per_connection_buffer_limit_bytes: 262144
    typed_extension_protocol_options:
      envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
        "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
        # Servers close idle connections after 2 to 5 s, and a request that is sent just then gets 503.
        common_http_protocol_options: {idle_timeout: 1s}
        explicit_http_config: {http_protocol_options: {}}
    load_assignment:
      cluster_name: upstream
      endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: "127.0.0.1", port_value: 3000}}}}]}]
  - name: authz
    type: STATIC
    connect_timeout: 5s
    # The defaults would fail the 1,025th call that is open at once.
    circuit_breakers: {thresholds: [{max_connections: 100000, max_requests: 100000, max_pending_requests: 100000}]}
    per_connection_buffer_limit_bytes: 262144
    typed_extension_protocol_options:
      envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
        "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
        # Servers close idle connections after 2 to 5 s, and a request that is sent just then gets 503.
        common_http_protocol_options: {idle_timeout: 1s}
        explicit_http_config: {http_protocol_options: {}}
    load_assignment:
      cluster_name: authz
      endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: "127.0.0.1", port_value: 4000}}}}]}]
