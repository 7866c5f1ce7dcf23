package storetest

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"mcplimit/store"
	"mcplimit/store/meter"
)

// MeteredStore is a store with its meter.
type MeteredStore interface {
	store.Store
	store.Meter
}

// MeterCall returns the account of a user's call at a time, under the policy "p".
func MeterCall(user string, now time.Time) *meter.Call {
	labels := meter.Labels(meter.AppendLabel(nil, "user", user))
	return &meter.Call{Policy: "p", Keep: 48 * time.Hour, Labels: labels, Hour: meter.HourOf(now)}
}

// Metered returns a user's call that is made at a time.
func Metered(user string, now time.Time, counters ...store.Counter) *store.Admission {
	return &store.Admission{Counters: counters, Meter: MeterCall(user, now)}
}

// Priced returns a monthly quota of the policy "p", and a call's cost there.
func Priced(rule string, limit, cost int64) store.Counter {
	c := Quota(rule, limit)
	c.Key.Scope, c.Window, c.Cost = "p/"+rule+"/quota/month", store.Window{Period: store.Month}, cost
	return c
}

// WantUsage compares the usage of the policy "p" in the days around a time with lines such as
// "0 ann calls=2 month=5". The first number counts the hours since that time.
func WantUsage(t *testing.T, m store.Meter, since time.Time, want ...string) {
	t.Helper()
	if got := ReadUsage(t, m, since); !slices.Equal(got, want) {
		t.Fatalf("the usage is\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

// ReadUsage returns the lines that WantUsage compares.
func ReadUsage(t *testing.T, m store.Meter, since time.Time) (lines []string) {
	t.Helper()
	first := meter.HourOf(since)
	must(t, m.Usage(t.Context(), "p", first-100, first+100, func(hour meter.Hour, chunks []meter.Chunk) error {
		sheet, err := meter.Sum(chunks)
		if err != nil {
			return err
		}
		from := len(lines)
		for _, row := range sheet.Rows() {
			lines = append(lines, fmt.Sprint(hour-first, " ", row.Labels.Get("user"), spellTotals(&row.Totals)))
		}
		slices.Sort(lines[from:])
		return nil
	}))
	return lines
}

func spellTotals(t *meter.Totals) (text string) {
	charges := slices.SortedFunc(slices.Values(t.Charges), func(a, b meter.Charge) int { return strings.Compare(a.Rule, b.Rule) })
	totals := []meter.Charge{
		{Rule: "calls", Amount: t.Calls}, {Rule: "refusals", Amount: t.Refusals},
		{Rule: "failures", Amount: t.Failures}, {Rule: "bytes", Amount: t.Bytes},
	}
	for _, c := range append(totals, charges...) {
		if c.Amount != 0 {
			text += fmt.Sprint(" ", c.Rule, "=", c.Amount)
		}
	}
	return text
}

// Meter holds an empty store to the contract of store.Meter.
func Meter(t *testing.T, s MeteredStore) {
	l := Timeline{T: t, Store: s, Now: Start.Truncate(time.Hour)}
	began := l.Now
	call := func(admitted bool, user string, counters ...store.Counter) *store.Admission {
		t.Helper()
		return l.Want(admitted, Metered(user, l.Now, counters...))
	}

	// Only what is admitted counts, with or without a counter.
	call(true, "unlimited")
	call(true, "ann", Priced("month", 5, 3), Slot("slots", 9))
	call(false, "ann", Priced("other", 9, 1), Priced("month", 5, 3))
	dry := Metered("ann", l.Now, Priced("month", 5, 1))
	dry.Dry = true
	l.Want(false, dry)
	s.Record(l.Now, dry.Meter, store.Digest{}, &meter.Totals{Refusals: 1, Failures: 2, Bytes: 3})

	// A counter in shadow is charged until it would refuse.
	shadow := Priced("shadow", 2, 2)
	shadow.Shadow = true
	call(true, "bob", shadow, Priced("real", 9, 1))
	call(true, "bob", shadow, Priced("real", 9, 1))

	// A refused attempt is charged, and is no call.
	attempts := Priced("attempts", 9, 1)
	attempts.Attempts = true
	must(t, store.ChargeAttempt(s, l.Now, call(false, "cat", attempts, Priced("month", 5, 3))))

	// Refunds and final costs meet their charge, unless its hour is about to close.
	costly, refunded := Priced("costly", 100, 10), Priced("refunded", 100, 4)
	costly.Provisional, refunded.Refund = true, true
	final := store.Settlement{Outcome: store.Failed}
	final.SetCost(costly.Key.Scope, 3)
	soon, late := call(true, "dan", costly, refunded), call(true, "eve", costly, refunded)
	l.Now = began.Add(61 * time.Minute)
	l.Settle(soon, final)
	l.Now = began.Add(2 * time.Hour)
	l.Settle(late, final)

	// A charge counts once, however often it is made.
	for range 2 {
		charge := store.Adjustment{Counters: []store.Counter{Priced("month", 5, 7)}, ID: store.Digest{1}, Keep: store.Forever}
		charge.Meter = MeterCall("fay", l.Now)
		must(t, s.Adjust(l.Now, &charge))
	}

	other := Metered("ann", l.Now)
	other.Meter.Policy = "p2"
	l.Want(true, other)

	WantUsage(t, s, began,
		"0 ann calls=1 refusals=1 failures=2 bytes=3 month=3",
		"0 bob calls=2 real=2 shadow=2",
		"0 cat attempts=1",
		"0 dan calls=1 costly=3",
		"0 eve calls=1 costly=10 refunded=4",
		"0 unlimited calls=1",
		"2 eve costly=-7 refunded=-4",
		"2 fay month=7",
	)
}
