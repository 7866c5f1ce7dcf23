package valkey

import (
	"errors"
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
	shared *Store
	own    store.Store
	scope  string
	now    time.Time
	// rules are the few of counterKinds that this run uses, so that each gets many calls.
	rules []int
	// scale multiplies the amounts of Spend counters.
	scale   int64
	running [][2]*store.Admission
}

func drawDigest(t *rapid.T, name string) store.Digest {
	return store.Digest{rapid.ByteRange(1, 2).Draw(t, name)}
}

func oneOf[T any](t *rapid.T, name string, values ...T) T {
	return rapid.SampledFrom(values).Draw(t, name)
}

const counterKinds = 11

func drawCounter(t *rapid.T, kind int) store.Counter {
	prompt := store.Prompt{ID: drawDigest(t, "prompt"), Calls: 3, Gap: time.Second}
	anchor := storetest.Start.Unix() + oneOf[int64](t, "anchor", 0, 0, 0, 3, 7)
	tentative := anchor == storetest.Start.Unix() && rapid.Bool().Draw(t, "tentative")
	return [counterKinds]store.Counter{
		{Window: store.Window{Span: time.Second}, Refund: true},
		{Window: store.Window{Span: time.Minute}, Provisional: true},
		{Window: store.Window{Period: store.Minute}, Prompt: prompt},
		{Kind: store.Slot, Linger: time.Second},
		{Kind: store.Repeat, Window: store.Window{Span: time.Minute}, Call: drawDigest(t, "call")},
		{Window: store.Window{Span: 7 * time.Second}, Burst: 5, Provisional: true},
		{Window: store.Window{Span: time.Minute}, Burst: 3, Prompt: prompt},
		{Window: store.Window{Period: store.Second, Count: 10, Movable: true, Tentative: tentative, Anchor: anchor}, Provisional: true},
		{Window: store.Window{Period: store.Second, Count: 5}, Refund: true},
		{Window: store.Window{Period: store.Lifetime}, Provisional: true},
		{Kind: store.Breaker, Caller: drawDigest(t, "caller"), Pause: 2 * time.Second},
	}[kind]
}

func (w *parity) drawCounter(t *rapid.T, kind int) store.Counter {
	c := drawCounter(t, kind)
	c.Key, c.Cost = store.Key{Scope: fmt.Sprint(w.scope, kind)}, 1
	c.Limit = oneOf[int64](t, "limit", 9, 4, 2, 2, 0)
	c.Shadow = rapid.IntRange(0, 5).Draw(t, "shadow") == 5
	if c.Kind == store.Spend {
		c.Cost = oneOf[int64](t, "cost", 1, 1, 2, 0) * w.scale
		c.Ahead = oneOf[int64](t, "ahead", 0, 0, 0, 1, 7)
		c.Limit, c.Burst = c.Limit*w.scale, c.Burst*w.scale
	}
	return c
}

func (w *parity) draw(t *rapid.T) [2]*store.Admission {
	a := store.Admission{Dry: rapid.IntRange(0, 9).Draw(t, "dry") == 9}
	for _, kind := range rapid.SliceOfNDistinct(rapid.SampledFrom(w.rules), 1, len(w.rules), rapid.ID).Draw(t, "rules") {
		a.Counters = append(a.Counters, w.drawCounter(t, kind))
	}
	for i := range oneOf(t, "claims", 0, 0, 0, 0, 1, 2) {
		key := store.Key{Scope: fmt.Sprint(w.scope, "once", i), ID: drawDigest(t, "key")}
		a.Claims = append(a.Claims, store.Claim{Key: key, Arguments: drawDigest(t, "arguments"), Keep: 30 * time.Second})
	}
	b := a
	b.Counters, b.Claims = slices.Clone(a.Counters), slices.Clone(a.Claims)
	return [2]*store.Admission{&a, &b}
}

// compare does a step on each store, and wants the same findings.
func (w *parity) compare(t *rapid.T, step func(i int, s store.Store) (string, error)) {
	var found [2]string
	for i, s := range []store.Store{w.shared, w.own} {
		text, err := step(i, s)
		if errors.Is(err, store.ErrIDReused) || errors.Is(err, store.ErrTooMuch) {
			text = err.Error()
		} else if err != nil {
			t.Fatal(err)
		}
		found[i] = text
	}
	if found[0] != found[1] {
		t.Fatalf("the script found %s\nand the embedded store %s", found[0], found[1])
	}
}

