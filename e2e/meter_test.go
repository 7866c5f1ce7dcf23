package e2e

import (
	"encoding/csv"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"mcplimit/store/valkey/valkeytest"
)

// exported adds the export up over its hours. A key is the identities' values and a column, as in "ann search calls".
func (r *rig) exported() map[string]int {
	r.Helper()
	return sumExport(r, r.operate("export"))
}

func sumExport(t testing.TB, text string) map[string]int {
	t.Helper()
	rows, err := csv.NewReader(strings.NewReader(text)).ReadAll()
	must(t, err)
	totals, first := map[string]int{}, 1
	for rows[0][first] != "calls" {
		first++
	}
	for _, row := range rows[1:] {
		for i := first; i < len(row); i++ {
			n, err := strconv.Atoi(row[i])
			must(t, err)
			totals[strings.Join(row[1:first], " ")+" "+rows[0][i]] += n
		}
	}
	maps.DeleteFunc(totals, func(_ string, n int) bool { return n == 0 })
	return totals
}

// awaitExport waits, since a request's refusal, failure and bytes are added after its response.
func (r *rig) awaitExport(want map[string]int) {
	r.Helper()
	var got map[string]int
	defer func() {
		if r.Failed() {
			r.Logf("the export has\n%v\nwant\n%v", got, want)
		}
	}()
	r.eventually("the export's totals", func() bool {
		got = r.exported()
		return maps.Equal(got, want)
	})
}

func TestTheMeterCountsWhatBecameOfEachCall(t *testing.T) {
	r := start(t, setup{policy: byUser + `
meter: {per: [user, tool]}
rules:
  - {name: month, per: user, quota: 4/month, refund: true, overrides: {when: {user: root}, quota: unlimited}}
  - {name: time, tools: slow, timeout: 50ms}`, server: func(c *call) {
		if c.tool == "broken" {
			c.result(`{"isError":true,"content":[]}`)
			return
		}
		obey(c)
	}})
	r.post(rpc("1", "tools/list", `{}`), ann).ok()
	found := len(r.call("search", `{"size":5000}`, ann).ok().body) + len(r.call("search", `{"sse":true}`, ann).ok().body)
	broken := len(r.call("broken", `{}`, ann).body)
	r.call("slow", `{"hold":true}`, ann).refused("Time limit")
	r.operate("charge", "user=ann", "--rule", "month", "--amount", "1")
	r.call("search", `{}`, ann).refused("month")
	formula := len(r.call("=1+1", `{}`, "X-User: root").ok().body)

	want := map[string]int{
		"ann search calls": 2, "ann search refusals": 1, "ann search bytes": found, "ann search charged_month": 2,
		"ann broken calls": 1, "ann broken failures": 1, "ann broken bytes": broken,
		"ann slow calls": 1, "ann slow failures": 1, "ann slow charged_month": 1,
		"ann  charged_month": 1,
		"root '=1+1 calls":   1, "root '=1+1 bytes": formula,
	}
	r.awaitExport(want)
	r.restart(syscall.SIGTERM)
	r.awaitExport(want)
	if top := strings.Fields(r.operate("top", "--by", "month")); strings.Join(top[6:9], " ") != "ann 4 1" {
		t.Errorf("top has %q", top)
	}
}

func TestAKillLosesNoAdmittedCallFromTheExport(t *testing.T) {
	r := start(t, setup{policy: byUser + "meter: {per: user}\nrules: [{name: month, tools: paid, per: user, quota: 99/month, cost: 3}]"})
	for range 3 {
		r.call("free", `{}`, ann).ok()
		r.call("paid", `{}`, ann).ok()
		r.restart(syscall.SIGKILL)
	}
	if got := r.exported(); got["ann calls"] != 6 || got["ann charged_month"] != 9 {
		t.Errorf("the export has %v", got)
	}
}

func TestCallsDuringAnOutageReachTheExportOnce(t *testing.T) {
	t.Parallel()
	for fallback, charged := range map[string]int{"local": 4, "allow": 1} {
		t.Run(fallback, func(t *testing.T) {
			proxy := valkeytest.Start(t, valkeytest.Valkey).Proxy()
			r := start(t, setup{store: proxy.URL(), policy: byUser + fmt.Sprintf(`
on_store_error: %s
meter: {per: user}
rules: [{name: month, per: user, quota: 99/month}]`, fallback)})
			size := len(r.call("a", `{}`, ann).ok().body)
			proxy.Add("reset_peer", `{"timeout":0}`)
			times(3, func() { r.call("a", `{}`, ann).ok() })
			proxy.Heal()
			r.eventually("the store to be back", func() bool { return r.admin("/export").status == 200 })
			r.awaitExport(map[string]int{"ann calls": 4, "ann bytes": 4 * size, "ann charged_month": charged})
		})
	}
}

func TestATaskThatFailsOrTimesOutIsOneFailure(t *testing.T) {
	r := start(t, setup{server: runTasks, policy: byUser + `
meter: {per: [user, tool]}
rules:
  - {name: slots, per: user, concurrency: 5}
  - {name: time, tools: working, timeout: 1h, task: 50ms}`})
	for _, status := range []string{"completed", "failed", "cancelled", "working"} {
		task := r.post(taskCall(status), ann).get("result.task.taskId").Raw
		times(2, func() { r.post(rpc(newID(), "tasks/get", `{"taskId":`+task+`}`), ann) })
	}
	r.awaitMetric(0, "slots_in_use")
	r.eventually("two failures", func() bool {
		got := r.exported()
		maps.DeleteFunc(got, func(key string, _ int) bool { return !strings.HasSuffix(key, "failures") })
		return maps.Equal(got, map[string]int{"ann failed failures": 1, "ann working failures": 1})
	})
}
