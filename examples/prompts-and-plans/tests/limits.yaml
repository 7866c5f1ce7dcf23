# The published numbers, on simulated time: mcplimit test tests
policy: ../policy.yaml
start: 2026-11-01
callers:
  ann: &ann {person: ann, client: desk, org: acme}
  bob: {person: bob, client: desk, org: acme}
  small: {<<: *ann, plan: small}
tests:
  - name: a prompt is up to 25 calls
    as: ann
    steps:
      - {tool: get_notice, times: 250, every: 10s} # the free plan's 10 prompts
      - {tool: get_notice, after: 10s, expect: {refused: mcp-prompts-day}}

  - name: a gap of more than 2 minutes starts a prompt, and one that has started is not refused
    as: ann
    steps:
      - {tool: get_notice, times: 10, every: 121s}
      - {as: bob, tool: get_notice, expect: {refused: mcp-prompts-day}}
      - {tool: get_notice, after: 2m}
      - {tool: get_notice, after: 121s, expect: {refused: mcp-prompts-day}}

  - name: the day's refusal carries the facts, and the day is UTC's
    as: small
    start: 2026-11-08T12:00:00Z
    steps:
      - {tool: get_notice, times: 100, every: 3m}
      - at: 2026-11-08T23:59:59Z
        tool: get_notice
        expect:
          refused: mcp-prompts-day
          status: 200
          says: "Prompt limit reached: 100 of 100 prompts used today for this organization. It resets at 00:00 UTC (2026-11-09T00:00:00Z)."
          reply:
            result.isError: true
            result.structuredContent: {limit: mcp-prompts-day, remaining: 0, resetsAt: "2026-11-09T00:00:00Z", used: 100}
      - {after: 1s, tool: get_notice}

  - name: a month's prompts come back with the calendar month
    as: small
    steps:
      - {tool: get_notice, times: 1500, every: 20m}
      - at: 2026-11-30T12:00:00Z
        tool: get_notice
        expect: {refused: mcp-prompts-month, retry_after: 12h, reply: {result.structuredContent.limit: mcp-prompts-month}}
      - {as: {<<: *ann, plan: medium}, tool: get_notice}
      - {at: 2026-12-01, tool: get_notice}

  - name: 30 calls a minute for a person through one client, whatever the plan
    as: {<<: *ann, plan: large}
    steps:
      - {tool: get_notice, times: 30}
      - tool: get_notice
        expect:
          refused: mcp-tool-calls-minute
          reply: {result.structuredContent: {limit: mcp-tool-calls-minute, remaining: 0, resetsAt: "2026-11-01T00:01:00Z", used: 30}}
      - {as: {<<: *ann, client: phone, plan: large}, tool: get_notice}
      - {after: 1m, tool: get_notice}

  - name: a call waits a few seconds for its turn
    as: ann
    steps:
      - {tool: get_notice, times: 4, takes: 5s}
      - {tool: get_notice, expect: {refused: at-once, waited: 3s, says: Too many Fedwright requests at once; retry.}}
      - {as: bob, tool: get_notice, expect: {waited: 0s}}
      - {at: 4s, tool: get_notice, expect: {waited: 1s}}

  - name: a page has 10 items by default, and 25 at most
    as: ann
    steps:
      - {tool: search, expect: {sent: {limit: 10}}}
      - {tool: search, arguments: {limit: 25}}
      - {tool: search, arguments: {limit: 26}, expect: {refused: pages, says: "The arguments aren't valid for this tool: limit"}}

  - name: each copy of a result has 64 KiB
    as: ann
    steps:
      - {tool: get_organization, result: {a: {$text: 65528}}} # 65,536 bytes with {"a":""}
      - {tool: get_organization, result: {a: {$text: 65529}}, expect: {refused: results, says: This result is too large to return.}}

  - name: what is too large loses what its tool can spare
    as: ann
    steps:
      - tool: search_opportunities
        result: {hits: {$list: 3, $of: {id: 1, summary: {$text: 30KB}}}}
        expect: {decision: shrunk, says: Summaries were left out, reply: {result.structuredContent.hits: [{id: 1}, {id: 1}, {id: 1}]}}
      - tool: search
        result: {hits: [1], otherMatches: {$text: 70KB}}
        expect: {decision: shrunk, reply: {result.structuredContent.otherMatches: null, result.structuredContent.hits: [1]}}
      - {tool: get_notice, result: {description: {$text: 70KB}}, expect: {decision: shrunk, says: Shortened description}}
      - {tool: get_opportunity, result: {links: {$list: 700, $of: {$text: 100}}}, expect: {decision: shrunk, says: Shortened}}
      - {tool: get_details, result: {id: 1, detail: {$text: 70KB}}, expect: {decision: shrunk, says: Left out detail}}

  - name: a page is never cut short
    as: ann
    steps:
      - tool: get_reference_codes
        result: {codes: {$list: 10, $of: {$text: 9KB}}}
        expect: {refused: results, says: Call again with limit 7 or lower}
      - tool: list_new_since
        result: {hits: [{title: {$text: 70KB}}]}
        expect: {refused: results, says: too large even with no results}
