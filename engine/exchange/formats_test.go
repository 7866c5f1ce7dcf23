package exchange

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"mcplimit/engine/fairshare"
	"mcplimit/internal/mcp"
	"mcplimit/store/embedded"
	"mcplimit/store/valkey/valkeytest"
)

// The stores in testdata were written by fill, under this policy. They must never
// be written again: every release must read them. A new format gets a new one.
const filledPolicy = `
name: stored
identity: {user: {claim: sub}}
prompts: {per: user, calls: 3, gap: 2m}
report: {result: _meta.rateLimit}
rules:
  - {name: calls, tools: [rate, short], per: [user, tool], rate: 2/minute}
  - {name: daily, tools: prompts, quota: 1/day, count: prompts}
  - {name: loops, tools: repeats, per: address, repeats: 2/minute}
  - {name: slots, tools: slots, per: user, concurrency: 2, linger: 1m}
  - {name: once, tools: once, per: user, idempotency: {argument: key}, keep: forever}
  - {name: weekly, tools: weekly, per: user, idempotency: {argument: key}}
  - {name: small, tools: [short, strict], result: 300, overrides: [{tools: short, result: 400, shrink: {shorten: text}}]}
  - {name: large, tools: other, result: 1MB}`

var newFormat = flag.String("new-format", "", "write a filled store of each kind into this directory")

func called(tool string) string { return callOf(1, tool, `{"key":"k"}`) }

// fill leaves every kind of state in the world's store.
func (w *world) fill() {
	for _, tool := range []string{"rate", "rate", "prompts", "prompts", "repeats", "repeats", "once", "weekly"} {
		w.gets(called(tool), resultOf(1, "stored"), "stored")
	}
	w.start(callOf(1, "weekly", `{"key":"lost"}`), Forward).Close(w.now)
	w.start(called("slots"), Forward).Close(w.now) // lingers
	w.start(called("slots"), Forward)              // runs
	w.gets(callOf(1, "strict", `{}`), `{"id":1,"result":{"task":{"taskId":"t","status":"working"}}}`, "working")
	w.as(ann, inSession).start(callOf(7, "short", `{}`), Forward).Close(w.now)
	w.as(ann)
}

// wantFilled wants what fill leaves in either kind of store.
func (w *world) wantFilled() {
	fresh := resultOf(1, "fresh")
	w.after(time.Second).gets(called("rate"), fresh, `"retry_after":59`).gets(called("repeats"), fresh, "Loop guard")
	w.gets(called("prompts"), fresh, "fresh").gets(called("prompts"), fresh, "used up")
	w.gets(called("once"), fresh, "stored").gets(called("weekly"), fresh, "stored")
	w.gets(callOf(1, "once", `{"key":"k","other":1}`), fresh, "conflict").gets(callOf(1, "weekly", `{"key":"lost"}`), fresh, "is unknown")
	w.engine.Limits.MaxRecords = 4 * fairshare.RecordOverhead
	w.gets(callOf(1, "once", `{"key":"new"}`), fresh, "(max-records-share)")
}

// wantExpired wants all that expires to have done so, and nothing else.
func (w *world) wantExpired() {
	w.after(7 * 24 * time.Hour)
	for _, tool := range []string{"rate", "prompts", "repeats", "slots", "weekly"} {
		w.gets(called(tool), resultOf(1, "fresh"), "fresh")
	}
	w.gets(called("once"), "", "stored")
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// inDirectory runs a function on the embedded store in dir.
func inDirectory(t *testing.T, dir string, do func(*world)) {
	w := newWorld(t, filledPolicy)
	opened, err := embedded.Open(embedded.Options{Dir: dir})
	w.must(err)
	w.engine.Store = opened
	do(w)
	w.must(opened.Close())
}

func TestStoredFormat2StillOpensWhole(t *testing.T) {
	checkedIn, written := t.TempDir(), t.TempDir()
	if err := os.CopyFS(checkedIn, os.DirFS("testdata/format-2")); err != nil {
		t.Fatal(err)
	}
	if *newFormat != "" {
		inDirectory(t, *newFormat, (*world).fill)
	}
	inDirectory(t, written, (*world).fill)
	for _, dir := range []string{checkedIn, written} {
		inDirectory(t, dir, func(w *world) { w.wantFilled(); w.wantExpired() })
	}
}

func TestSharedFormat1StillOpensWhole(t *testing.T) {
	server := valkeytest.Start(t, valkeytest.Valkey)
	writer := newWorld(t, filledPolicy).share(server)
	writer.fill()
	written := server.Dump()
	if *newFormat != "" {
		writer.must(os.WriteFile(filepath.Join(*newFormat, "shared.txt"), []byte(written), 0o600))
	}
	checkedIn, err := os.ReadFile("testdata/shared-format-1.txt")
	writer.must(err)
	for _, commands := range []string{string(checkedIn), written} {
		w := newWorld(t, filledPolicy).share(server)
		server.Restore(commands)
		w.wantFilled()
		w.gets(called("slots"), "", `"used":2`)
		long := strings.Repeat("x", 1000)
		w.gets(`{"id":1,"method":"tasks/result","params":{"taskId":"t"}}`, resultOf(1, long), `"limit":300`)
		resumed, _ := w.as(ann, inSession).exchange("/mcp", `{"id":"stream","method":"subscriptions/listen"}`, mcp.EventStream, "data: "+resultOf(7, long)+"\n\n")
		if !strings.Contains(resumed, "xxx") || !strings.Contains(resumed, `"remaining":1`) || len(resumed) > 400+len("event: message\ndata: \n\n") {
			t.Errorf("the call's terms were lost: %s", resumed)
		}
		w.as(ann).wantExpired()
	}
}
