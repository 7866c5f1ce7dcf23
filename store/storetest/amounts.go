package storetest

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"pgregory.net/rapid"

	"mcplimit/internal/seeded"
	"mcplimit/store"
)

// Balance returns a counter of credit that starts at limit, and whose costs are reservations.
func Balance(name string, limit int64) store.Counter {
	forever := store.Window{Period: store.Lifetime}
	return store.Counter{Key: key(name), Window: forever, Limit: limit, Cost: 1, Provisional: true}
}

// Costing returns a counter with another cost.
func Costing(cost int64, c store.Counter) store.Counter {
	c.Cost = cost
	return c
}

// FinalCost returns the settlement of a call that has cost an amount at a counter.
func FinalCost(amount int64, c store.Counter) store.Settlement {
	return store.Settlement{Costs: []store.Cost{{Scope: c.Key.Scope, Amount: amount}}}
}

// Grant returns a grant of an amount. An id of 0 is none.
func Grant(amount int64, c store.Counter, id byte) *store.Adjustment {
	a := Charge(amount, c, id)
	a.Grant = true
	return a
}

// Charge returns a charge of an amount. An id of 0 is none.
func Charge(amount int64, c store.Counter, id byte) *store.Adjustment {
	return &store.Adjustment{Counters: []store.Counter{Costing(amount, c)}, ID: store.Digest{id}, Keep: store.Forever}
}

// Read returns a counter with its reading.
func (l *Timeline) Read(c store.Counter) store.Counter {
	l.Helper()
	return l.Want(false, &store.Admission{Counters: []store.Counter{c}, Dry: true}).Counters[0]
}

// WantUsed wants a counter to hold an amount.
func (l *Timeline) WantUsed(used int64, c store.Counter) {
	l.Helper()
	if got := l.Read(c); got.Used != used {
		l.Fatalf("at %v, %s has used %d, want %d", l.Now.Sub(Start), c.Key.Scope, got.Used, used)
	}
}

// WantLeft wants a counter to have an amount left.
func (l *Timeline) WantLeft(left int64, c store.Counter) {
	l.Helper()
	if got := l.Read(c); got.Left() != left {
		l.Fatalf("at %v, %s has %d left, want %d", l.Now.Sub(Start), c.Key.Scope, got.Left(), left)
	}
}

// Adjust makes an adjustment, and wants this error or none.
func (l *Timeline) Adjust(want error, a *store.Adjustment) *store.Adjustment {
	l.Helper()
	if err := l.Store.Adjust(l.Now, a); !errors.Is(err, want) {
		l.Fatalf("the adjustment got %v, want %v", err, want)
	}
	return a
}

// testBuckets holds a bucket to one whose tokens are exact fractions.
func testBuckets(t *testing.T, s store.Store) {
	runs := 0
	seeded.Check(t, func(rt *rapid.T) {
		runs++
		scale := rapid.SampledFrom([]int64{1, 1, 999_999_999_999}).Draw(rt, "scale")
		c := Rate(fmt.Sprint("bucket ", runs), rapid.Int64Range(1, 7*scale).Draw(rt, "rate"))
		c.Burst = rapid.Int64Range(1, 9).Draw(rt, "burst") * scale
		c.Window.Span = rapid.SampledFrom([]time.Duration{time.Second, 7 * time.Minute, 30 * day}).Draw(rt, "span")
		perTick := big.NewRat(c.Limit, int64(c.Window.Span/tick))
		missing := new(big.Rat) // tokens
		missingAfter := func(d time.Duration) *big.Rat {
			back := new(big.Rat).Mul(perTick, big.NewRat(int64(d/tick), 1))
			if back.Cmp(missing) > 0 {
				return new(big.Rat)
			}
			return back.Sub(missing, back)
		}
		fitsAfter := func(d time.Duration) bool { return missingAfter(d).Cmp(big.NewRat(c.Burst-c.Cost, 1)) <= 0 }
		l := Timeline{t, s, Start}
		for range 20 {
			step := (c.Window.Span / time.Duration(rapid.IntRange(1, 50).Draw(rt, "part"))).Truncate(tick)
			l.Now, missing = l.Now.Add(step), missingAfter(step)
			c.Cost = rapid.Int64Range(1, c.Burst).Draw(rt, "cost")
			got := l.Want(fitsAfter(0), Call(c)).Counters[0]
			if got.Charged {
				missing.Add(missing, big.NewRat(c.Cost, 1))
			} else if got.Wait < 90*365*day && (!fitsAfter(got.Wait) || fitsAfter(got.Wait-tick)) {
				rt.Fatalf("the wait of %+v is not true", got)
			}
		}
	})
}

