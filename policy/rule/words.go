package rule

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"mcplimit/policy/conf"
	"mcplimit/policy/identity"
	"mcplimit/store"
)

// How numbers are spelt: exactly in a refusal, and for a reader on the public page.

// Spell writes a number of this limit with its unit, as in "30/minute". It is "" for a kind without one.
func (l *Limit) Spell(n int64) string {
	switch {
	case n == Unlimited:
		return "unlimited"
	case l.unit() == nil:
		return ""
	case l.unit() == seconds:
		return time.Duration(n).String()
	case l.Has(HoldsCredit):
		return plural(n, l.Noun())
	case l.Has(CountsDelivered):
		return plural(n, l.Noun()) + "/" + spanWords(l.Window)
	case l.unit() != calls:
		return plural(n, l.unit().noun)
	case l.amount.prompts:
		return plural(n, "prompt") + "/" + spanWords(l.Window)
	case l.Window != store.Window{}:
		return strconv.FormatInt(n, 10) + "/" + spanWords(l.Window)
	case l.Has(HoldsSlot):
		return strconv.FormatInt(n, 10) + " at once"
	}
	return strconv.FormatInt(n, 10)
}

// AsWritten is Spell, except that the limit's own number is spelt as the policy writes it, as in "1.5MB".
func (l *Limit) AsWritten(n int64) string {
	if n != l.Written() || l.amount.text == "" || l.amount.prompts {
		return l.Spell(n)
	}
	return l.amount.text
}

// Summary sums up the limit on one line, as in "rate 30/minute per user".
func (l *Limit) Summary(identities *identity.Table) string {
	words := l.Kind.Name
	if l.Kind.Numeric() {
		words += " " + l.AsWritten(l.Written())
	}
	var per []string
	for _, ref := range l.Per {
		per = append(per, identities.Name(ref))
	}
	if per != nil {
		words += " per " + strings.Join(per, ", ")
	}
	if l.From() != identity.None {
		words += " · from " + identities.Name(l.From())
	}
	return words
}

func plural(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.FormatInt(n, 10) + " " + noun
}

// many is plural for a reader, not for a refusal.
func many(n int64, noun string) string {
	if n == 1 {
		return plural(n, noun)
	}
	return Grouped(n) + " " + noun + "s"
}

// Grouped spells a number with commas between its thousands.
func Grouped(n int64) string {
	if n < 1000 {
		return strconv.FormatInt(n, 10)
	}
	return fmt.Sprintf("%s,%03d", Grouped(n/1000), n%1000)
}

// SizeWords spells a number of bytes for a reader.
func SizeWords(n int64) string {
	for _, u := range []struct {
		size int64
		name string
	}{{1 << 20, "MiB"}, {1 << 10, "KiB"}} {
		if n >= u.size && n%u.size == 0 {
			return fmt.Sprintf("%s %s (%s)", Grouped(n/u.size), u.name, many(n, "byte"))
		}
	}
	return many(n, "byte")
}

// DurationWords spells a duration in its largest whole unit.
func DurationWords(d time.Duration) string {
	for _, u := range []struct {
		length time.Duration
		name   string
	}{{conf.Day, "day"}, {time.Hour, "hour"}, {time.Minute, "minute"}, {time.Second, "second"}} {
		if d >= u.length && d%u.length == 0 {
			return plural(int64(d/u.length), u.name)
		}
	}
	return d.String()
}

// spanWords spells a window so that it can follow "per".
func spanWords(w store.Window) string {
	if w.Count > 1 {
		return plural(int64(w.Count), string(w.Period))
	}
	if w.Period != "" {
		return string(w.Period)
	}
	words := DurationWords(w.Span)
	if words[:2] == "1 " {
		return words[2:]
	}
	return words
}
