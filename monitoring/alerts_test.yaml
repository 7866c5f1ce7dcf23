# promtool test rules monitoring/alerts_test.yaml
# Each test has series that must fire the alert, and series that must not.
rule_files: [alerts.yaml]
tests:
  - name: McplimitDown
    interval: 1m
    input_series:
      - {series: 'up{job="mcplimit", instance="a"}', values: 0x20}
      - {series: 'up{job="mcplimit", instance="b"}', values: 1x20}
      - {series: 'up{job="envoy", instance="c"}', values: 0x20}
    alert_rule_test:
      - {eval_time: 1m, alertname: McplimitDown}
      - eval_time: 20m
        alertname: McplimitDown
        exp_alerts:
          - exp_labels: {severity: critical, job: mcplimit, instance: a}
            exp_annotations:
              summary: "mcplimit at a does not answer scrapes."
              action: "Check the process. Envoy fails the requests that no replica takes."

  - name: McplimitMisconfigured
    interval: 1m
    input_series:
      - {series: 'mcplimit_refusals_total{policy="p", rule="(configuration)"}', values: 0+1x20}
      - {series: 'mcplimit_refusals_total{policy="q", rule="(malformed)"}', values: 0+1x20}
    alert_rule_test:
      - {eval_time: 1m, alertname: McplimitMisconfigured}
      - eval_time: 20m
        alertname: McplimitMisconfigured
        exp_alerts:
          - exp_labels: {severity: critical, policy: p}
            exp_annotations:
              summary: "Requests get status 500 because their policy is missing or cannot be enforced."
              action: "The console and the log name the setting to change."

  - name: McplimitStoreUnreachable
    interval: 1m
    input_series:
      - {series: 'mcplimit_store_up{instance="a"}', values: 0x20}
      - {series: 'mcplimit_store_up{instance="b"}', values: 1x19 0}
    alert_rule_test:
      - eval_time: 20m
        alertname: McplimitStoreUnreachable
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: "a cannot reach the shared store."
              action: "Restore the store. Until then on_store_error decides, and calls with an idempotency key are refused."

  - name: McplimitStoreErrors
    interval: 1m
    input_series:
      - {series: 'mcplimit_store_errors_total{instance="a"}', values: 0+1x20}
      - {series: 'mcplimit_store_errors_total{instance="b"}', values: 0x15 1x5}
    alert_rule_test:
      - {eval_time: 9m, alertname: McplimitStoreErrors}
      - eval_time: 20m
        alertname: McplimitStoreErrors
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: "The store of a keeps failing."
              action: "The console shows the last error."

  - name: McplimitStoreSlow
    interval: 1m
    input_series:
      - {series: 'mcplimit_store_seconds_bucket{instance="a", le="0.032"}', values: 0+90x20}
      - {series: 'mcplimit_store_seconds_bucket{instance="a", le="0.064"}', values: 0+100x20}
      - {series: 'mcplimit_store_seconds_bucket{instance="a", le="+Inf"}', values: 0+100x20}
      - {series: 'mcplimit_store_seconds_bucket{instance="b", le="0.032"}', values: 0+995x20}
      - {series: 'mcplimit_store_seconds_bucket{instance="b", le="0.064"}', values: 0+1000x20}
      - {series: 'mcplimit_store_seconds_bucket{instance="b", le="+Inf"}', values: 0+1000x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: McplimitStoreSlow}
      - eval_time: 20m
        alertname: McplimitStoreSlow
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: "1% of the store calls of a take over 50 ms."
              action: "Check the store's load and the network to it. Every counted call waits for it."

  - name: McplimitSlow
    interval: 1m
    input_series:
      - {series: 'mcplimit_overhead_seconds_bucket{instance="a", le="0.065536"}', values: 0+90x20}
      - {series: 'mcplimit_overhead_seconds_bucket{instance="a", le="0.262144"}', values: 0+100x20}
      - {series: 'mcplimit_overhead_seconds_bucket{instance="a", le="+Inf"}', values: 0+100x20}
      - {series: 'mcplimit_overhead_seconds_bucket{instance="b", le="0.065536"}', values: 0+995x20}
      - {series: 'mcplimit_overhead_seconds_bucket{instance="b", le="0.262144"}', values: 0+1000x20}
      - {series: 'mcplimit_overhead_seconds_bucket{instance="b", le="+Inf"}', values: 0+1000x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: McplimitSlow}
      - eval_time: 20m
        alertname: McplimitSlow
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: "a takes over 100 ms on 1% of Envoy's messages."
              action: "Check the store's latency, CPU throttling and the sizes of results."

  - name: McplimitReloadFailed
    interval: 1m
    input_series:
      - {series: 'mcplimit_reload_successful{instance="a"}', values: 0x20}
      - {series: 'mcplimit_reload_successful{instance="b"}', values: 0x10 1x10}
    alert_rule_test:
      - {eval_time: 4m, alertname: McplimitReloadFailed}
      - eval_time: 20m
        alertname: McplimitReloadFailed
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: "a has an invalid policy file, and enforces its last valid form."
              action: "Fix it before the next restart, which it would fail. The console shows the error."

  - name: McplimitRuleRefusesMany
    interval: 1m
    input_series:
      - {series: 'mcplimit_matches_total{policy="p", rule="a"}', values: 0+100x20}
      - {series: 'mcplimit_refusals_total{policy="p", rule="a"}', values: 0+50x20}
      - {series: 'mcplimit_matches_total{policy="p", rule="mild"}', values: 0+100x20}
      - {series: 'mcplimit_refusals_total{policy="p", rule="mild"}', values: 0+20x20}
      - {series: 'mcplimit_matches_total{policy="p", rule="quiet"}', values: 0+2x20}
      - {series: 'mcplimit_refusals_total{policy="p", rule="quiet"}', values: 0+2x20}
      - {series: 'mcplimit_refusals_total{policy="p", rule="(malformed)"}', values: 0+100x20}
    alert_rule_test:
      - {eval_time: 14m, alertname: McplimitRuleRefusesMany}
      - eval_time: 20m
        alertname: McplimitRuleRefusesMany
        exp_alerts:
          - exp_labels: {severity: warning, policy: p, rule: a}
            exp_annotations:
              summary: "Rule a of p refuses 50% of its calls."
              action: "The console shows whether that is one caller or all of them."

  - name: McplimitCallsTimeOut
    interval: 1m
    input_series:
      - {series: 'mcplimit_admitted_total{policy="p", rule="a"}', values: 0+100x20}
      - {series: 'mcplimit_timeouts_total{policy="p", rule="a"}', values: 0+10x20}
      - {series: 'mcplimit_admitted_total{policy="p", rule="b"}', values: 0+100x20}
      - {series: 'mcplimit_timeouts_total{policy="p", rule="b"}', values: 0+1x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: McplimitCallsTimeOut}
      - eval_time: 20m
        alertname: McplimitCallsTimeOut
        exp_alerts:
          - exp_labels: {severity: warning, policy: p, rule: a}
            exp_annotations:
              summary: "Rule a of p ends 10% of its calls for lack of a result."
              action: "Check the MCP server, or raise the timeout."

  - name: McplimitIdentityMissing
    interval: 1m
    input_series:
      - {series: 'mcplimit_matches_total{policy="p", rule="a"}', values: 0+100x20}
      - {series: 'mcplimit_identity_fallbacks_total{policy="p", rule="a", identity="user"}', values: 0+90x20}
      - {series: 'mcplimit_identity_fallbacks_total{policy="p", rule="a", identity="org"}', values: 0+10x20}
    alert_rule_test:
      - {eval_time: 14m, alertname: McplimitIdentityMissing}
      - eval_time: 20m
        alertname: McplimitIdentityMissing
        exp_alerts:
          - exp_labels: {severity: warning, policy: p, rule: a, identity: user}
            exp_annotations:
              summary: "Most calls under rule a of p lack user, and are counted by address."
              action: "Check that Envoy passes on the claim, metadata or header that the identity reads."

  - name: McplimitKeysExhausted
    interval: 1m
    input_series:
      - {series: 'mcplimit_overflow_calls_total{policy="p", rule="a"}', values: 0+1x20}
      - {series: 'mcplimit_overflow_calls_total{policy="p", rule="b"}', values: 7x20}
    alert_rule_test:
      - eval_time: 20m
        alertname: McplimitKeysExhausted
        exp_alerts:
          - exp_labels: {severity: warning, policy: p, rule: a}
            exp_annotations:
              summary: "New callers of rule a of p share one counter."
              action: "Raise --max-keys, or count by an identity that callers cannot make up."

  - name: McplimitOutOfRoom
    interval: 1m
    input_series:
      - {series: 'mcplimit_refusals_total{policy="p", rule="(max-records)"}', values: 0+1x20}
      - {series: 'mcplimit_refusals_total{policy="p", rule="(max-records-share)"}', values: 0+1x20}
      - {series: 'mcplimit_refusals_total{policy="p", rule="(max-held-share)"}', values: 0+1x20}
      - {series: 'mcplimit_refusals_total{policy="p", rule="(max-body)"}', values: 0+1x20}
    alert_rule_test:
      - eval_time: 20m
        alertname: McplimitOutOfRoom
        exp_alerts:
          - exp_labels: {severity: warning, rule: (max-records)}
            exp_annotations:
              summary: "Calls are refused at the built-in limit (max-records)."
              action: "Raise the flag of that name."

  - name: McplimitCapturesLost
    interval: 1m
    input_series:
      - {series: 'mcplimit_captures_lost_total{instance="a"}', values: 0+1x20}
      - {series: 'mcplimit_captures_lost_total{instance="b"}', values: 3x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: McplimitCapturesLost}
      - eval_time: 20m
        alertname: McplimitCapturesLost
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: "a keeps losing captures."
              action: "Check the space and the speed of the disk under --capture-dir."
