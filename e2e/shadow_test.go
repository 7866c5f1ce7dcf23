package e2e

import "testing"

func TestShadowCountsWhatEnforcingWouldDo(t *testing.T) {
	const rules = `rules:
  - {name: hour, tools: search, per: user, rate: 3/hour}
  - {name: day, tools: search, per: user, rate: 3/24h}
  - {name: once, tools: send, per: user, idempotency: {argument: key}}
  - {name: patient, tools: export, concurrency: 1, wait: 10m}
  - {name: hasty, tools: report, concurrency: 1, wait: 10ms}
  - {name: results, result: 1KB, overrides: [{tools: list, shrink: {shorten: .}}]}`
	for name, mode := range map[string]struct{ line, prefix string }{"enforced": {}, "shadow": {"shadow: true\n", "shadow_"}} {
		t.Run(name, func(t *testing.T) {
			r := start(t, setup{policy: byUser + mode.line + rules})
			times(5, func() { r.call("search", `{"size":5000}`, ann) }) // Three results are refused, and then two calls.
			times(3, func() { r.call("send", `{"key":"k"}`, ann).ok() })
			r.call("send", `{"key":"k","other":1}`, ann)
			times(2, func() { r.call("list", `{"size":5000}`, ann).ok() })

			running, awaitRunning := r.holding("export", ann)
			awaitWaiter := r.begin(t.Context(), toolCall(newID(), "export", `{}`), ann)
			r.eventually("the second export", func() bool { return r.metric("waiters")+r.metric("admitted_total", `rule="patient"`) == 2 })
			running.release()
			awaitRunning().ok()
			awaitWaiter().ok()

			r.holding("report", ann)
			r.call("report", `{}`, ann)

			r.awaitMetric(1, mode.prefix+"refusals_total", `rule="hasty"`)
			for rule, want := range map[string]float64{"results": 3, "day": 2, "once": 1} {
				r.awaitMetric(want, mode.prefix+"refusals_total", `rule="`+rule+`"`)
			}
			r.awaitMetric(7, mode.prefix+"refusals_total")
			r.awaitMetric(2, mode.prefix+"results_shrunk_total")
		})
	}
}
