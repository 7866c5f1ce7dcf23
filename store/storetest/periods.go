package storetest

import (
	"fmt"
	"testing"
	"time"
	_ "time/tzdata" // The cases do not depend on the machine's zone files.

	"pgregory.net/rapid"

	"mcplimit/internal/seeded"
	"mcplimit/store"
)

// PeriodCase is one period of a window, worked out by hand.
type PeriodCase struct {
	Name       string
	Window     store.Window
	Start, End time.Time
}

func instant(t testing.TB, text string) time.Time {
	parsed, err := time.Parse("2006-01-02 15:04Z07:00", text)
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

// PeriodCases returns periods at month ends, leap days and changes to summer time.
func PeriodCases(t testing.TB) (cases []PeriodCase) {
	for _, c := range []struct {
		name                     string
		unit                     store.Period
		count                    int32
		zone, anchor, start, end string
	}{
		{"the 31st in February", store.Month, 1, "UTC", "2029-12-31 09:00Z", "2030-01-31 09:00Z", "2030-02-28 09:00Z"},
		{"the 31st in March", store.Month, 1, "UTC", "2029-12-31 09:00Z", "2030-02-28 09:00Z", "2030-03-31 09:00Z"},
		{"the 30th, leap year", store.Month, 1, "UTC", "2029-11-30 00:00Z", "2032-02-29 00:00Z", "2032-03-30 00:00Z"},
		{"a year from a leap day", store.Year, 1, "UTC", "2028-02-29 00:00Z", "2031-02-28 00:00Z", "2032-02-29 00:00Z"},
		{"2100 has no leap day", store.Year, 1, "UTC", "2028-02-29 00:00Z", "2099-02-28 00:00Z", "2100-02-28 00:00Z"},
		{"an anchor yet to come", store.Month, 1, "UTC", "2040-05-31 00:00Z", "2030-04-30 00:00Z", "2030-05-31 00:00Z"},
		{"a quarter", store.Month, 3, "UTC", "", "2030-04-01 00:00Z", "2030-07-01 00:00Z"},
		{"a year", store.Year, 1, "Asia/Tokyo", "", "2030-01-01 00:00+09:00", "2031-01-01 00:00+09:00"},
		{"a week", store.Week, 1, "Europe/Berlin", "", "2030-03-25 00:00+01:00", "2030-04-01 00:00+02:00"},
		{"a day of 23 hours", store.Day, 1, "Europe/Berlin", "", "2030-03-31 00:00+01:00", "2030-04-01 00:00+02:00"},
		{"a day of 25 hours", store.Day, 1, "Europe/Berlin", "", "2030-10-27 00:00+02:00", "2030-10-28 00:00+01:00"},
		{"6h that are five", store.Hour, 6, "Europe/Berlin", "", "2030-03-31 00:00+01:00", "2030-03-31 06:00+02:00"},
		{"a repeated hour", store.Hour, 1, "Europe/Berlin", "", "2030-10-27 02:00+02:00", "2030-10-27 02:00+01:00"},
		{"an hour in India", store.Hour, 1, "Asia/Kolkata", "", "2030-01-01 10:00+05:30", "2030-01-01 11:00+05:30"},
		{"no midnight", store.Day, 1, "America/Santiago", "", "2030-09-08 01:00-03:00", "2030-09-09 00:00-03:00"},
		{
			"a billing time that is skipped", store.Month, 1, "Europe/Berlin", "2030-01-31 02:30+01:00",
			"2030-03-31 03:00+02:00", "2030-04-30 02:30+02:00",
		},
		{"seven hours", store.Hour, 7, "UTC", "2030-01-01 01:00Z", "2030-01-01 22:00Z", "2030-01-02 05:00Z"},
	} {
		zone, err := time.LoadLocation(c.zone)
		if err != nil {
			t.Fatal(err)
		}
		w := store.Window{Period: c.unit, Count: c.count, Zone: zone}
		if c.anchor != "" {
			w.Anchor, w.Movable = instant(t, c.anchor).Unix(), true
		}
		cases = append(cases, PeriodCase{c.name, w, instant(t, c.start), instant(t, c.end)})
	}
	return cases
}

func testPeriods(t *testing.T, s store.Store) {
	for _, c := range PeriodCases(t) {
		quota := Quota(c.Name, 2)
		quota.Window = c.Window
		l := Timeline{t, s, c.Start.Add(-tick)}
		l.Want(true, Call(quota))
		l.Now = c.Start
		l.Want(true, Call(quota))
		l.Want(true, Call(quota))
		if wait := l.Want(false, Call(quota)).Counters[0].Wait; wait != c.End.Sub(c.Start) {
			t.Errorf("%s: the wait is %v", c.Name, wait)
		}
		l.Now = c.End.Add(-tick)
		l.Want(false, Call(quota))
		l.Now = c.End
		l.WantUsed(0, quota)
	}
}

const day = 24 * time.Hour

// billed returns a monthly quota whose periods start so many days after the first of January.
func billed(limit int64, days int) store.Counter {
	c := Quota("month", limit)
	c.Window.Movable, c.Window.Anchor = true, Start.AddDate(0, 0, days).Unix()
	return c
}

func testMovedAnchor(t *testing.T, s store.Store) {
	l := Timeline{t, s, Start.Add(5 * day)}
	l.Want(true, Call(Costing(310, billed(310, 0))))
	l.Now = Start.Add(20 * day) // By the new anchor, a period has just begun.
	if wait := l.Want(false, Call(billed(310, 20))).Counters[0].Wait; wait != 11*day {
		t.Errorf("the wait is %v", wait)
	}
	l.Now = Start.Add(31 * day) // Of the new period's 31 days, 11 lay in the old one.
	l.WantUsed(110, billed(310, 20))
	l.Want(true, Call(Costing(200, billed(310, 20))))
	l.Want(false, Call(billed(310, 20)))
	l.Now = Start.AddDate(0, 1, 20)
	l.WantUsed(0, billed(310, 20))

	// A caller who spends all that they can, and moves the anchor at will, gains nothing by that.
	runs := 0
	seeded.Check(t, func(rt *rapid.T) {
		runs++
		const limit, length = 100, 10 * day
		c := Quota(fmt.Sprint("greedy ", runs), limit)
		c.Window = store.Window{Period: store.Day, Count: int32(length / day), Movable: true}
		l.Now = Start
		var spent int64
		for range 25 {
			l.Now = l.Now.Add(time.Duration(rapid.IntRange(0, 3).Draw(rt, "days")) * day)
			c.Window.Anchor = l.Now.Add(time.Duration(rapid.IntRange(0, 3).Draw(rt, "ends in")) * day).Unix()
			found := l.Read(c)
			if left := found.Left(); left > 0 {
				l.Want(true, Call(Costing(left, c)))
				spent += left
			}
			// One allowance is for the first period, however short, and one for the running one.
			if earned := 2*limit + limit*int64(l.Now.Sub(Start)/day)/int64(length/day); spent > earned {
				rt.Fatalf("%d was spent in %v", spent, l.Now.Sub(Start))
			}
		}
	})
}

// An operator names a customer, and leaves out the billing date.
func testUnknownAnchor(t *testing.T, s store.Store) {
	own, named := billed(310, 14), Quota("month", 310)
	named.Window.Movable, named.Window.Tentative = true, true
	l := Timeline{t, s, Start.Add(3 * day)}
	wantWait := func(want time.Duration) {
		t.Helper()
		if wait := l.Want(false, Call(own)).Counters[0].Wait; wait != want {
			t.Errorf("the wait is %v, want %v", wait, want)
		}
	}
	l.Adjust(nil, Charge(300, named, 1))
	l.Adjust(nil, Charge(10, named, 2))
	wantWait(11 * day)
	l.WantUsed(310, named)

	l.Now = Start.Add(15 * day) // The customer's period is over, and the calendar's is not.
	l.WantUsed(0, named)
	l.Adjust(nil, Grant(50, named, 3))
	l.Want(true, Call(own))
	l.Adjust(nil, Charge(9, named, 4))
	l.Want(true, Call(billed(310, 20))) // The end has been settled by the first call.
	l.Now = Start.Add(35 * day)         // Now it is the other way round.
	l.WantLeft(349, named)
	l.Want(true, Call(Costing(349, own)))
	wantWait(10 * day)
}

func testWaitersForAQuota(t *testing.T, s store.Store) {
	l := Timeline{t, s, Start.Add(10 * time.Second)}
	quota := Quota("quota", 2)
	quota.Window.Period = store.Minute
	l.Want(true, Call(quota))
	for ahead, want := range map[int64]time.Duration{1: 50 * time.Second, 2: 50 * time.Second, 3: 110 * time.Second} {
		quota.Ahead = ahead
		if wait := l.Want(false, Call(quota)).Counters[0].Wait; wait != want {
			t.Errorf("behind %d, the wait is %v, want %v", ahead, wait, want)
		}
	}
}
