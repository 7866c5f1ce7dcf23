# The plans, on simulated time: mcplimit test tests
policy: ../policy.yaml
start: 2027-01-20
callers:
  hobby: {org: hobby}
  acme: {org: acme, plan: pro, billing: 2026-08-31}
tests:
  - name: the free plan has 20 calls a minute
    as: hobby
    steps:
      - {tool: search, times: 20}
      - {tool: search, expect: {refused: calls, retry_after: 60s}}

  - name: the pro plan has bursts of 1,200 calls, and then 600 a minute
    as: acme
    steps:
      - {tool: search, times: 1200}
      - {tool: search, expect: {refused: calls}}
      - {tool: search, after: 1m, times: 600}
      - {tool: search, expect: {refused: calls}}

  - name: the free plan is warned twice, and then waits for the next month
    as: hobby
    steps:
      - {tool: search, times: 79, every: 1m}
      - {tool: search, after: 1m, expect: {says: 20 of 100 calls are left}}
      - {tool: search, after: 1m, times: 19, every: 1m}
      - {tool: search, after: 1m, expect: {says: you have used 100%}}
      - {tool: search, after: 1m, expect: {refused: month, says: on 1 February at 00:00 UTC}}
      - {tool: search, at: 2027-02-01}

  - name: a month that began on the 31st ends on the last day of February
    as: acme
    start: 2027-02-10
    steps:
      - {tool: search, times: 10000, every: 1s}
      - {tool: search, after: 1s, expect: {refused: month, says: on 28 February}}
      - {tool: search, at: 2027-02-28}

  - name: research costs what the server says, and nothing if it fails
    as: acme
    steps:
      - {tool: research, expect: {refused: credits, says: Add credit}}
      - {tool: research, grant: {credits: 25}, result_meta: {credits: 4}}
      - {tool: research, fails: tool_error}
      - {tool: get_usage, expect: {says: 21 credits are left}}
      - {tool: research, result_meta: {credits: 30}}
      - {tool: research, expect: {refused: credits, says: overdrawn by 9 credits}}
      - {tool: search}
