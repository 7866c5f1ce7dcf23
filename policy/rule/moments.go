package rule

import (
	"cmp"
	"strings"
	"time"

	"mcplimit/policy/conf"
	"mcplimit/policy/refusal"
)

// How waits and dates are spelt for a model or a person. The exact numbers are in a refusal's facts.

// RetryWords says when a wait is over, as in "in 40 seconds". It never names a time that is too early.
func RetryWords(now time.Time, wait time.Duration) string {
	switch {
	case wait <= 2*time.Minute:
		return "in " + plural(refusal.Seconds(wait), "second")
	case wait <= 2*time.Hour:
		return "in " + plural(int64((wait+time.Minute-1)/time.Minute), "minute")
	}
	end := now.Add(wait + time.Minute - 1).Truncate(time.Minute)
	return momentWords(now, end.Sub(now), nil)
}

// momentWords spells the end of a wait, as in "on 1 March at 00:00 UTC, in 29 days". zone may be nil for UTC.
func momentWords(now time.Time, wait time.Duration, zone *time.Location) string {
	// The wait may come from a store whose clock differs a little from ours.
	end := now.Add(wait).Round(time.Second)
	zone = cmp.Or(zone, time.UTC)
	otherYear := end.In(zone).Year() != now.In(zone).Year()
	return "on " + dateWords(end, zone, otherYear) + ", " + RoughWords(now, wait)
}

// RoughWords says about how long a wait is, as in "in 29 days". It is meant to stand beside the exact time.
func RoughWords(now time.Time, wait time.Duration) string {
	switch {
	case wait <= 2*time.Hour:
		return RetryWords(now, wait)
	case wait < 2*conf.Day:
		return "in " + plural(int64(wait.Round(time.Hour)/time.Hour), "hour")
	}
	return "in " + plural(int64(wait.Round(conf.Day)/conf.Day), "day")
}

// dateWords spells an instant, as in "1 March at 00:00 UTC". zone may be nil for UTC.
func dateWords(t time.Time, zone *time.Location, withYear bool) string {
	t = t.In(cmp.Or(zone, time.UTC))
	date, clock := "2 January", "15:04"
	if withYear {
		date += " 2006"
	}
	if t.Second() != 0 {
		clock += ":05"
	}
	name, _ := t.Zone()
	if strings.IndexAny(name, "+-") == 0 { // Many zones have no abbreviation.
		name = "UTC" + t.Format("-07:00")
	}
	return t.Format(date+" at "+clock) + " " + name
}
