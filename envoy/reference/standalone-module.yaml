# Envoy configuration for the mcplimit policy "tools", written by `mcplimit envoy`.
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
          local_reply_config:
            mappers:
            - filter: # Envoy would answer a token for another audience with 403, which makes no client sign in again
                extension_filter: {name: cel, typed_config: {"@type": type.googleapis.com/envoy.extensions.access_loggers.filters.cel.v3.ExpressionFilter, expression: "response.code_details.startsWith('jwt_authn_access_denied') && 'authorization' in request.headers"}}
              status_code: 401
              headers_to_add: [{header: {key: www-authenticate, value: "Bearer error=\"invalid_token\", resource_metadata=\"https://mcp.example.com/.well-known/oauth-protected-resource/mcp\""}, append_action: OVERWRITE_IF_EXISTS_OR_ADD}]
            - filter: {status_code_filter: {comparison: {op: EQ, value: {default_value: 401, runtime_key: mcp.unauthorized}}}}
              headers_to_add: [{header: {key: www-authenticate, value: "Bearer resource_metadata=\"https://mcp.example.com/.well-known/oauth-protected-resource/mcp\""}, append_action: OVERWRITE_IF_EXISTS_OR_ADD}]
            - filter: # a call that needs another scope
                extension_filter: {name: cel, typed_config: {"@type": type.googleapis.com/envoy.extensions.access_loggers.filters.cel.v3.ExpressionFilter, expression: "response.headers['www-authenticate'].contains('insufficient_scope') && !response.headers['www-authenticate'].contains('resource_metadata')"}}
              headers_to_add: [{header: {key: www-authenticate, value: "%RESP(www-authenticate)%, resource_metadata=\"https://mcp.example.com/.well-known/oauth-protected-resource/mcp\""}, append_action: OVERWRITE_IF_EXISTS_OR_ADD}]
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
            - name: named
              domains: ["mcp.example.com"]
              routes:
              - name: discovery
                match: {prefix: /.well-known/oauth-protected-resource}
                direct_response:
                  status: 200
                  body:
                    inline_string: "{\"resource\":\"https://mcp.example.com/mcp\",\"authorization_servers\":[\"https://auth.example.com\"]}"
                response_headers_to_add:
                - {header: {key: content-type, value: application/json}, append_action: OVERWRITE_IF_EXISTS_OR_ADD}
                typed_per_filter_config:
                  mcplimit: {"@type": type.googleapis.com/envoy.config.route.v3.FilterConfig, disabled: true}
              - name: http-sse # calls by the 2024-11-05 transport would pass without limits
                match: {safe_regex: {regex: "(?i)(.*/(\\.|%2e){1,2})?/+((s|%[57]3)(s|%[57]3)(e|%[46]5)|(m|%[46]d)(e|%[46]5)(s|%[57]3)(s|%[57]3)(a|%[46]1)(g|%[46]7)(e|%[46]5)(s|%[57]3))/*(;.*)?"}}
                direct_response: {status: 404, body: {inline_string: "The HTTP+SSE transport is turned off here. Connect with Streamable HTTP."}}
              - name: mcp
                match: {prefix: /}
                # mcplimit keeps the time. Add no retries: they would run an admitted call again, unseen.
                route: {cluster: upstream, host_rewrite_literal: "127.0.0.1:3000", append_x_forwarded_host: true, timeout: 0s}
            - name: mcp
              domains: ["*"]
              routes:
              - name: discovery
                match: {prefix: /.well-known/oauth-protected-resource}
                direct_response:
                  status: 200
                  body:
                    inline_string: "{\"resource\":\"https://mcp.example.com/mcp\",\"authorization_servers\":[\"https://auth.example.com\"]}"
                response_headers_to_add:
                - {header: {key: content-type, value: application/json}, append_action: OVERWRITE_IF_EXISTS_OR_ADD}
                typed_per_filter_config:
                  mcplimit: {"@type": type.googleapis.com/envoy.config.route.v3.FilterConfig, disabled: true}
              - name: http-sse # calls by the 2024-11-05 transport would pass without limits
                match: {safe_regex: {regex: "(?i)(.*/(\\.|%2e){1,2})?/+((s|%[57]3)(s|%[57]3)(e|%[46]5)|(m|%[46]d)(e|%[46]5)(s|%[57]3)(s|%[57]3)(a|%[46]1)(g|%[46]7)(e|%[46]5)(s|%[57]3))/*(;.*)?"}}
                direct_response: {status: 404, body: {inline_string: "The HTTP+SSE transport is turned off here. Connect with Streamable HTTP."}}
              - name: mcp
                match: {prefix: /}
                # mcplimit keeps the time. Add no retries: they would run an admitted call again, unseen.
                route: {cluster: upstream, timeout: 0s}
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
              bypass_cors_preflight: true
              rules:
              - match: {prefix: /.well-known/oauth-protected-resource} # never reaches the server
              - match: {safe_regex: {regex: "(?i)(/+mcp)/*|.*;.*"}}
                requires: {provider_name: issuer}
              # Elsewhere a valid token names the caller, and others decide who gets in.
              - match: {prefix: /}
                requires: {requires_any: {requirements: [{provider_name: issuer}, {allow_missing_or_failed: {}}]}}
          # Authentication and CORS filters go before this one.
          - name: mcplimit-state # hands over what a module cannot read by itself
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.set_filter_state.v3.Config
              on_request_headers:
              - object_key: "mcplimit.metadata.envoy.filters.http.jwt_authn"
                factory_key: envoy.string
                skip_if_empty: true
                format_string: {omit_empty_values: true, text_format_source: {inline_string: "%DYNAMIC_METADATA(envoy.filters.http.jwt_authn)%"}}
          - name: mcplimit
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.dynamic_modules.v3.DynamicModuleFilter
              dynamic_module_config:
                module: {local: {filename: "/usr/local/lib/libmcplimit.so"}} # never a remote one: if its fetch failed, calls would pass without limits
                do_not_close: true
              filter_name: mcplimit
              filter_config:
                "@type": type.googleapis.com/google.protobuf.Struct
                value:
                  # The flags of `mcplimit serve`. Passwords and tokens come from Envoy's environment.
                  flags: ["--policy=/etc/mcplimit/policy.yaml", "--store=redis://valkey.mcp:6379"]
                  policy: "tools"
                  # mcplimit refuses a policy that needs more than this. Remove the entry if you add to what Envoy hands over.
                  provides: "{\"policy\":\"tools\",\"attributes\":[\"source.address\"],\"namespaces\":[\"envoy.filters.http.jwt_authn\"],\"endpoints\":[\"/mcp\"],\"idle\":3600}"
                  guard: true # a call off the endpoints would need no token, even under a shadow policy
                  server: "http://127.0.0.1:8080?from=127.109.99.112" # where mcplimit cancels work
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
            - domains: ["mcp.example.com"]
              name: named
              routes:
              - match:
                  prefix: /
                  headers: [{name: mcp-method, string_match: {safe_regex: {regex: "notifications/cancelled|tasks/(cancel|get)"}}}]
                route: {cluster: upstream, host_rewrite_literal: "127.0.0.1:3000", append_x_forwarded_host: true, timeout: 0s}
            - domains: ["*"]
              name: mcp
              routes:
              - match:
                  prefix: /
                  headers: [{name: mcp-method, string_match: {safe_regex: {regex: "notifications/cancelled|tasks/(cancel|get)"}}}]
                route: {cluster: upstream, timeout: 0s}
  clusters:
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
