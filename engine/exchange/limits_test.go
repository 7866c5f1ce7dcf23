package exchange

import (
	"flag"
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"mcplimit/internal/mcp"
	"mcplimit/policy"
	"mcplimit/service/metrics"
	"mcplimit/service/telemetry"
	"mcplimit/store/embedded"
	"mcplimit/store/valkey/valkeytest"
)

var heavy = flag.Bool("heavy", false, "also fill the built-in limits that take a minute or a gigabyte")

const mib = 1 << 20

// TestBuiltInLimits tries each limit at its default, just under and far over.
// What each try still holds at its end must fit in mostMiB.
func TestBuiltInLimits(t *testing.T) {
	const keyed = bySubject + `rules: [{name: once, per: user, idempotency: {argument: key}}]`
	for _, c := range []struct {
		name, policy string
		try          func(*world) (held any)
		mostMiB      uint64
		heavy        bool
	}{
		{"max-body", `rules: [{name: calls, rate: 9/s}]`, tryBody, 20, false},
		{"max-depth", `rules: [{name: calls, rate: 9/s}]`, tryDepth, 1, false},
		{"max-result", `rules: [{name: results, result: 1000MiB}]`, tryResult, 1, false},
		{"max-held", `rules: [{name: results, result: 1000MiB}]`, tryHeld, 270, false},
		{"max-waiters", `rules: [{name: slots, concurrency: 1, wait: 1m}]`, tryWaiters, 8, false},
		{"max-inline", `rules: [{name: calls, rate: 9/s}]`, tryInline, 16, false},
		{"max-tool-labels", `rules: [{name: calls, rate: 99999/s}]`, tryLabels, 2, false},
		{"a shared batch", `rules: [{name: calls, rate: 9/s}]`, tryBatch, 8, false},
		{"max-keys", bySubject + `rules: [{name: calls, per: user, rate: 1/hour}]`, tryKeys, 300, true},
		{"max-records", keyed, tryRecords, 32, true},
	} {
		if c.heavy && !*heavy {
			continue
		}
		t.Run(c.name, func(t *testing.T) {
			defer time.AfterFunc(5*time.Minute, func() { panic(c.name + " takes too long") }).Stop()
			w := newWorld(t, c.policy)
			before := liveHeap()
			held := c.try(w)
			grown := (max(liveHeap(), before) - before) / mib
			if t.Logf("%d MiB are held", grown); grown > c.mostMiB {
				t.Errorf("that is more than %d", c.mostMiB)
			}
			runtime.KeepAlive([]any{w, held})
		})
	}
}

func liveHeap() uint64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}

// flood offers a gigabyte in chunks, and returns the step that stops it and how much was taken.
func flood(take func(chunk string) Step) (step Step, taken int) {
	for chunk := strings.Repeat("x", 64<<10); step.Do == Wait && taken < 1<<30; taken += len(chunk) {
		step = take(strings.Clone(chunk))
	}
	return step, taken
}

// padTo fills the spaces of a JSON text up to a size.
func padTo(text string, size int) string { return text + strings.Repeat(" ", size-len(text)) }

func tryBody(w *world) any {
	const limit = 16 * mib
	w.gets(padTo(aCall, limit+1), "", "(max-body)").start(padTo(aCall, limit), Forward)
	w.as(ann, "content-length: 1000000000000")
	x := w.engine.Begin(w.now, w.policy, append(mcp.Headers{{Name: ":path", Value: "/mcp"}}, w.headers...), ann, Link{})
	if step := x.RequestHeaders(w.now, false); step.Status != 413 {
		w.Errorf("a declared terabyte got %+v", step)
	}
	x = w.engine.Begin(w.now, w.policy, mcp.Headers{{Name: ":path", Value: "/mcp"}}, ann, Link{})
	x.RequestHeaders(w.now, false)
	if step, taken := flood(func(chunk string) Step { return x.RequestBody(w.now, chunk, false) }); step.Status != 413 || taken > limit+2*Headroom {
		w.Errorf("an endless body got %d after %d bytes", step.Status, taken)
	}
	return x
}

func tryDepth(w *world) any {
	nested := func(depth int) string { // the message, its params and its arguments are three
		return callOf(1, "a", `{"a":`+strings.Repeat("[", depth-3)+strings.Repeat("]", depth-3)+"}")
	}
	w.start(nested(256), Forward)
	w.gets(nested(257), "", "(malformed)").gets(nested(4*mib), "", "(malformed)")
	return nil
}

