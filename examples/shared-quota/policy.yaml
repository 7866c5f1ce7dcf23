# yaml-language-server: $schema=../../docs/policy.schema.json
# A server with one quota for each key and a tighter one for a group of tools.
# Every result reports what is left, and a key lists only the tools of its scopes.
# Apart from filmo_ai_ask and ai:ask, the tools and scopes are placeholders.
name: shared-quota
endpoints: [/mcp]
identity:
  key: [{metadata: {namespace: envoy.filters.http.ext_authz, path: key_id}}, {claim: key_id}]
  scopes: [{metadata: {namespace: envoy.filters.http.ext_authz, path: scopes}, split: " "}, {claim: scope, split: " "}]
refusals:
  limited:
    tool_error:
      text: "Rate limit exceeded: retry in {retry_after} seconds"
      structured:
        code: rate_limited
        retryAfter: "{retry_after}"
        detail: "Rate limit exceeded: retry in {retry_after} seconds"
report:
  result: [meta.rateLimit, _meta.rateLimit]  # in the data for the model, and in _meta for the application
catalog: {anonymous: all}
rules:
  - {name: key, per: [key], rate: 120/minute, refusal: limited}
  - {name: availability, tools: [filmo_availability_*], per: [key], rate: 30/minute, refusal: limited}
  - {name: pages, tools: ["*_list"], bounds: {limit: {min: 1, max: 500, default: 50}}}
  - name: scopes
    require: {scopes: admin}
    overrides:
      - {tools: [filmo_ai_ask], require: {scopes: "ai:ask"}}
      - {tools: [filmo_availability_*], require: {scopes: "availability:read"}}
      - {tools: [filmo_contacts_list, filmo_contacts_get], require: {scopes: "contacts:read"}}
      - {tools: [filmo_contacts_*], require: {scopes: "contacts:write"}}
      - {tools: [filmo_orders_list, filmo_orders_get], require: {scopes: "orders:read"}}
      - {tools: [filmo_orders_*], require: {scopes: "orders:write"}}
