package e2e

import (
	"strings"
	"syscall"
	"testing"
)

// operate runs a command against the rig's filter, and returns its standard output.
func (r *rig) operate(args ...string) string {
	r.Helper()
	return r.command(append(args, "--admin", r.filter.Ready[1])...)
}

func TestABlockRefusesOneCallerUntilItIsLiftedAndOutlivesAKill(t *testing.T) {
	r := start(t, setup{policy: byUser + `
rules: [{name: month, tools: a, per: user, quota: 2/month, count: attempts}, {name: fit, result: 2KiB, shrink: auto}]`})
	cursor := r.call("long", `{"size":9000}`, ann).get("result._meta.mcplimit/more.cursor").Raw
	r.operate("block", "user=ann", "--for", "1h", "--reason", "runaway loop")
	r.awaitLog(`"msg":"block","caller":"user=ann"`)
	r.call("read_more", `{"cursor":`+cursor+`}`, ann).refused("has blocked you")
	r.restart(syscall.SIGKILL)

	r.call("a", `{}`, ann).refused("The reason is: runaway loop. The block ends")
	r.post(rpc("1", "resources/read", `{"uri":"a"}`), ann).has("error.code", "403")
	r.post("["+rpc("1", "resources/read", `{"uri":"a"}`)+"]", ann).is(400, "a batch holds")
	r.seen.wantCalls(1)
	r.post(rpc("1", "initialize", `{}`), ann).ok()
	r.post(rpc("1", "tools/list", `{}`), ann).ok()
	r.call("a", `{}`, bob).ok()

	r.operate("unblock", "user=ann")
	r.restart(syscall.SIGKILL)
	times(2, func() { r.call("a", `{}`, ann).ok() }) // The refused calls were free.
}

func TestABlockHoldsInShadowAndKeepsNoSecret(t *testing.T) {
	r := start(t, setup{policy: "shadow: true\n" + byUser + `rules: [{name: calls, per: token, rate: 1/hour}]`})
	const token = "Authorization: Bearer hunter2"
	said := r.operate("block", "token=hunter2") + r.operate("block", "--list", "--json")
	r.call("a", `{}`, token).refused("Waiting will not help")
	if strings.Contains(said+r.filter.Output(), "hunter2") {
		t.Errorf("the token is shown:\n%s", said)
	}
	r.operate("unblock", strings.Fields(said)[1]) // by its digest
	r.call("a", `{}`, token).ok()
}

func TestABlockCancelsRunningAndWaitingCallsOnEveryReplica(t *testing.T) {
	a, b := pair(t, setup{policy: byUser + `rules: [{name: slots, tools: slow, per: user, concurrency: 1, wait: 10m}]`})
	running, awaitRunning := b.holding("slow", ann)
	bobs, awaitBobs := b.holding("slow", bob)
	awaitWaiting := a.begin(t.Context(), toolCall(newID(), "slow", `{}`), ann)
	a.awaitMetric(1, "waiters")

	a.operate("block", "user=ann")
	awaitRunning().refused("was cancelled")
	awaitWaiting().refused("has blocked you")
	running.awaitReset()
	b.call("a", `{}`, ann).refused("was not made")
	bobs.release()
	awaitBobs().ok()

	b.operate("unblock", "user=ann")
	a.eventually("the block to be lifted", func() bool { return a.call("slow", `{}`, ann).text() == "ok" })
}
