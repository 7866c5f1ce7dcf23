# The published numbers, on simulated time: mcplimit test tests
policy: ../policy.yaml
callers:
  full: {key: k1, scopes: "contacts:read availability:read ai:ask"}
  other: {key: k2, scopes: contacts:read}
tests:
  - name: 120 calls a minute for a key, over all tools
    as: full
    steps:
      - {tool: filmo_contacts_get, times: 60}
      - {tool: filmo_ai_ask, times: 60}
      - after: 15s
        tool: filmo_contacts_get
        expect:
          refused: key
          says: "Rate limit exceeded: retry in 45 seconds"
          reply: {result.structuredContent.code: rate_limited, result.structuredContent.retryAfter: 45}
      - {as: other, tool: filmo_contacts_get}
      - {at: 60s, tool: filmo_contacts_get, times: 120}

  - name: the availability tools share 30 a minute, which count towards the 120
    as: full
    steps:
      - {tool: filmo_availability_check, times: 15}
      - {tool: filmo_availability_slots, times: 15}
      - {tool: filmo_availability_check, expect: {refused: availability, retry_after: 60s}}
      - {tool: filmo_contacts_get, times: 90}
      - {tool: filmo_contacts_get, expect: {refused: key}}

  - name: every result reports the quota
    as: full
    steps:
      - tool: filmo_contacts_get
        result: {id: 7}
        expect: {reply: {result.structuredContent.meta.rateLimit: {limit: 120, remaining: 119, reset: 60}}}
      - after: 10s
        tool: filmo_availability_check
        result: {free: true}
        expect: {reply: {result._meta.rateLimit: {limit: 30, remaining: 29, reset: 60}}}

  - name: the list is public, and a key lists and calls only its own tools
    steps:
      - method: tools/list
        result: &catalog {tools: [{name: filmo_ai_ask}, {name: filmo_contacts_list}, {name: filmo_orders_list}]}
        expect: {tools: [filmo_ai_ask, filmo_contacts_list, filmo_orders_list]}
      - {tool: filmo_contacts_list, expect: {refused: scopes, status: 401}}
      - {as: other, method: tools/list, result: *catalog, expect: {tools: [filmo_contacts_list]}}
      - {as: other, tool: filmo_ai_ask, expect: {refused: scopes}}

  - name: a page has 50 items by default, and 500 at most
    as: full
    steps:
      - {tool: filmo_contacts_list, expect: {sent: {limit: 50}}}
      - {tool: filmo_contacts_list, arguments: {limit: 500}}
      - {tool: filmo_contacts_list, arguments: {limit: 501}, expect: {refused: pages, says: at most 500}}

  - name: a slow question is not cut off
    as: full
    steps:
      - {tool: filmo_ai_ask, takes: 240s, expect: {took: 240s}}
