// Package storetest is the suite that every store must pass.
package storetest

import (
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"mcplimit/store"
)

// Run tests the stores that open returns, each of which must be empty. Closing
// them is left to open.
func Run(t *testing.T, open func(*testing.T) store.Store) {
	for name, test := range map[string]func(*testing.T, store.Store){
		"model":                       testModel,
		"race":                        testRace,
		"claims":                      testClaims,
		"racing claims":               testRacingClaims,
		"prompts":                     testPrompts,
		"repeats":                     testRepeats,
		"waiters ahead":               testAhead,
		"calendar":                    testCalendar,
		"reset":                       testReset,
		"periods":                     testPeriods,
		"lingering together":          testLingeringTogether,
		"unknown anchor":              testUnknownAnchor,
		"moved anchor":                testMovedAnchor,
		"waiters for a quota":         testWaitersForAQuota,
		"buckets":                     testBuckets,
		"final costs":                 testFinalCosts,
		"costs across a period's end": testCostsAcrossAPeriodsEnd,
		"grants":                      testGrants,
		"racing grants":               testRacingGrants,
		"attempts":                    testAttempts,
		"breakers":                    testBreakers,
		"not run":                     testNotRun,
		"clock steps":                 testClockSteps,
		"histories":                   func(t *testing.T, s store.Store) { Linearizable(t, s) },
	} {
		t.Run(name, func(t *testing.T) { test(t, open(t)) })
	}
}

// Start is the time at which the suite's timelines begin.
var Start = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)

// tick is the least time that every store tells apart.
const tick = time.Microsecond

// key returns the key with a name. Unless that has a slash, as a policy's scopes do, all are of one policy.
func key(name string) store.Key {
	if !strings.Contains(name, "/") {
		name = "policy/" + name
	}
	return store.Key{Scope: name}
}

// Slot returns a counter of limit calls at once.
func Slot(name string, limit int64) store.Counter {
	return store.Counter{Key: key(name), Kind: store.Slot, Limit: limit, Cost: 1}
}

// Rate returns a counter of limit calls a minute.
func Rate(name string, limit int64) store.Counter {
	return store.Counter{Key: key(name), Window: store.Window{Span: time.Minute}, Limit: limit, Cost: 1}
}

// Quota returns a counter of limit calls a month.
func Quota(name string, limit int64) store.Counter {
	return store.Counter{Key: key(name), Window: store.Window{Period: store.Month}, Limit: limit, Cost: 1}
}

// Call returns an admission with these counters.
func Call(counters ...store.Counter) *store.Admission { return &store.Admission{Counters: counters} }

// Keyed returns an admission with a claim that is kept for an hour, and these counters.
func Keyed(name string, arguments byte, counters ...store.Counter) *store.Admission {
	claim := store.Claim{Key: key(name), Arguments: store.Digest{arguments}, Keep: time.Hour}
	return &store.Admission{Counters: counters, Claims: []store.Claim{claim}}
}

// Timeline makes calls at a time that the test moves.
type Timeline struct {
	*testing.T
	Store store.Store
	Now   time.Time
}

// Want asks for admission, and wants it to be given or not.
func (l *Timeline) Want(admitted bool, a *store.Admission) *store.Admission {
	l.Helper()
	if err := l.Store.Admit(l.Now, a); err != nil || a.Admitted != admitted {
		l.Fatalf("at %v, want admitted to be %v, got %+v, %v", l.Now.Sub(Start), admitted, a, err)
	}
	return a
}

// WantState asks for admission with a claim, and wants the claim in this state.
func (l *Timeline) WantState(state store.State, a *store.Admission) *store.Admission {
	l.Helper()
	if l.Want(state == store.Fresh || state == store.Done, a); a.Claims[0].State != state {
		l.Fatalf("the claim's state is %v, want %v", a.Claims[0].State, state)
	}
	return a
}

// Settle ends a call.
func (l *Timeline) Settle(a *store.Admission, s store.Settlement) {
	l.Helper()
	if err := l.Store.Settle(l.Now, a, s); err != nil {
		l.Fatal(err)
	}
}

// race makes calls from many goroutines, and counts those that count says yes to.
func race(t *testing.T, s store.Store, call func(int) *store.Admission, count func(*store.Admission) bool) int64 {
	var total atomic.Int64
	var callers sync.WaitGroup
	for caller := range 64 {
		callers.Go(func() {
			for range 20 {
				a := call(caller)
				if err := s.Admit(Start, a); err != nil {
					t.Error(err)
				} else if a.Admitted && count(a) {
					total.Add(1)
				}
			}
		})
	}
	callers.Wait()
	return total.Load()
}

func testRace(t *testing.T, s store.Store) {
	admitted := race(t, s, func(caller int) *store.Admission {
		if caller%2 == 0 { // the counters come in either order
			return Call(Rate("all", 300), Rate(strconv.Itoa(caller), 5))
		}
		return Call(Rate(strconv.Itoa(caller), 5), Rate("all", 300))
	}, func(*store.Admission) bool { return true })
	if admitted != 300 {
		t.Errorf("%d calls were admitted under a limit of 300", admitted)
	}
}

