package e2e

import (
	"strings"
	"testing"
)

// polls closes the stream of each call to "later", and answers on a resumed one as X-Replay says.
func polls(c *call) {
	if !strings.Contains(c.body, `"later"`) {
		replays(c)
		return
	}
	c.stream()
	c.flush("id: 1\nretry: 100\ndata: \n\n")
}

func TestACallThatIsAnsweredOnAResumedStreamKeepsItsSlotAndItsKey(t *testing.T) {
	s := setup{server: polls, policy: byUser + `rules:
  - {name: slots, concurrency: 1}
  - {name: once, per: user, idempotency: {argument: key}}
  - {name: time, timeout: 1h, overrides: {when: {user: bob}, timeout: 3s}}`}
	run := func(a, b *rig) {
		keyed := func(id, key string) string { return toolCall(id, "later", `{"key":"`+key+`"}`) }
		a.post(keyed("1", "k"), session, ann).is(200, "retry")
		b.post(keyed("2", "k"), session, ann).refused("still running")
		b.resume(session, bob, replay("1", 5)).ok() // not his to end
		b.call("other", `{}`, ann).refused("Concurrency")
		b.endCall(func() { b.resume(session, ann, replay("1", 5)).ok() })
		b.post(keyed("3", "k"), session, ann).ok().has("result", text(pad(5)))

		a.post(keyed("4", "fails"), session, ann).is(200, "retry")
		b.endCall(func() { b.resume(session, ann, "X-Replay: "+answer("4", `{"isError":true,"a":"PAD1"}`)) })
		a.post(keyed("5", "fails"), session, ann).is(200, "retry")
		b.endCall(func() { b.post(cancellation("5"), session, ann).is(202, "") })

		a.post(keyed("6", "never"), session, bob).is(200, "")
		b.eventually("its time to be up", func() bool { return strings.Contains(b.post(keyed("7", "never"), session, bob).text(), "is unknown") })
		b.call("other", `{}`, ann).ok()
		a.awaitMetric(0, "slots_in_use")
	}
	t.Run("one replica", func(t *testing.T) {
		r := start(t, s)
		run(r, r)
	})
	t.Run("two", func(t *testing.T) { run(pair(t, s)) })
}
