# yaml-language-server: $schema=../../docs/policy.schema.json
# A server that is sold by API key: a free and a paid plan, and a tool that is paid for with credits.
name: paid-plans
endpoints: [/mcp]
identity:  # from the headers with which the key service answers
  org: {metadata: {namespace: envoy.filters.http.ext_authz, path: org}}
  plan: {metadata: {namespace: envoy.filters.http.ext_authz, path: plan}, default: free}
  billing: {metadata: {namespace: envoy.filters.http.ext_authz, path: billing_start}}
meter: {per: [org, tool]}
report: {tool: get_usage}
rules:
  - name: calls
    per: [org]
    rate: 20/minute
    overrides: [{when: {plan: pro}, rate: 600/minute, burst: 1200}]
  - name: month
    per: [org]
    quota: 100/month
    starts: billing
    warn: [80%, 100%]
    refund: [5xx]
    overrides: [{when: {plan: pro}, quota: 10000/month}]
  - name: credits
    tools: [research]
    per: [org]
    balance: 0
    cost: {reserve: 10, result: _meta.credits}
    refund: true
  - {name: time, timeout: 55s}
