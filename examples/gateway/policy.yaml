# yaml-language-server: $schema=../../docs/policy.schema.json
# A gateway to several MCP servers. Each server has its own limits, and each key
# has one allowance for its tool calls and its model calls together.
# The overrides for "crm" show a server whose settings an admin has changed.
name: gateway
endpoints: [/gateway/mcp, "/gateway/{slug}/mcp"]
identity:
  key: [{metadata: {namespace: envoy.filters.http.ext_authz, path: key_id}}, {claim: key_id}]
  key_rpm: [{metadata: {namespace: envoy.filters.http.ext_authz, path: rpm}}, {claim: rpm}]
  plan: [{metadata: {namespace: envoy.filters.http.ext_authz, path: plan}}, {claim: plan}]
  logging: [{metadata: {namespace: envoy.filters.http.ext_authz, path: logging}}, {claim: logging}]
  server: [{identity: slug}, {identity: tool, pattern: "^([a-z0-9]{1,12})__"}]
refusals:
  key: {http: {status: 429, body: {error: {code: rate_limited, message: "{message}"}}}}
  server: {http: {status: 429, body: {error: {code: mcp_server_rate_limited, message: "{message}"}}}}
  arguments: {tool_error: {text: "invalid_tool_arguments: {message}"}}
  result: {tool_error: {text: "tool_result_too_large: {message}"}}
  timeout: {tool_error: {text: "upstream_timeout: {message}"}}
on_disconnect: cancel
catalog:
  max_name: 64
  ttl: 60s
  reread: {every: 15m, at_most: 6h}
capture: {max: 256KiB, keep: 7d, when: {logging: "on"}}
rules:
  - {name: plan, methods: ["*"], require: {plan: [business, enterprise]}}
  - {name: arguments, arguments: 256KiB, refusal: arguments}
  - name: result
    result: 1MiB
    range: [1KiB, 5MiB]
    refusal: result
    overrides: [{when: {server: crm}, result: 4KiB}]
  - name: time
    timeout: 60s
    range: [1s, 300s]
    refusal: timeout
    overrides: [{when: {server: crm}, timeout: 3s}]
  - {name: key, methods: [tools/call], paths: [/v1/*], per: [key], rate: 600/minute, from: key_rpm, refusal: key}
  - name: server
    per: [server]
    rate: 300/minute
    tiers: [60, 100, 200, 300, 500, 1000, 2000, 5000, 10000, 20000, 50000]
    refusal: server
    overrides: [{when: {server: crm}, rate: 90/minute}]
