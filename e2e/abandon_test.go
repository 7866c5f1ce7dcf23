package e2e

import (
	"errors"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

func taskCall(tool string) string {
	return rpc(newID(), "tools/call", `{"name":"`+tool+`","task":{},"arguments":{}}`)
}

// runTasks is a server whose tasks have, from their first poll on, the status that their tool is named for.
func runTasks(c *call) {
	state := func(id, status string) string { return `{"taskId":"` + id + `","status":"` + status + `","ttl":null}` }
	task := gjson.Get(c.body, "params.taskId").Str
	switch {
	case task != "":
		status, _, _ := strings.Cut(task, "-")
		c.result(state(task, status))
	case gjson.Get(c.body, "params.task").Exists():
		c.result(`{"task":` + state(c.tool+"-"+c.id, "working") + `}`)
	default:
		obey(c)
	}
}

// abandonCall starts a call in a session, and disconnects once the server has begun its stream.
func (r *rig) abandonCall(tool string, headers ...string) error {
	got := r.open(r.Context(), "POST", "/mcp", toolCall(newID(), tool, `{}`), headers...)
	defer got.close()
	_, err := got.reader.ReadString('\n')
	return errors.Join(got.err, err)
}

func TestACallerWhoAbandonsManyCallsAndTasksHurtsNobodyElse(t *testing.T) {
	const senders, each = 4, 50 // With calls and tasks, that is six times ann's share of --max-held.
	const annsSession, bobsSession = "Mcp-Session-Id: a", "Mcp-Session-Id: b"
	cancelled := make(chan struct{}, 1)
	r := start(t, setup{flags: []string{"--max-held", "1MiB"}, policy: byUser + `
rules:
  - {name: slots, per: user, concurrency: 1000, linger: 1h}
  - {name: time, timeout: 1h}
  - {name: short, tools: short, timeout: ` + timeToArrive + `}`, server: func(c *call) {
		switch {
		case c.method == "notifications/cancelled" && c.Header.Get("X-User") == "bob":
			cancelled <- struct{}{}
			obey(c)
		case c.tool == "long" || c.tool == "short":
			c.stream()
			c.event(progress)
			<-c.gone
		default:
			runTasks(c)
		}
	}})
	failures := make(chan error, senders)
	for range senders {
		go func() {
			var err error
			times(each, func() {
				err = errors.Join(err, r.abandonCall("long", ann, annsSession), r.post(taskCall("working"), ann, annsSession).err)
			})
			failures <- err
		}()
	}
	times(senders, func() { must(t, receive(t, failures, "ann's calls")) })
	r.eventually("ann to be held to her share", func() bool { return r.metric("slots_in_use") < senders*each/2 })

	// There is still room to follow bob's call, so it is cancelled when its time is up.
	r.call("search", `{}`, bob, bobsSession).ok()
	must(t, r.abandonCall("short", bob, bobsSession))
	receive(t, cancelled, "the cancellation of bob's call")
}
