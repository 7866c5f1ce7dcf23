package status

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"mcplimit/policy/identity"
	"mcplimit/policy/rule"
)

// describe sums up a rule, given its own limit and those of its overrides.
func describe(limits []*rule.Limit, identities *identity.Table) string {
	l := limits[0]
	words := l.Kind.Name
	if l.Kind.Numeric() {
		words += " " + amount(l)
	}
	if len(l.Per) > 0 {
		names := make([]string, len(l.Per))
		for i, ref := range l.Per {
			names[i] = identities.Name(ref)
		}
		words += " per " + strings.Join(names, ", ")
	}
	if l.From() != identity.None {
		words += " · from " + identities.Name(l.From())
	}
	if n := len(limits) - 1; n == 1 {
		words += " · 1 override"
	} else if n > 1 {
		words += fmt.Sprintf(" · %d overrides", n)
	}
	return words
}

func amount(l *rule.Limit) string {
	n := l.Written()
	switch {
	case n == rule.Unlimited:
		return "unlimited"
	case l.Has(rule.LimitsTime):
		return span(time.Duration(n))
	case l.Kind.InBytes():
		return size(n)
	case l.Window.Period != "":
		return fmt.Sprint(n, "/", l.Window.Period)
	case l.Window.Span > 0:
		units := map[time.Duration]string{time.Second: "second", time.Minute: "minute", time.Hour: "hour"}
		return fmt.Sprint(n, "/", cmp.Or(units[l.Window.Span], span(l.Window.Span)))
	}
	return strconv.FormatInt(n, 10)
}

// span spells a duration exactly, without units that are zero at its end.
func span(d time.Duration) string {
	text := d.String()
	if d%time.Minute == 0 && d > 0 {
		text = strings.TrimSuffix(text, "0s")
	}
	if d%time.Hour == 0 && d > 0 {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}

// duration rounds a measured time for reading.
func duration(d time.Duration) string {
	for _, unit := range []time.Duration{time.Minute, time.Second, 100 * time.Microsecond} {
		if d >= 10*unit || d >= unit && unit >= time.Second {
			return span(d.Round(unit))
		}
	}
	return d.Round(time.Microsecond).String()
}

// size spells bytes in a unit that they are a whole number of, or else rounds them.
func size(bytes int64) string {
	units := []struct {
		name   string
		length int64
	}{{"GB", 1e9}, {"MB", 1e6}, {"KB", 1e3}, {"GiB", 1 << 30}, {"MiB", 1 << 20}, {"KiB", 1 << 10}}
	for _, u := range units {
		if n := bytes / u.length; bytes%u.length == 0 && n > 0 && n < 1000 {
			return fmt.Sprint(n, " ", u.name)
		}
	}
	for _, u := range units[3:] {
		if bytes >= u.length {
			return fmt.Sprintf("%.1f %s", float64(bytes)/float64(u.length), u.name)
		}
	}
	return fmt.Sprint(bytes, " B")
}

func number(n uint64) string { return rule.Grouped(int64(min(n, math.MaxInt64))) }

func clock(t time.Time) string { return t.UTC().Format(time.DateTime) }