func testRacingClaims(t *testing.T, s store.Store) {
	call := func(caller int) *store.Admission { return Keyed(strconv.Itoa(caller%8), 1) }
	ran := race(t, s, call, func(a *store.Admission) bool {
		if err := s.Settle(Start, a, store.Settlement{Answer: "done"}); err != nil {
			t.Error(err)
		}
		return a.Replay() == nil
	})
	if ran != 8 {
		t.Errorf("8 keys ran %d times", ran)
	}
}

func testClaims(t *testing.T, s store.Store) {
	l := Timeline{t, s, Start}
	slot := Slot("slot", 1)
	first := l.WantState(store.Fresh, Keyed("a", 1, Rate("rate", 3), slot))
	l.WantState(store.Running, Keyed("a", 1, Rate("rate", 3)))
	l.WantState(store.Conflict, Keyed("a", 2, Rate("rate", 3)))
	l.Want(false, Keyed("b", 1, slot))
	l.Settle(first, store.Settlement{Answer: "first"})
	l.WantState(store.Fresh, Keyed("b", 1, slot))

	replay := l.WantState(store.Done, Keyed("a", 1, Rate("rate", 3), slot))
	l.Settle(replay, store.Settlement{Outcome: store.Failed})
	l.Want(false, Call(slot))
	if again := l.WantState(store.Done, Keyed("a", 1, Rate("rate", 3))); again.Replay().Answer != "first" {
		t.Errorf("the answer is %q", again.Replay().Answer)
	}
	l.Want(false, Keyed("a", 1, Rate("rate", 3)))
	l.WantState(store.Conflict, Keyed("a", 2))

	for outcome, state := range map[store.Outcome]store.State{
		store.Failed: store.Fresh, store.Deferred: store.Fresh,
		store.Broken: store.Unknown, store.Abandoned: store.Unknown,
	} {
		name := "outcome " + strconv.Itoa(int(outcome))
		l.Settle(l.WantState(store.Fresh, Keyed(name, 1)), store.Settlement{Outcome: outcome})
		l.WantState(state, Keyed(name, 1))
	}
	forever := Keyed("forever", 1)
	forever.Claims[0].Keep = store.Forever
	l.Settle(l.WantState(store.Fresh, forever), store.Settlement{Answer: "kept"})
	l.Now = Start.Add(time.Hour - tick)
	l.WantState(store.Done, Keyed("a", 1))
	l.Now = Start.AddDate(100, 0, 0)
	l.WantState(store.Fresh, Keyed("a", 2))
	l.WantState(store.Done, Keyed("forever", 1))
}

func testPrompts(t *testing.T, s store.Store) {
	l := Timeline{t, s, Start}
	prompt := func(caller byte) store.Counter {
		return store.Counter{
			Key: key("prompts"), Window: store.Window{Period: store.Day}, Limit: 2, Cost: 1,
			Prompt: store.Prompt{ID: store.Digest{caller}, Calls: 3, Gap: time.Minute},
		}
	}
	l.Want(false, Call(prompt(1), Rate("closed", 0))) // begins no prompt
	l.Want(true, Call(prompt(1)))
	l.Want(true, Call(prompt(2)))
	l.Want(false, Call(prompt(3)))
	closed := prompt(1)
	closed.Limit = 0
	l.Want(false, Call(closed))
	l.Now = l.Now.Add(time.Minute)
	l.Want(false, Call(prompt(1), Rate("closed", 0))) // is no call of the prompt
	l.Want(true, Call(prompt(1)))
	l.Now = l.Now.Add(tick)
	l.Want(false, Call(prompt(2)))
	l.Want(true, Call(prompt(1)))
	l.Want(false, Call(prompt(1)))
}

// Thousands of slots that each lingered on their own would slow the store for everybody.
func testLingeringTogether(t *testing.T, s store.Store) {
	l, slots := Timeline{t, s, Start}, Slot("slots", 2)
	slots.Linger = 100 * time.Second
	for range 2 {
		l.Now = l.Now.Add(100 * time.Millisecond)
		l.Settle(l.Want(true, Call(slots)), store.Settlement{Outcome: store.Abandoned})
	}
	l.Now = l.Now.Add(slots.Linger - time.Millisecond)
	l.WantUsed(2, slots)
	l.Now = l.Now.Add(time.Millisecond)
	l.WantUsed(0, slots)
}

