package storetest

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"mcplimit/internal/seeded"
	"mcplimit/store"
)

// charge is what the naive model keeps of every call, for ever. It counts until
// due, and may count until late.
type charge struct {
	key       store.Key
	cost      int64
	due, late time.Time
}

type model struct {
	store   store.Store
	scope   string
	now     time.Time
	charges []*charge
	running []running
}

type running struct {
	*store.Admission
	charges []*charge // by counter; nil for one that was not charged
}

// Outcomes lists every way in which a call can end.
var Outcomes = []store.Outcome{
	store.Succeeded, store.Failed, store.Broken, store.Deferred, store.Abandoned, store.NotRun,
}

var never = store.Never()

// used returns the least and the most that a counter may hold at a time.
func (m *model) used(key store.Key, at time.Time) (least, most int64) {
	for _, c := range m.charges {
		if c.key == key && at.Before(c.due) {
			least += c.cost
		}
		if c.key == key && at.Before(c.late) {
			most += c.cost
		}
	}
	return least, most
}

func (m *model) drawCall(t *rapid.T) *store.Admission {
	windows := []store.Window{
		{Span: time.Second}, {Span: time.Minute}, {Period: store.Minute}, {},
		{Period: store.Second, Count: 45, Anchor: Start.Unix() + 7, Movable: true}, {Period: store.Lifetime},
	}
	a := &store.Admission{Dry: rapid.IntRange(0, 9).Draw(t, "dry") == 0}
	for _, i := range rapid.SliceOfNDistinct(rapid.IntRange(0, len(windows)-1), 1, 4, rapid.ID).Draw(t, "rules") {
		c := store.Counter{
			Key:    store.Key{Scope: fmt.Sprint(m.scope, i), ID: store.Digest{rapid.ByteRange(0, 1).Draw(t, "caller")}},
			Window: windows[i],
			Limit:  rapid.Int64Range(0, 12).Draw(t, "limit"), Cost: rapid.Int64Range(1, 3).Draw(t, "cost"),
			Shadow: rapid.IntRange(0, 5).Draw(t, "shadow") == 0, Refund: rapid.Bool().Draw(t, "refund"),
			Provisional: rapid.Bool().Draw(t, "provisional"),
		}
		if c.Window == (store.Window{}) {
			c.Kind, c.Cost = store.Slot, 1
			c.Linger = rapid.SampledFrom([]time.Duration{0, time.Second}).Draw(t, "linger")
		}
		a.Counters = append(a.Counters, c)
	}
	return a
}

func (m *model) admit(t *rapid.T) {
	call := running{Admission: m.drawCall(t)}
	if err := m.store.Admit(m.now, call.Admission); err != nil {
		t.Fatal(err)
	}
	blocked := slices.ContainsFunc(call.Counters, func(c store.Counter) bool { return c.Refused && !c.Shadow })
	if call.Admitted != (!blocked && !call.Dry) {
		t.Fatalf("admitted is %v with %+v", call.Admitted, call.Counters)
	}
	for _, c := range call.Counters {
		m.checkReading(t, &c, call.Admitted)
		var made *charge
		if c.Charged {
			_, due := c.Window.Bounds(m.now)
			if c.Kind == store.Slot {
				due = never
			}
			made = &charge{c.Key, c.Cost, due, due.Add(c.Window.Span / 100)}
			m.charges = append(m.charges, made)
		}
		call.charges = append(call.charges, made)
	}
	if call.Admitted {
		m.running = append(m.running, call)
	}
}

func (m *model) checkReading(t *rapid.T, c *store.Counter, admitted bool) {
	before := c.Used
	if c.Charged {
		before -= c.Cost
	}
	if least, most := m.used(c.Key, m.now); before < least || before > most {
		t.Fatalf("%+v held %d, want from %d to %d", c, before, least, most)
	}
	if c.Refused != (before+c.Cost > c.Limit) || c.Charged != (admitted && !c.Refused) {
		t.Fatalf("%+v held %d", c, before)
	}
	if c.IsBalance() && c.Wait != 0 {
		t.Fatalf("the balance %+v names a wait", c)
	}
	if !c.Refused || c.Kind == store.Slot || c.IsBalance() {
		return
	}
	then, _ := m.used(c.Key, m.now.Add(c.Wait))
	_, justBefore := m.used(c.Key, m.now.Add(c.Wait-tick))
	possible := c.Cost <= c.Limit
	if possible != (c.Wait > 0) || possible && (then+c.Cost > c.Limit || justBefore+c.Cost <= c.Limit) {
		t.Fatalf("the wait of %+v is not true: %d is held then, and %d just before", c, then, justBefore)
	}
}

func (m *model) settle(t *rapid.T) {
	if len(m.running) == 0 {
		return
	}
	i := rapid.IntRange(0, len(m.running)-1).Draw(t, "call")
	call, outcome := m.running[i], rapid.SampledFrom(Outcomes).Draw(t, "outcome")
	m.running = slices.Delete(m.running, i, i+1)
	end, final := store.Settlement{Outcome: outcome}, rapid.Int64Range(0, 6).Draw(t, "final cost")
	for _, c := range call.Counters {
		end.SetCost(c.Key.Scope, final)
	}
	if err := m.store.Settle(m.now, call.Admission, end); err != nil {
		t.Fatal(err)
	}
	for j, made := range call.charges {
		switch c := call.Counters[j]; {
		case made == nil:
		case c.Kind == store.Slot && outcome == store.Abandoned:
			made.due, made.late = m.now.Add(c.Linger), m.now.Add(c.Linger+c.Linger/100)
		case c.Kind == store.Slot || c.Refund && (outcome == store.Failed || outcome == store.Broken):
			made.cost = 0
		case outcome == store.NotRun && (c.Refund || c.Window.Period != ""):
			made.cost = 0
		case c.Provisional && final > c.Cost: // What was not reserved is spent now.
			_, due := c.Window.Bounds(m.now)
			m.charges = append(m.charges, &charge{c.Key, final - c.Cost, due, due.Add(c.Window.Span / 100)})
		case c.Provisional:
			made.cost = final
		}
	}
}

func (m *model) advance(t *rapid.T) {
	const ms = time.Millisecond
	steps := []time.Duration{tick, 4 * ms, 250 * ms, 999 * ms, time.Second, 20 * time.Second, 59 * time.Second}
	m.now = m.now.Add(rapid.SampledFrom(steps).Draw(t, "step"))
	if leaser, ok := m.store.(Leaser); ok {
		leaser.Renew(m.now)
	}
}

// Leaser is a store whose slots last only while they are renewed, which a
// timeline has to do itself.
type Leaser interface{ Renew(now time.Time) }

func testModel(t *testing.T, s store.Store) {
	runs := 0
	seeded.Check(t, func(t *rapid.T) {
		runs++
		m := &model{store: s, scope: fmt.Sprint("run ", runs, "/rule "), now: Start}
		for range rapid.IntRange(50, 200).Draw(t, "steps") {
			rapid.SampledFrom([]func(*rapid.T){m.admit, m.admit, m.admit, m.settle, m.advance}).Draw(t, "action")(t)
		}
		for len(m.running) > 0 {
			m.settle(t)
		}
	})
}
