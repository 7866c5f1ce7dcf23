package store

import "time"

// Period is a unit of the UTC calendar.
type Period string

// The periods. A week starts on Monday.
const (
	Minute Period = "minute"
	Hour   Period = "hour"
	Day    Period = "day"
	Week   Period = "week"
	Month  Period = "month"
)

// Window says when what is spent comes back: after Span, or when Period ends.
type Window struct {
	Span   time.Duration
	Period Period
}

// Grain is how late a Span may give back what was spent. It bounds a counter
// to about a hundred entries, however many calls it holds.
func (w Window) Grain() time.Duration { return max(w.Span/100, 1) }

// Bounds returns the window that a call made at now is counted in.
func (w Window) Bounds(now time.Time) (start, end time.Time) {
	length := time.Minute
	switch w.Period {
	case Minute:
	case Hour:
		length = time.Hour
	case Day:
		length = 24 * time.Hour
	case Week:
		length = 7 * 24 * time.Hour // Truncate counts from year 1, which began on a Monday
	case Month:
		year, month, _ := now.UTC().Date()
		start = time.Date(year, month, 1, 0, 0, 0, 0, time.UTC)
		return start, start.AddDate(0, 1, 0)
	default:
		return now, now.Add(w.Span)
	}
	start = now.Truncate(length)
	return start, start.Add(length)
}

// Length returns the length of the window that holds now.
func (w Window) Length(now time.Time) time.Duration {
	start, end := w.Bounds(now)
	return end.Sub(start)
}

func (w Window) String() string {
	if w.Period != "" {
		return string(w.Period)
	}
	return w.Span.String()
}