// describe leaves out the receipt, which each store has in its own units.
func describe(key store.Key, r store.Reading) string {
	r.Receipt = 0
	return fmt.Sprintf("\n%s %+v", key.Scope, r)
}

func (w *parity) admit(t *rapid.T) {
	pair := w.draw(t)
	w.compare(t, func(i int, s store.Store) (string, error) {
		a := pair[i]
		err := s.Admit(w.now, a)
		text := fmt.Sprint(a.Admitted)
		for _, c := range a.Counters {
			text += describe(c.Key, c.Reading)
		}
		for _, c := range a.Claims {
			text += fmt.Sprint("\n", c.State)
			if a.Admitted {
				text += c.Answer
			}
		}
		return text, err
	})
	if pair[0].Admitted {
		w.running = append(w.running, pair)
	}
}

func (w *parity) settle(t *rapid.T) {
	if len(w.running) == 0 {
		return
	}
	n := rapid.IntRange(0, len(w.running)-1).Draw(t, "call")
	end := store.Settlement{
		Outcome: oneOf(t, "outcome", storetest.Outcomes...),
		Answer:  "done", Result: store.Digest{oneOf[byte](t, "result", 1, 1, 2, 0)},
		Health:     oneOf(t, "health", store.Failing, store.Failing, store.Healthy, store.Unseen, store.Unreachable),
		RetryAfter: oneOf(t, "retry after", 0, 0, 0, 0, 3*time.Second),
	}
	for _, c := range w.running[n][0].Counters {
		if cost := oneOf[int64](t, "final cost", -1, 0, 1, 6); cost >= 0 {
			end.SetCost(c.Key.Scope, cost*w.scale)
		}
	}
	w.compare(t, func(i int, s store.Store) (text string, err error) {
		a := w.running[n][i]
		end.Readings = make([]store.Reading, len(a.Counters))
		err = s.Settle(w.now, a, end)
		for j, c := range a.Counters {
			// A shared store is not asked about a breaker at which there is nothing to do.
			if c.Kind != store.Breaker || end.Health != store.Unseen {
				text += describe(c.Key, end.Readings[j])
			}
		}
		return text, err
	})
	w.running = slices.Delete(w.running, n, n+1)
}

func (w *parity) adjust(t *rapid.T) {
	c := w.drawCounter(t, oneOf(t, "rule", w.rules...))
	id := oneOf(t, "id", store.Digest{}, store.Digest{1}, store.Digest{2})
	grant := c.Window.Period != "" && rapid.Bool().Draw(t, "grant")
	if c.Kind != store.Spend {
		return
	}
	w.compare(t, func(_ int, s store.Store) (string, error) {
		a := &store.Adjustment{Counters: []store.Counter{c}, Grant: grant, ID: id, Keep: 5 * time.Second}
		err := s.Adjust(w.now, a)
		return fmt.Sprint(a.Repeated, describe(c.Key, a.Counters[0].Reading)), err
	})
}

func (w *parity) reset(t *rapid.T) {
	pair := w.draw(t)
	w.compare(t, func(i int, s store.Store) (string, error) { return "", s.Reset(w.now, pair[i]) })
}

func (w *parity) advance(t *rapid.T) {
	const ms = time.Millisecond
	w.now = w.now.Add(oneOf(t, "step", time.Microsecond, 4*ms, 400*ms, time.Second, 9*time.Second))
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
		w.rules = rapid.Permutation([]int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10}).Draw(t, "kinds")[:3]
		w.scale = oneOf[int64](t, "scale", 1, 1, 1, store.MaxAmount/9)
		actions := []func(*rapid.T){
			w.admit, w.admit, w.admit, w.admit, w.settle, w.settle, w.settle, w.advance, w.advance, w.adjust,
		}
		for range rapid.IntRange(40, 150).Draw(t, "steps") {
			oneOf(t, "action", actions...)(t)
			if rapid.IntRange(0, 30).Draw(t, "reset") == 17 {
				w.reset(t)
			}
		}
		for len(w.running) > 0 {
			w.settle(t)
		}
	})
}
