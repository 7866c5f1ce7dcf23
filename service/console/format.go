package console

import (
	"encoding/hex"
	"fmt"
	"html/template"
	"math"
	"strconv"
	"strings"
	"time"

	"mcplimit/internal/printable"
	"mcplimit/policy/identity"
	"mcplimit/policy/rule"
)

// formats spell what was measured. What a policy says is spelt by package rule.
var formats = template.FuncMap{
	"visible": printable.Line,
	"count":   count[uint64],
	"number":  count[int],
	"amount":  amount,
	"size":    size[int],
	"size64":  size[int64],
	"about":   about,
	"clock":   func(t time.Time) string { return t.UTC().Format(time.DateTime) + " UTC" },
}

func count[N int | uint64](n N) string { return rule.Grouped(int64(min(uint64(n), math.MaxInt64))) }

func amount(n int64) string {
	if n < 0 {
		return "−" + rule.Grouped(-n)
	}
	return rule.Grouped(n)
}

// size spells bytes to three digits. It rounds down, so that "at least" stays true.
func size[N int | int64](bytes N) string {
	value, unit := float64(bytes), "bytes"
	for _, larger := range []string{"KB", "MB", "GB"} {
		if value >= 1000 {
			value, unit = value/1000, larger
		}
	}
	if value >= 100 {
		value = math.Floor(value)
	}
	return strconv.FormatFloat(math.Floor(value*10)/10, 'f', -1, 64) + " " + unit
}

// about spells a length of time roughly, as in "3 h 20 min".
func about(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d >= 2*day:
		return fmt.Sprintf("%d days", d.Round(day)/day)
	case d >= time.Hour-30*time.Second:
		d = d.Round(time.Minute)
		return strings.TrimSuffix(fmt.Sprintf("%d h %d min", d/time.Hour, d%time.Hour/time.Minute), " 0 min")
	case d >= 100*time.Second:
		return fmt.Sprintf("%d min", d.Round(time.Minute)/time.Minute)
	}
	return fmt.Sprintf("%d s", max(d, 0).Round(time.Second)/time.Second)
}

// elementID returns the id of a row. The script goes by it, to keep the focus on a row that has moved.
func elementID(parts ...string) string {
	digest := identity.Sum(parts...)
	return "e" + hex.EncodeToString(digest[:6])
}
