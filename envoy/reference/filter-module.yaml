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
- name: mcplimit-state # hands over what a module cannot read by itself
  typed_config:
    "@type": type.googleapis.com/envoy.extensions.filters.http.set_filter_state.v3.Config
    on_request_headers:
    - object_key: "mcplimit.metadata.envoy.filters.http.ext_authz"
      factory_key: envoy.string
      skip_if_empty: true
      format_string: {omit_empty_values: true, text_format_source: {inline_string: "%DYNAMIC_METADATA(envoy.filters.http.ext_authz)%"}}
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
        provides: "{\"policy\":\"tools\",\"attributes\":[\"source.address\"],\"namespaces\":[\"envoy.filters.http.ext_authz\",\"envoy.filters.http.jwt_authn\"]}"

# 3. In each route to the MCP server, which keeps its own match and cluster.
# Let no route lead to the server's /sse and /messages: calls by that transport pass without limits.
route_config:
  virtual_hosts:
  - routes:
    - # mcplimit keeps the time. Add no retries: they would run an admitted call again, unseen.
      route: {cluster: upstream, timeout: 0s}

# 4. Among the clusters. Give the MCP server's cluster an idle_timeout of 1s: servers close idle connections
# after 2 to 5 s, and a call that is sent just then gets 503.