func tryResult(w *world) any {
	const limit = 16 * mib
	w.gets(aCall, padTo(resultOf(1, "whole"), limit), "whole").gets(aCall, padTo(resultOf(1, "whole"), limit+1), "(max-result)")
	x, _ := w.holding(`{"result":"`)
	if step, taken := flood(func(chunk string) Step { return x.ResponseBody(w.now, chunk, false) }); !strings.Contains(step.Body, "(max-result)") || taken > limit {
		w.Errorf("an endless result got %.200s after %d bytes", step.Body, taken)
	}
	return x
}

func tryHeld(w *world) any {
	var held []*Exchange
	part := padTo(`{"result":`, 8*mib)
	for i := range 96 {
		if *heavy { // otherwise the results share their bytes
			part = strings.Clone(part)
		}
		if x, ok := w.as(claims{"sub": strconv.Itoa(i)}).holding(part); ok {
			held = append(held, x)
		}
	}
	if w.gets(aCall, resultOf(1, "small"), "small"); len(held) != 256/8 {
		w.Errorf("%d results of 8 MiB are held", len(held))
	}
	return held
}

func tryWaiters(w *world) any {
	held := []*Exchange{w.start(aCall, Forward)}
	for range 1000 {
		held = append(held, w.start(aCall, Wait))
	}
	for range 3000 {
		w.start(aCall, Answer).Close(w.now)
	}
	return held
}

func tryInline(w *world) any {
	set := policy.NewSet(1000)
	for i := 1; i <= 3000; i++ {
		p, err := set.Pick(fmt.Sprintf(`{"rules":[{"name":"calls","rate":"%d/s"}]}`, i), ann)
		if p == nil || i%1000 == 0 && len(set.Inline()) != 1000 {
			w.Fatalf("after %d policies %d are kept: %v", i, len(set.Inline()), err)
		}
	}
	return set
}

func tryLabels(w *world) any {
	m := metrics.New(500)
	w.engine.Observer = &telemetry.Observer{Metrics: m, Log: w.engine.Log}
	for i := range 5000 {
		w.start(callOf(1, strconv.Itoa(i), `{}`), Forward).Close(w.now)
	}
	families, err := m.Registry.Gather()
	calls := map[string]float64{}
	for _, family := range families {
		for _, sample := range family.GetMetric() {
			for _, label := range sample.GetLabel() {
				if family.GetName() == "mcplimit_requests_total" && label.GetName() == "tool" {
					calls[label.GetValue()] += sample.GetCounter().GetValue()
				}
			}
		}
	}
	if len(calls) > 502 || calls["499"] != 1 || calls["other"] != 4500 || err != nil {
		w.Errorf("there are %d labels, and %v other calls (%v)", len(calls), calls["other"], err)
	}
	return nil
}

func tryBatch(w *world) any {
	w.share(valkeytest.Start(w, valkeytest.Valkey)).as(ann, inSession)
	batch := func(n int) string { return "[" + strings.Repeat(`,{"id":1,"method":"ping"}`, n)[1:] + "]" }
	w.start(batch(100), Forward)
	w.gets(batch(101), "", "more than 100").gets(batch(100_000), "", "more than 100")
	return nil
}

func tryKeys(w *world) any {
	admitted := 0
	for i := range 3_000_000 {
		x, step := w.as(claims{"sub": strconv.Itoa(i)}).send("/mcp", aCall)
		if x.Close(w.now); step.Do == Forward {
			admitted++
		}
	}
	// One more is the allowance of the counter that newcomers share, and the first caller is not forgotten.
	if w.as(claims{"sub": "0"}).denied(`"calls"`); admitted != 1_000_001 {
		w.Errorf("%d callers got in", admitted)
	}
	return nil
}

func tryRecords(w *world) any {
	disk, err := embedded.Open(embedded.Options{Dir: w.TempDir()})
	w.must(err)
	w.engine.Store = disk
	w.Cleanup(func() { w.must(disk.Close()) })
	answer, kept := resultOf(1, strings.Repeat("x", 8*mib)), make([]int, 16)
	for user := range kept {
		for key := range 64 {
			if _, ran := w.as(claims{"sub": strconv.Itoa(user)}).exchange("/mcp", callOf(1, "a", fmt.Sprintf(`{"key":%d}`, key)), mcp.JSON, answer); ran {
				kept[user] += 8
			}
		}
	}
	if w.as(claims{"sub": "0"}).gets(callOf(1, "a", `{"key":0}`), "", "xxx"); kept[0] != 256 || kept[2] != 256 || kept[3] < 200 || kept[4] > 8 || kept[15] != 0 {
		w.Errorf("the callers' records have %v MiB", kept)
	}
	return nil
}
