package exchange

import (
	"strings"
	"testing"
	"time"

	"mcplimit/internal/mcp"
)

// soon repeats a request until the client gets these words, since replicas do not wait for what they tell each other.
func (w *world) soon(body, reply, words string) {
	w.Helper()
	for limit := time.Now().Add(30 * time.Second); ; time.Sleep(time.Millisecond) {
		got, _ := w.after(2*time.Second).exchange("/mcp", body, mcp.JSON, reply)
		if strings.Contains(got, words) {
			return
		}
		if time.Now().After(limit) {
			w.Fatalf("%.100s: got %.400s, want %s", body, got, words)
		}
	}
}

const noDestruction = `rules: [{name: safe, hints: [destructive], rate: 0}, {name: results, result: 1MB}]`

func TestReplicasShareTheHintsThatOneHasSeen(t *testing.T) {
	onEachStore(t, noDestruction, func(_ *testing.T, a, b *world) {
		call, ran := callOf(1, "find", `{}`), resultOf(1, "ran")
		b.gets(call, ran, `"rule":"safe"`)
		a.lists(`{"tools":[{"name":"find","annotations":{"readOnlyHint":true}}]}`, `["find"]`)
		b.soon(call, ran, "ran")
		a.after(time.Minute).lists(`{"tools":[{"name":"find"}]}`, `["find"]`)
		b.soon(call, ran, `"rule":"safe"`)
	})
}

func TestAnOwnToolYieldsAtEveryReplica(t *testing.T) {
	onEachStore(t, `rules: [{name: results, result: 1MB}]`, func(_ *testing.T, a, b *world) {
		call := callOf(1, "help", `{}`)
		a.withOwnTool().lists(`{"tools":[{"name":"help"}]}`, `["help"]`)
		b.withOwnTool().soon(call, resultOf(1, "theirs"), "theirs")
		a.after(2*time.Hour).lists(`{"tools":[]}`, `["help"]`)
		b.soon(call, resultOf(1, "theirs"), "ours")
	})
}

// The lessons here are as a release has stored them. Never change them.
func TestAStoredLessonIsRead(t *testing.T) {
	for lesson, want := range map[string]string{
		`{"v":1,"t":1831118400000,"h":9}`:             "ran",
		`{"v":1,"t":1831118400000,"h":10}`:            `"rule":"safe"`,
		`{"v":1,"t":1831118400000,"h":0,"gone":true}`: `"rule":"safe"`,
		`{"v":2,"t":1831118400000,"h":9}`:             `"rule":"safe"`,
	} {
		w := newWorld(t, noDestruction)
		x := w.begin("/mcp")
		x.request.Learn(w.now, "find", lesson)
		x.Close(w.now)
		w.gets(callOf(1, "find", `{}`), resultOf(1, "ran"), want)
	}
}