func testNotRun(t *testing.T, s store.Store) {
	l := Timeline{t, s, Start}
	notRun := store.Settlement{Outcome: store.NotRun, Result: store.Digest{1}}
	slot, repeats := Slot("slot", 1), Rate("repeats", 1)
	slot.Linger, repeats.Kind = time.Hour, store.Repeat
	for range 3 {
		l.Settle(l.WantState(store.Fresh, Keyed("key", 1, Quota("quota", 1), Rate("rate", 3), slot, repeats)), notRun)
	}
	l.Want(false, Call(Rate("rate", 3)))

	prompts := Quota("prompts", 1)
	prompts.Prompt = store.Prompt{Calls: 5, Gap: time.Minute}
	first, second := l.Want(true, Call(prompts)), l.Want(true, Call(prompts))
	l.Settle(first, notRun)
	l.Settle(second, notRun)
	first = l.Want(true, Call(prompts))
	if c := first.Counters[0]; !c.Charged || c.Used != 1 {
		t.Errorf("after a prompt of which no call ran, the counter is %+v", c)
	}
	l.Want(true, Call(prompts)) // this one runs, so the prompt stays paid
	l.Settle(first, notRun)
	l.Now = l.Now.Add(time.Hour)
	l.Want(false, Call(prompts))
}

func testRepeats(t *testing.T, s store.Store) {
	l := Timeline{t, s, Start}
	repeat := func(call byte) *store.Admission {
		c := Rate("repeats", 2)
		c.Kind, c.Call = store.Repeat, store.Digest{call}
		return Call(c)
	}
	run := func(call byte, results ...byte) {
		t.Helper()
		for _, result := range results {
			l.Settle(l.Want(true, repeat(call)), store.Settlement{Result: store.Digest{result}})
		}
	}
	run(1, 1, 2, 3, 0, 0, 3)
	if wait := l.Want(false, repeat(1)).Counters[0].Wait; wait != time.Minute {
		t.Errorf("the wait is %v", wait)
	}
	run(2, 3)
	run(1, 3, 3)
	l.Want(false, repeat(1))
	l.Now = l.Now.Add(time.Minute)
	run(1, 3)
}

func testAhead(t *testing.T, s store.Store) {
	l := Timeline{t, s, Start}
	l.Want(true, Call(Rate("rate", 2)))
	l.Now = l.Now.Add(10 * time.Second)
	for ahead, want := range map[int64]time.Duration{1: 50 * time.Second, 2: time.Minute, 3: 110 * time.Second} {
		c := Rate("rate", 2)
		c.Ahead = ahead
		if wait := l.Want(false, Call(c)).Counters[0].Wait; wait != want {
			t.Errorf("behind %d, the wait is %v, want %v", ahead, wait, want)
		}
	}
}

func testCalendar(t *testing.T, s store.Store) {
	l := Timeline{t, s, Start}
	for _, year := range []int{2030, 2031, 2032, 2099, 2100} {
		for month := range time.December {
			for _, offset := range []time.Duration{-tick, 0, 400 * time.Hour} {
				l.Now = time.Date(year, month+1, 1, 0, 0, 0, 0, time.UTC).Add(offset)
				for _, period := range []store.Period{store.Minute, store.Hour, store.Day, store.Week, store.Month} {
					c := Rate(string(period)+l.Now.String(), 1)
					c.Window = store.Window{Period: period}
					if _, end := c.Window.Bounds(l.Now); l.Want(true, Call(c)).Counters[0].Reset != end.Sub(l.Now) {
						t.Fatalf("the %s of %v does not end at %v", period, l.Now, end)
					}
				}
			}
		}
	}
}

func testReset(t *testing.T, s store.Store) {
	l := Timeline{t, s, Start}
	call := func() *store.Admission {
		prompts, slot := Rate("prompts", 1), Slot("slot", 2)
		prompts.Prompt, slot.Linger = store.Prompt{Calls: 5, Gap: time.Minute}, time.Hour
		return Call(Rate("rate", 2), prompts, slot)
	}
	l.Settle(l.Want(true, call()), store.Settlement{Outcome: store.Abandoned})
	l.Want(true, call())
	l.Want(true, Call(Rate("other", 1)))
	if err := s.Reset(l.Now, call()); err != nil {
		t.Fatal(err)
	}
	if c := l.Want(true, call()).Counters; c[0].Used != 1 || !c[1].Charged || c[2].Used != 2 {
		t.Errorf("after a reset the counters are %+v", c)
	}
	l.Want(false, Call(Rate("other", 1)))
}

func testClockSteps(t *testing.T, s store.Store) {
	l := Timeline{t, s, Start.AddDate(1, 0, 0)}
	l.Want(true, Call(Rate("rate", 2)))
	l.Now = l.Now.Add(-time.Second)
	l.Want(true, Call(Rate("rate", 2)))
	if wait := l.Want(false, Call(Rate("rate", 2))).Counters[0].Wait; wait != time.Minute {
		t.Errorf("after a small step back the wait is %v", wait)
	}
	l.Now = Start
	if c := l.Want(false, Call(Rate("rate", 2))).Counters[0]; c.Wait != 2*time.Minute || c.Used != 2 {
		t.Errorf("after a step of a year the counter is %+v", c)
	}
	l.Now = Start.Add(2 * time.Minute)
	l.Want(true, Call(Rate("rate", 2)))
}
