# Alert rules for Prometheus. They assume that the scrape job's name contains "mcplimit".
groups:
  - name: mcplimit
    rules:
      - alert: McplimitDown
        expr: up{job=~".*mcplimit.*"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "mcplimit at {{ $labels.instance }} does not answer scrapes."
          action: "Check the process. Envoy fails the requests that no replica takes."

      - alert: McplimitMisconfigured
        expr: sum by (policy) (rate(mcplimit_refusals_total{rule="(configuration)"}[5m])) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Requests get status 500 because their policy is missing or cannot be enforced."
          action: "The console and the log name the setting to change."

      - alert: McplimitStoreUnreachable
        expr: mcplimit_store_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach the shared store."
          action: "Restore the store. Until then on_store_error decides, and calls with an idempotency key are refused."

      - alert: McplimitStoreErrors
        expr: rate(mcplimit_store_errors_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The store of {{ $labels.instance }} keeps failing."
          action: "The console shows the last error."

      - alert: McplimitStoreSlow
        expr: histogram_quantile(0.99, rate(mcplimit_store_seconds_bucket[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "1% of the store calls of {{ $labels.instance }} take over 50 ms."
          action: "Check the store's load and the network to it. Every counted call waits for it."

      - alert: McplimitSlow
        expr: histogram_quantile(0.99, rate(mcplimit_overhead_seconds_bucket[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} takes over 100 ms on 1% of Envoy's messages."
          action: "Check the store's latency, CPU throttling and the sizes of results."

      - alert: McplimitReloadFailed
        expr: mcplimit_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has an invalid policy file, and enforces its last valid form."
          action: "Fix it before the next restart, which it would fail. The console shows the error."

      - alert: McplimitRuleRefusesMany
        expr: |
          sum by (policy, rule) (rate(mcplimit_refusals_total[5m]))
            / sum by (policy, rule) (rate(mcplimit_matches_total[5m]) > 0) > 0.25
          and sum by (policy, rule) (rate(mcplimit_refusals_total[5m])) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Rule {{ $labels.rule }} of {{ $labels.policy }} refuses {{ $value | humanizePercentage }} of its calls."
          action: "The console shows whether that is one caller or all of them."

      - alert: McplimitCallsTimeOut
        expr: |
          sum by (policy, rule) (rate(mcplimit_timeouts_total[5m]))
            / sum by (policy, rule) (rate(mcplimit_admitted_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Rule {{ $labels.rule }} of {{ $labels.policy }} ends {{ $value | humanizePercentage }} of its calls for lack of a result."
          action: "Check the MCP server, or raise the timeout."

      - alert: McplimitIdentityMissing
        expr: |
          sum by (policy, rule, identity) (rate(mcplimit_identity_fallbacks_total[5m]))
            / on (policy, rule) group_left sum by (policy, rule) (rate(mcplimit_matches_total[5m])) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Most calls under rule {{ $labels.rule }} of {{ $labels.policy }} lack {{ $labels.identity }}, and are counted by address."
          action: "Check that Envoy passes on the claim, metadata or header that the identity reads."

      - alert: McplimitKeysExhausted
        expr: sum by (policy, rule) (rate(mcplimit_overflow_calls_total[5m])) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "New callers of rule {{ $labels.rule }} of {{ $labels.policy }} share one counter."
          action: "Raise --max-keys, or count by an identity that callers cannot make up."

      - alert: McplimitOutOfRoom
        expr: sum by (rule) (rate(mcplimit_refusals_total{rule=~"[(]max-(held|records)[)]"}[5m])) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Calls are refused at the built-in limit {{ $labels.rule }}."
          action: "Raise the flag of that name."

      - alert: McplimitCapturesLost
        expr: rate(mcplimit_captures_lost_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps losing captures."
          action: "Check the space and the speed of the disk under --capture-dir."
