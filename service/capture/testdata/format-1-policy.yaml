# The policy under which the first release wrote format-1.jsonl. Never write either file again.
name: shop
endpoints: [/mcp]
identity:
  user: {claim: sub}
  plan: {claim: plan, default: free}
  scopes: {claim: scope, split: " "}
  api_key: {claim: key}
capture: {max: 600, keep: 3650d, when: {user: [ann, bob, "Zoë"]}}
rules:
  - {name: calls, tools: [search], per: [user], rate: 2/hour}
  - {name: trial, tools: [peek], per: [api_key], rate: 1/hour, shadow: true}
  - {name: at-once, tools: [export], per: [user], concurrency: 1, wait: 20s}
  - {name: time, tools: [slow], timeout: 1s}
  - {name: once, tools: [send], per: [user], idempotency: {argument: key}}
  - {name: results, tools: [read, list], result: 500, overrides: [{tools: [list], shrink: [{shorten: items}]}]}
