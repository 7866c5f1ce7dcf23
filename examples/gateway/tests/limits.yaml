# The published numbers, on simulated time: mcplimit test tests
policy: ../policy.yaml
callers:
  ann: &ann {key: k1, plan: business}
tests:
  - name: the gateway is for the business plan and above
    steps:
      - {as: {key: k1, plan: team}, tool: docs__read, expect: {refused: plan}}
      - {as: ann, tool: docs__read}
      - {as: {key: k1, plan: enterprise}, tool: docs__read}

  - name: arguments have 256 KiB
    as: ann
    steps:
      - {tool: docs__read, arguments: {a: {$text: 262136}}} # 262,144 bytes with {"a":""}
      - {tool: docs__read, arguments: {a: {$text: 262137}}, expect: {refused: arguments, says: invalid_tool_arguments}}

  - name: a result has 1 MiB, unless an admin sets it
    as: ann
    steps:
      - {tool: docs__read, size: 1MiB}
      - {tool: docs__read, size: 1048577, expect: {refused: result, says: tool_result_too_large}}
      - {path: /gateway/crm/mcp, tool: read, size: 4KiB}
      - {path: /gateway/crm/mcp, tool: read, size: 4097, expect: {refused: result}}

  - name: a call has 60 seconds, unless an admin sets it
    as: ann
    steps:
      - {tool: docs__read, takes: 59999ms}
      - {tool: docs__read, takes: 5m, expect: {refused: time, took: 60s, says: upstream_timeout}}
      - {tool: crm__read, takes: 5m, expect: {refused: time, took: 3s}}

  - name: a key has one rate for its model calls and its tool calls
    as: {<<: *ann, key_rpm: 20}
    steps:
      - {path: POST /v1/chat/completions, times: 15}
      - {tool: docs__read, times: 5}
      - {tool: docs__read, expect: {refused: key, status: 429, headers: {Retry-After: 60}}}
      - {path: POST /v1/chat/completions, expect: {refused: key, status: 429}}

  - name: a server takes 300 calls a minute from all keys, by either path
    as: {key: "k{n}", plan: business}
    steps:
      - {tool: docs__read, times: 150}
      - {path: /gateway/docs/mcp, tool: read, times: 150}
      - tool: docs__read
        expect: {refused: server, status: 429, headers: {Retry-After: 60}, reply: {error.code: mcp_server_rate_limited}}

  - name: a setting of 90 is enforced at the tier of 60
    as: ann
    steps:
      - {tool: crm__read, times: 60}
      - {tool: crm__read, expect: {refused: server}}

  - name: the list has a 60-second ttlMs, is private, and holds names of up to 64 characters
    as: ann
    steps:
      - method: tools/list
        result: {tools: [{name: {$text: 64}}, {name: {$text: 65}}]}
        expect: {reply: {result.ttlMs: 60000, result.cacheScope: private, result.tools.#.name: [{$text: 64}]}}

  - name: the list is read again every 15 minutes
    as: ann
    steps:
      - &list {method: tools/list, result: {tools: []}}
      - {<<: *list, at: 899s, expect: cached}
      - {<<: *list, at: 15m}

  - name: a server may ask for longer, up to 6 hours
    as: ann
    steps:
      - {method: tools/list, result: {tools: [], ttlMs: 86400000}}
      - {<<: *list, at: 5h59m, expect: cached}
      - {<<: *list, at: 6h}
