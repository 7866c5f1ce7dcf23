# yaml-language-server: $schema=../../docs/policy.schema.json
# A service that sells prompts by plan, refuses with tool errors, and shrinks
# results to fit. The plans' numbers and the calls at once are placeholders.
name: prompts-and-plans
endpoints: [/mcp]
identity:
  person: {claim: sub}
  client: {claim: client_id}
  org: {claim: org}
  plan: {claim: plan, default: free}
prompts: {per: [org, person, client], calls: 25, gap: 2m}
refusals:
  day:
    tool_error:
      text: "Prompt limit reached: {used} of {limit} prompts used today for this organization. It resets at 00:00 UTC ({resets_at})."
      structured: &facts {limit: "{rule}", remaining: "{remaining}", resetsAt: "{resets_at}", used: "{used}"}
  month:
    tool_error:
      text: "Prompt limit reached: {used} of {limit} prompts used this month for this organization. It resets at 00:00 UTC ({resets_at})."
      structured: *facts
  minute: {tool_error: {text: "{message}", structured: *facts}}
  busy: {tool_error: {text: Too many Fedwright requests at once; retry.}}
  invalid: {tool_error: {text: "The arguments aren't valid for this tool: {message}"}}
  too-large: {tool_error: {text: This result is too large to return.}}
rules:
  - name: mcp-prompts-day
    per: [org]
    count: prompts
    quota: 10/day
    refusal: day
    overrides:
      - {when: {plan: small}, quota: 100/day}
      - {when: {plan: medium}, quota: 500/day}
      - {when: {plan: large}, quota: 2000/day}
  - name: mcp-prompts-month
    per: [org]
    count: prompts
    quota: 100/month
    refusal: month
    overrides:
      - {when: {plan: small}, quota: 1500/month}
      - {when: {plan: medium}, quota: 7500/month}
      - {when: {plan: large}, quota: 30000/month}
  - {name: mcp-tool-calls-minute, per: [person, client], rate: 30/minute, refusal: minute}
  - {name: at-once, per: [person], concurrency: 4, wait: 3s, refusal: busy}
  - name: pages
    tools: [search, search_opportunities, list_new_since, get_reference_codes]
    bounds: {limit: {min: 1, max: 25, default: 10}}
    refusal: invalid
  - name: results
    result: 64KiB
    measure: copy
    overrides:
      - tools: [search_opportunities, list_new_since]
        shrink: [{drop: hits.#.summary, say: Summaries were left out to fit the size limit.}]
        page: {items: hits, argument: limit}
      - tools: [search]
        shrink: [{drop: otherMatches}]
        page: {items: hits, argument: limit}
      - {tools: [get_reference_codes], page: {items: codes, argument: limit}}
      - {tools: [get_notice], shrink: [{shorten: description}]}
      - {tools: [get_opportunity], shrink: [{shorten: [sources, links, awards]}]}
      - {tools: [get_details], shrink: [{drop: detail}]}
      - {tools: [get_organization, list_my_organizations], refusal: too-large}
