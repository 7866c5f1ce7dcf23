# A sound configuration for policy.yaml. Each test of a bad setting makes one edit to it.
layered_runtime: # room for the expressions that match paths
  layers: [{name: static, static_layer: {re2: {max_program_size: {error_level: 10000}}}}]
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
          # Without this a client could choose its own address. Behind a load balancer, give --trusted-hops.
          use_remote_address: true
          stream_idle_timeout: 3600s
          # No other spelling of an endpoint's path may get past the token check.
          normalize_path: true
          merge_slashes: true
          path_with_escaped_slashes_action: UNESCAPE_AND_REDIRECT
          local_reply_config:
            mappers:
            - filter: {status_code_filter: {comparison: {op: EQ, value: {default_value: 401, runtime_key: mcp.unauthorized}}}}
              headers_to_add:
              - append_action: OVERWRITE_IF_EXISTS_OR_ADD
                header:
                  key: www-authenticate
                  value: "Bearer resource_metadata=\"https://mcp.example.com/.well-known/oauth-protected-resource/mcp\""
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
                match: {safe_regex: {regex: "(?i)(/+mcp)/*|.*;.*"}}
                # mcplimit keeps the time. Add no retries: they would run an admitted call again, unseen.
                route: {cluster: upstream, timeout: 0s}
                request_body_buffer_limit: 3145728 # the largest body, and room to read the id of a larger one
              # Many servers answer MCP on any path, where it would have no limits. --allow-json leaves these out.
              - name: stray-call
                match:
                  prefix: /
                  headers:
                  - {name: ":method", string_match: {exact: POST}}
                  - {name: content-type, string_match: {contains: json, ignore_case: true}}
                direct_response: {status: 404, body: {inline_string: "This path is not an MCP endpoint, and takes no JSON unless the proxy has --allow-json."}}
              - name: stray-session
                match: {prefix: /, headers: [{name: mcp-session-id, present_match: true}]}
                direct_response: {status: 404, body: {inline_string: "This path is not an MCP endpoint."}}
              - name: plain
                match: {prefix: /}
                route: {cluster: upstream, timeout: 0s}
                # Bodies stream here, so that no buffer limits an upload. If no rule reads them, NONE is cheaper.
                typed_per_filter_config:
                  mcplimit:
                    "@type": type.googleapis.com/envoy.extensions.filters.http.ext_proc.v3.ExtProcPerRoute
                    overrides:
                      processing_mode:
                        request_body_mode: FULL_DUPLEX_STREAMED
                        request_trailer_mode: SEND
                        response_body_mode: FULL_DUPLEX_STREAMED
                        response_trailer_mode: SEND
          http_filters:
          - name: envoy.filters.http.jwt_authn
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.jwt_authn.v3.JwtAuthentication
              providers:
                issuer:
                  issuer: "https://auth.example.com"
                  audiences: ["https://mcp.example.com/mcp"]
                  local_jwks: {filename: "jwks.json"}
                  from_headers: [{name: authorization, value_prefix: "Bearer "}]
                  forward: true
                  payload_in_metadata: payload
                  jwt_cache_config: {}
              bypass_cors_preflight: true
              rules:
              - match: {prefix: /.well-known/oauth-protected-resource} # never reaches the server
              - match: {safe_regex: {regex: "(?i)(/+mcp)/*|.*;.*"}}
                requires: {provider_name: issuer}
              # Elsewhere a valid token names the caller, and the server decides who gets in.
              - match: {prefix: /}
                requires: {requires_any: {requirements: [{provider_name: issuer}, {allow_missing_or_failed: {}}]}}
          # Authentication and CORS filters go before this one.
          - name: mcplimit
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.ext_proc.v3.ExternalProcessor
              grpc_service:
                envoy_grpc: {cluster_name: mcplimit}
                initial_metadata: [{key: mcplimit-policy, value: "tools"}]
                # Only a stream that no replica has taken is tried again, so no call counts twice.
                retry_policy:
                  retry_on: connect-failure,refused-stream
                  num_retries: 10
                  retry_back_off: {base_interval: 0.01s, max_interval: 0.25s}
                  host_selection_retry_max_attempts: 3
                  retry_host_predicate:
                  - name: envoy.retry_host_predicates.previous_hosts
                    typed_config: {"@type": type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate}
              message_timeout: 13s # above the longest wait in a queue
              processing_mode:
                request_body_mode: BUFFERED
                response_body_mode: FULL_DUPLEX_STREAMED
                response_trailer_mode: SEND
              request_attributes: ["source.address"]
              metadata_options:
                forwarding_namespaces: {untyped: ["envoy.filters.http.jwt_authn"]}
                receiving_namespaces: {untyped: [mcplimit]}
          - name: envoy.filters.http.router
            typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}
  clusters:
  - name: mcplimit
    type: STATIC
    connect_timeout: 2s
    # The defaults would fail the 1,025th call that is open at once.
    circuit_breakers: {thresholds: [{max_connections: 100000, max_requests: 100000, max_pending_requests: 100000, max_retries: 100000}]}
    health_checks: # a replica that is frozen or shutting down gets no calls, and one that is back gets them at once
    - grpc_health_check: {service_name: envoy.service.ext_proc.v3.ExternalProcessor}
      timeout: 2s
      interval: 1s
      no_traffic_interval: 1s
      unhealthy_interval: 0.1s
      unhealthy_edge_interval: 0.1s
      unhealthy_threshold: 1
      healthy_threshold: 1
    common_lb_config:
      update_merge_window: 0s
      healthy_panic_threshold: {value: 1} # try the others only if none is healthy
    typed_extension_protocol_options:
      envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
        "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
        explicit_http_config:
          # Without pings, a frozen filter would leave admitted calls hanging.
          http2_protocol_options: {connection_keepalive: {interval: 30s, timeout: 5s}}
    load_assignment:
      cluster_name: mcplimit
      endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: "127.0.0.1", port_value: 9002}}}}, {endpoint: {address: {socket_address: {address: "127.0.0.1", port_value: 9012}}}}]}]
  - name: upstream
    type: STATIC
    connect_timeout: 5s
    # The defaults would fail the 1,025th call that is open at once.
    circuit_breakers: {thresholds: [{max_connections: 100000, max_requests: 100000, max_pending_requests: 100000}]}
    load_assignment:
      cluster_name: upstream
      endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: "127.0.0.1", port_value: 3000}}}}]}]
