package store

import (
	"cmp"
	"fmt"
	"time"
)

// Period is a unit of the calendar.
type Period string

// The periods. A week starts on Monday.
const (
	Second Period = "second"
	Minute Period = "minute"
	Hour   Period = "hour"
	Day    Period = "day"
	Week   Period = "week"
	Month  Period = "month"
	Year   Period = "year"
	// Lifetime is the period of a balance, which never ends.
	Lifetime Period = "lifetime"
)

const (
	day  = 24 * time.Hour
	week = 7 * day
	// MaxPeriod is the longest period that a quota may have.
	MaxPeriod = 10 * 366 * day
)

// Never is when a Lifetime ends. It is in the year 2223, and a double holds its Unix microseconds exactly.
func Never() time.Time { return time.Unix(8_000_000_000, 0) }

// Window says when what is spent comes back: after Span, or when Period ends.
type Window struct {
	Span   time.Duration
	Period Period
	// Count, if it is above 1, makes each period that many units long.
	Count int32
	// Movable says that Anchor may differ from one call to the next, or be missing. A period in which something
	// was spent then runs to its end. If the next one began before that end, it starts with the share of
	// what was spent that falls to the overlap. So no change gives a fresh allowance early.
	Movable bool
	// Tentative, beside Movable, says that the caller's own Anchor is not known, as to an operator who names only the
	// caller. That is no move of the anchor. A period that begins so takes the end of the first other window to read it.
	Tentative bool
	// Anchor is the Unix second at which one of the periods starts. With 0 they follow the calendar.
	Anchor int64
	// Zone is the calendar's time zone. Nil is UTC.
	Zone *time.Location
}

// PeriodOf returns the window of a quota whose periods have this length, in the largest unit that divides it.
func PeriodOf(length time.Duration) (Window, error) {
	if length > 0 && length <= MaxPeriod {
		for _, unit := range []Period{Week, Day, Hour, Minute, Second} {
			if length == unit.length() {
				return Window{Period: unit}, nil
			}
			if length%unit.length() == 0 {
				count := int32(length / unit.length()) //nolint:gosec // within MaxPeriod
				return Window{Period: unit, Count: count}, nil
			}
		}
	}
	return Window{}, fmt.Errorf("a quota's period is a whole number of seconds, up to ten years, and %v is not", length)
}

// length returns how long the unit usually is.
func (p Period) length() time.Duration {
	switch p {
	case Minute:
		return time.Minute
	case Hour:
		return time.Hour
	case Day:
		return day
	case Week:
		return week
	case Month:
		return Year.length() / 12
	case Year:
		return 365*day + day/4
	case Second, Lifetime:
	}
	return time.Second
}

// Grain is how late a Span may give back what was spent. It bounds a counter
// to about a hundred entries, however many calls it holds.
func (w Window) Grain() time.Duration { return max(w.Span/100, 1) }

// Bounds returns the window that a call made at now is counted in.
func (w Window) Bounds(now time.Time) (start, end time.Time) {
	switch w.Period { //nolint:exhaustive // the others are the calendar's
	case "":
		return now, now.Add(w.Span)
	case Lifetime:
		return time.Unix(0, 0), Never()
	}
	c := w.calendar()
	// The guess is off by a period or so where their lengths differ.
	n := (now.Unix() - c.origin.Unix()) / c.seconds
	for start = c.start(n); start.After(now); start = c.start(n) {
		n--
	}
	for end = c.start(n + 1); !end.After(now); end = c.start(n + 1) {
		start = end
		n++
	}
	return start, end
}

// LatestEnd returns the latest end that a quota's running period can have at now, if the clock may have
// gone back by slack. A later one was set by a clock that was far ahead, and a store brings it forward.
func (w Window) LatestEnd(now time.Time, slack time.Duration) time.Time {
	if w.Movable {
		return now.Add(slack + 2*w.Length(now))
	}
	_, end := w.Bounds(now.Add(slack))
	return end
}

// Length returns the length of the window that holds now. It is 0 for a Lifetime.
func (w Window) Length(now time.Time) time.Duration {
	if w.Period == Lifetime {
		return 0
	}
	start, end := w.Bounds(now)
	return end.Sub(start)
}

// String names the window in a counter's scope. It leaves out the anchor and the zone, which can change.
func (w Window) String() string {
	switch {
	case w.Period == "":
		return w.Span.String()
	case w.Count > 1:
		return fmt.Sprint(w.Count, w.Period, "s")
	}
	return string(w.Period)
}

// calendar numbers the periods of a window.
type calendar struct {
	// origin is the start of period 0, in the window's zone.
	origin time.Time
	// seconds is the usual length of a period. months is its length if it is counted in months or years.
	seconds, months int64
	// byClock is set if periods start at the same time of day also when summer time begins or ends.
	byClock bool
}

func (w Window) calendar() calendar {
	count := int64(max(w.Count, 1))
	length := w.Period.length() * time.Duration(count)
	zone := cmp.Or(w.Zone, time.UTC)
	c := calendar{seconds: int64(length / time.Second)}
	c.byClock = zone != time.UTC && (length%day == 0 || length > time.Hour && day%length == 0)
	if w.Period == Month || w.Period == Year {
		c.months = int64(length / Month.length())
	}
	if w.Anchor != 0 {
		c.origin = time.Unix(w.Anchor, 0).In(zone)
	} else {
		c.origin = time.Date(2024, time.January, 1, 0, 0, 0, 0, zone) // a Monday
	}
	return c
}

// start returns when period n starts.
func (c *calendar) start(n int64) time.Time {
	if n == 0 || c.months == 0 && !c.byClock {
		return time.Unix(c.origin.Unix()+n*c.seconds, 0).In(c.origin.Location())
	}
	// clock is what a clock on the wall is to show, written as a time in UTC.
	_, offset := c.origin.Zone()
	clock := time.Unix(c.origin.Unix()+int64(offset), 0).UTC()
	if c.months > 0 {
		clock = addMonths(clock, int(n*c.months))
	} else {
		clock = time.Unix(clock.Unix()+n*c.seconds, 0).UTC()
	}
	return whenClockShows(clock, c.origin.Location())
}

// addMonths keeps the day of the month, or takes the last day of a month that is too short.
func addMonths(t time.Time, months int) time.Time {
	later := t.AddDate(0, months, 0)
	if later.Day() != t.Day() {
		return later.AddDate(0, 0, -later.Day())
	}
	return later
}

// whenClockShows returns the instant at which a zone's clocks show a time. For a time that
// they skip when summer time begins, it is the instant of the change.
func whenClockShows(clock time.Time, zone *time.Location) time.Time {
	if zone == time.UTC {
		return clock
	}
	year, month, date := clock.Date()
	hour, minute, second := clock.Clock()
	t := time.Date(year, month, date, hour, minute, second, 0, zone)
	_, offset := t.Zone()
	shown := t.Unix() + int64(offset)
	if shown == clock.Unix() {
		return t
	}
	began, ends := t.ZoneBounds()
	if shown < clock.Unix() {
		return ends
	}
	return began
}
