name: demo
endpoints: [/mcp]
identity:
  user: {header: x-user} # a real policy reads a verified claim
rules:
  - {name: calls, tools: [weather], per: [user], rate: 3/minute}
  - {name: calls-429, tools: [forecast], per: [user], rate: 1/minute, refusal: http}
  - {name: questions, tools: [ask], per: [user], quota: 1/day, count: prompts}
  - {name: at-once, tools: [sleep], per: [user], concurrency: 1}
  - {name: time, tools: [sleep], timeout: 3s}
  - {name: body, body: 64KiB}
  - {name: pages, tools: [search], bounds: {limit: {max: 50, default: 10}}}
  - name: results
    result: 2KiB
    overrides:
      - {tools: [search], shrink: [{drop: hits.#.summary}], page: {items: hits, argument: limit}}
      - {tools: [export], result: 130 tokens, shrink: auto}
  - {name: once, tools: [send], per: [user], idempotency: {argument: key}}
  - {name: loops, tools: [status], per: [user], repeats: 2/minute}
  - {name: admins, tools: [purge], require: {user: admin}}
prompts: {per: [user], calls: 2, gap: 2m}