func testFinalCosts(t *testing.T, s store.Store) {
	bucket := Rate("bucket", 20)
	bucket.Burst = 20
	for _, c := range []store.Counter{Rate("rate", 20), bucket, Quota("quota", 20), Balance("balance", 20)} {
		l := Timeline{t, s, Start}
		c.Cost, c.Provisional = 10, true
		l.Settle(l.Want(true, Call(c)), FinalCost(0, c))
		l.Settle(l.Want(true, Call(c)), FinalCost(-5, c))
		l.Settle(l.Want(true, Call(c)), FinalCost(3, c))
		l.WantUsed(3, c)
		l.Settle(l.Want(true, Call(c)), store.Settlement{}) // The reservation stands.
		l.Want(false, Call(c))

		// With no cost a call passes while anything is left, and its final cost may go past the limit.
		c.Cost = 0
		first, second, third := l.Want(true, Call(c)), l.Want(true, Call(c)), l.Want(true, Call(c))
		end := FinalCost(7, c)
		end.Readings = make([]store.Reading, 1)
		l.Settle(first, end)
		if r := end.Readings[0]; r.Used != 20 || !r.Crosses(16) || r.Crosses(13) {
			t.Errorf("after its settlement %s reads %+v", c.Key.Scope, r)
		}
		l.Want(false, Call(c))
		l.Settle(second, FinalCost(5, c))
		l.WantLeft(-5, c)

		l.Settle(third, FinalCost(math.MaxInt64, c))
		l.WantUsed(25+store.MaxAmount, c)
		for range 5 {
			l.Adjust(nil, Charge(store.MaxAmount, c, 0))
		}
		l.WantUsed(store.MaxUsed, c)
		l.Want(false, Call(c))
	}
}

func testCostsAcrossAPeriodsEnd(t *testing.T, s store.Store) {
	l := Timeline{t, s, Start.AddDate(0, 1, 0).Add(-time.Second)}
	c := Costing(10, Quota("quota", 100))
	c.Provisional = true
	cheap, dear, late := l.Want(true, Call(c)), l.Want(true, Call(c)), l.Want(true, Call(c))
	l.Settle(late, store.Settlement{Outcome: store.Abandoned})
	for range 2 { // Its result passes after all, and twice.
		l.Adjust(nil, Charge(-4, late.Counters[0], 1))
	}
	l.WantUsed(26, c)
	l.Now = l.Now.Add(time.Second)
	l.Settle(dear, FinalCost(15, c))
	l.Settle(cheap, FinalCost(1, c)) // What it gets back was the last period's.
	l.WantUsed(5, c)
}

func testGrants(t *testing.T, s store.Store) {
	l := Timeline{t, s, Start}
	credits, month := Balance("credits", 0), Quota("month", 1)
	if c := l.Want(false, Call(credits)).Counters[0]; !c.Hopeless() {
		t.Errorf("an empty balance names a wait: %+v", c)
	}
	for _, want := range []bool{false, true} {
		if has, err := s.HasGrants(l.Now, credits.Key.Scope); has != want || err != nil {
			t.Errorf("HasGrants is %v, %v", has, err)
		}
		if a := l.Adjust(nil, Grant(500, credits, 1)); a.Repeated != want || a.Counters[0].Left() != 500 {
			t.Errorf("the grant found %+v", a)
		}
	}
	other := credits
	other.Key.ID = store.Digest{9}
	for _, reuse := range []*store.Adjustment{Grant(501, credits, 1), Charge(500, credits, 1), Grant(500, other, 1)} {
		l.Adjust(store.ErrIDReused, reuse)
	}
	l.Adjust(store.ErrTooMuch, Grant(store.MaxAmount-499, credits, 2))
	l.Adjust(store.ErrTooMuch, Charge(store.MaxAmount+1, credits, 2))
	l.Adjust(nil, Charge(99, credits, 2))
	l.Settle(l.Want(true, Call(credits)), store.Settlement{})

	l.Adjust(nil, Grant(2, month, 1))
	l.Want(true, Call(Costing(3, month)))
	l.Want(false, Call(month))
	if err := s.Reset(l.Now, Call(credits, month)); err != nil {
		t.Fatal(err)
	}
	l.WantLeft(3, month)
	l.Now = l.Now.AddDate(50, 0, 0)
	l.WantLeft(1, month)
	l.WantLeft(400, credits)
	if !l.Adjust(nil, Grant(500, credits, 1)).Repeated {
		t.Error("the id was forgotten")
	}
}

func testRacingGrants(t *testing.T, s store.Store) {
	credits := Balance("credits", 0)
	var callers sync.WaitGroup
	for caller := range byte(32) {
		callers.Go(func() {
			if err := s.Adjust(Start, Grant(100, credits, 1+caller%4)); err != nil {
				t.Error(err)
			}
		})
	}
	callers.Wait()
	var crossings atomic.Int64
	admitted := race(t, s, func(int) *store.Admission { return Call(credits) }, func(a *store.Admission) bool {
		if a.Counters[0].Crosses(320) {
			crossings.Add(1)
		}
		return true
	})
	if admitted != 400 || crossings.Load() != 1 {
		t.Errorf("four grants of 100 paid for %d calls, of which %d crossed 80%%", admitted, crossings.Load())
	}
}

func testAttempts(t *testing.T, s store.Store) {
	l := Timeline{t, s, Start}
	few, many := Rate("few", 1), Quota("many", 5)
	few.Attempts, many.Attempts = true, true
	for range 3 {
		a := l.Want(false, Call(few, many, Rate("calls", 5), Rate("closed", 0)))
		if err := store.ChargeAttempt(s, l.Now, a); err != nil || !a.Counters[1].Charged {
			t.Fatalf("got %v and %+v", err, a.Counters)
		}
	}
	l.WantUsed(1, few)
	l.WantUsed(3, many)
	l.WantUsed(0, Rate("calls", 5))
}
