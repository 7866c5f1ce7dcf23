# The policy from which the other files here are generated.
name: tools
endpoints: [/mcp]
routes: [httproute/tools/mcp/*] # how Envoy Gateway picks it
identity:
  user: {claim: sub}
rules:
  - {name: calls, per: [user], rate: 30/minute}
  - {name: at-once, per: [user], concurrency: 4, wait: 3s}
  - {name: body, body: 2MiB, refusal: tool_error}
  - {name: time, timeout: 55s}
  - {name: results, result: 64KiB}
