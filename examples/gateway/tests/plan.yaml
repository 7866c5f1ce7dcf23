# Who may use the gateway at all.
policy: ../policy.yaml
callers:
  free: {key: k1, plan: free}
tests:
  - name: a lower plan reaches no server, by any method
    as: free
    steps:
      - {method: initialize, expect: {refused: plan}}
      - {method: server/discover, expect: {refused: plan}}
      - {method: tools/list, expect: {refused: plan}}
      - {method: resources/read, expect: {refused: plan}}
      - {method: prompts/get, expect: {refused: plan}}

  - name: a lower plan still has its model calls
    as: free
    steps:
      - {path: POST /v1/chat/completions}
