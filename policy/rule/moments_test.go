package rule

import (
	"testing"
	"time"

	"mcplimit/policy/conf"
)

func TestWaitsAreSpeltForAReaderAndNeverTooShort(t *testing.T) {
	now := time.Date(2027, time.December, 30, 17, 34, 16, 0, time.UTC)
	for wait, want := range map[time.Duration]string{
		time.Millisecond:                "in 1 second",
		2 * time.Minute:                 "in 120 seconds",
		2*time.Minute + time.Nanosecond: "in 3 minutes",
		5 * time.Hour:                   "on 30 December at 22:35 UTC, in 5 hours",
		29 * conf.Day:                   "on 28 January 2028 at 17:35 UTC, in 29 days",
	} {
		if got := RetryWords(now, wait); got != want {
			t.Errorf("%v: got %q", wait, got)
		}
	}
}

func TestAStartIsReadInEachOfItsForms(t *testing.T) {
	dubai, err := parseZone("Asia/Dubai")
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{
		"2027-01-31", "2027-01-30T20:00:00Z", "2027-01-30t20:00:00.9z", "2027-01-30T21:00:00+01:00", "2027-01-30 20:00:00+00",
		"2027-01-31T00:00:00", "1801339200", "1801339200.5",
	} {
		start, err := parseStart(text, dubai)
		if got := dateWords(time.Unix(start, 0), dubai, true); got != "31 January 2027 at 00:00 UTC+04:00" {
			t.Errorf("%s: got %s, %v", text, got, err)
		}
	}
	for _, text := range []string{"31.01.2027", "2027-02-30", "-1", "1801339200000", "NaN", "0001-01-01"} {
		if _, err := parseStart(text, nil); err == nil {
			t.Errorf("%s passes", text)
		}
	}
}
