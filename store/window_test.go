package store_test

import (
	"testing"
	"time"
	_ "time/tzdata"

	"pgregory.net/rapid"

	"mcplimit/internal/seeded"
	"mcplimit/store"
	"mcplimit/store/storetest"
)

func TestBounds(t *testing.T) {
	for _, c := range storetest.PeriodCases(t) {
		for _, now := range []time.Time{c.Start, c.End.Add(-time.Nanosecond)} {
			if start, end := c.Window.Bounds(now); !start.Equal(c.Start) || !end.Equal(c.End) {
				t.Errorf("%s: at %v the period is from %v to %v", c.Name, now, start, end)
			}
		}
	}
}

func TestPeriodsFollowEachOtherWithoutAGap(t *testing.T) {
	zones := []string{"UTC", "Europe/Berlin", "America/Santiago", "Australia/Lord_Howe", "Asia/Kathmandu", "Pacific/Apia"}
	units := []store.Period{store.Second, store.Minute, store.Hour, store.Day, store.Week, store.Month, store.Year}
	seeded.Check(t, func(t *rapid.T) {
		zone, err := time.LoadLocation(rapid.SampledFrom(zones).Draw(t, "zone"))
		if err != nil {
			t.Fatal(err)
		}
		w := store.Window{
			Period: rapid.SampledFrom(units).Draw(t, "unit"), Count: rapid.Int32Range(1, 9).Draw(t, "count"), Zone: zone,
			Anchor: rapid.Int64Range(-62_000_000_000, 253_000_000_000).Draw(t, "anchor"),
		}
		// The walk begins shortly before a change of the clocks, if the zone has one.
		now := time.Unix(rapid.Int64Range(1_300_000_000, 2_000_000_000).Draw(t, "now"), 0).In(zone)
		if _, change := now.ZoneBounds(); !change.IsZero() {
			now = change.Add(-3 * time.Hour)
		}
		for range 10 {
			start, end := w.Bounds(now)
			again, _ := w.Bounds(end.Add(-time.Second))
			next, _ := w.Bounds(end)
			if start.After(now) || !end.After(now) || !again.Equal(start) || !next.Equal(end) {
				t.Fatalf("%v is in the period from %v to %v, which is also from %v; the next is from %v", now, start, end, again, next)
			}
			now = end
		}
	})
}

func TestPeriodOf(t *testing.T) {
	const day = 24 * time.Hour
	for length, want := range map[time.Duration]string{
		day: "day", 7 * day: "week", 30 * day: "30days", 6 * time.Hour: "6hours", 90 * time.Minute: "90minutes",
		1500 * time.Millisecond: "", 0: "", 4000 * day: "",
	} {
		w, err := store.PeriodOf(length)
		if (err != nil) != (want == "") || err == nil && w.String() != want {
			t.Errorf("%v is %v, %v", length, w, err)
		}
	}
}
