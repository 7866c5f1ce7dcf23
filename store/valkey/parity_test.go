package valkey

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"mcplimit/internal/seeded"
	"mcplimit/store"
	"mcplimit/store/embedded"
	"mcplimit/store/storetest"
	"mcplimit/store/valkey/valkeytest"
)

// parity gives the script and the embedded store the same calls.
type parity struct {
	shared  *Store
	own     store.Store
	scope   string
	now     time.Time
	running [][2]*store.Admission
}

func (w *parity) draw(t *rapid.T) [2]*store.Admission {
	digest := func(name string) store.Digest { return store.Digest{rapid.ByteRange(1, 2).Draw(t, name)} }
	kinds := []store.Counter{
		{Window: store.Window{Span: time.Second}, Refund: true},
		{Window: store.Window{Span: time.Minute}, Cost: 2, Ahead: rapid.SampledFrom([]int64{0, 0, 1, 7}).Draw(t, "ahead")},
		{Window: store.Window{Period: store.Minute}, Prompt: store.Prompt{ID: digest("prompt"), Calls: 3, Gap: time.Second}},
		{Kind: store.Slot, Linger: time.Second},
		{Kind: store.Repeat, Window: store.Window{Span: time.Minute}, Call: digest("call")},
	}
	a := store.Admission{Dry: rapid.IntRange(0, 9).Draw(t, "dry") == 9}
	for _, i := range rapid.SliceOfNDistinct(rapid.IntRange(0, len(kinds)-1), 1, len(kinds), rapid.ID).Draw(t, "rules") {
		c := kinds[i]
		c.Key, c.Cost = store.Key{Scope: fmt.Sprint(w.scope, i)}, max(c.Cost, 1)
		c.Limit, c.Shadow = rapid.SampledFrom([]int64{9, 4, 2, 0}).Draw(t, "limit"), rapid.IntRange(0, 5).Draw(t, "shadow") == 5
		a.Counters = append(a.Counters, c)
	}
	for i := range rapid.SampledFrom([]int{0, 0, 1, 2}).Draw(t, "claims") {
		a.Claims = append(a.Claims, store.Claim{Key: store.Key{Scope: fmt.Sprint(w.scope, "once", i), ID: digest("key")}, Arguments: digest("arguments"), Keep: 30 * time.Second})
	}
	b := a
	b.Counters, b.Claims = slices.Clone(a.Counters), slices.Clone(a.Claims)
	return [2]*store.Admission{&a, &b}
}

func (w *parity) each(t *rapid.T, pair [2]*store.Admission, do func(store.Store, *store.Admission) error) {
	for i, s := range []store.Store{w.shared, w.own} {
		if err := do(s, pair[i]); err != nil {
			t.Fatal(err)
		}
	}
}

func findings(a *store.Admission) string {
	text := fmt.Sprint(a.Admitted)
	for _, c := range a.Counters {
		c.Receipt = 0
		text += fmt.Sprintf("\n%s %+v", c.Key.Scope, c.Reading)
	}
	for _, c := range a.Claims {
		if text += fmt.Sprint("\n", c.State); a.Admitted {
			text += c.Answer
		}
	}
	return text
}

func (w *parity) admit(t *rapid.T) {
	pair := w.draw(t)
	w.each(t, pair, func(s store.Store, a *store.Admission) error { return s.Admit(w.now, a) })
	if got, want := findings(pair[0]), findings(pair[1]); got != want {
		t.Fatalf("the script found %s\nand the embedded store %s", got, want)
	}
	if pair[0].Admitted {
		w.running = append(w.running, pair)
	}
}

func (w *parity) settle(t *rapid.T) {
	if len(w.running) == 0 {
		return
	}
	i := rapid.IntRange(0, len(w.running)-1).Draw(t, "call")
	end := store.Settlement{
		Outcome: rapid.SampledFrom(storetest.Outcomes).Draw(t, "outcome"),
		Answer:  "done", Result: store.Digest{rapid.SampledFrom([]byte{1, 1, 2, 0}).Draw(t, "result")},
	}
	w.each(t, w.running[i], func(s store.Store, a *store.Admission) error { return s.Settle(w.now, a, end) })
	w.running = slices.Delete(w.running, i, i+1)
}

func (w *parity) reset(t *rapid.T) {
	w.each(t, w.draw(t), func(s store.Store, a *store.Admission) error { return s.Reset(w.now, a) })
}

func (w *parity) advance(t *rapid.T) {
	const ms = time.Millisecond
	w.now = w.now.Add(rapid.SampledFrom([]time.Duration{time.Microsecond, 4 * ms, 400 * ms, time.Second, 9 * time.Second}).Draw(t, "step"))
	_, _ = w.shared.renew(w.now, anySlotInUse) // a failure shows in the next call
}

func TestTheScriptAndTheEmbeddedStoreFindTheSame(t *testing.T) {
	t.Parallel()
	shared := open(t, valkeytest.Start(t, valkeytest.Valkey).URL(), Options{Timeout: patient, Simulated: true}).Store
	runs := 0
	seeded.Check(t, func(t *rapid.T) {
		runs++
		own, _ := embedded.Open(embedded.Options{})
		w := &parity{shared: shared, own: own, scope: fmt.Sprint("run ", runs, "/rule "), now: storetest.Start}
		for range rapid.IntRange(40, 150).Draw(t, "steps") {
			rapid.SampledFrom([]func(*rapid.T){w.admit, w.admit, w.admit, w.admit, w.settle, w.settle, w.settle, w.advance, w.advance, w.reset}).Draw(t, "action")(t)
		}
		for len(w.running) > 0 {
			w.settle(t)
		}
	})
}
