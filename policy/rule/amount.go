package rule

import (
	"cmp"
	"errors"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"mcplimit/policy/conf"
	"mcplimit/policy/identity"
)

// Unlimited is the number of a limit that is lifted.
const Unlimited = math.MaxInt64

// amount is a limit's number, and how a caller may bring their own.
type amount struct {
	unit        *unit // nil if the limit has no number
	value       int64
	from        identity.Ref
	least, most int64
	tiers       []int64 // ascending
	// text is the value as the policy writes it, or "" if tiers have changed it.
	text string
	// prompts is set if prompts are counted in place of calls.
	prompts bool
}

var rateSeparator = regexp.MustCompile(`(?i)/|\sper\s`)

// cutRate splits 30/minute, or 30 per minute.
func cutRate(text string) (count, span string) {
	parts := append(rateSeparator.Split(text, 2), "")
	return parts[0], strings.TrimSpace(parts[1])
}

var shortRate = regexp.MustCompile(`(?i)[rq]p[smhd]\s*$`)

func (s *settings) readAmount(override conf.Fields, ofRule *unit) amount {
	kind := s.limit.Kind
	a := amount{unit: cmp.Or(kind.unitOf(s.value), ofRule), from: identity.None, most: Unlimited}
	if kind.unit == nil {
		a.value = 1
		if s.value.Is("unlimited") {
			a.value = Unlimited
		}
		return a
	}
	parse := func(text string) (int64, error) {
		if kind.window != nil {
			if shortRate.MatchString(text) {
				return 0, errors.New("write the span after a slash, as in 5/second or 30/minute")
			}
			text, _ = cutRate(text)
		}
		if strings.EqualFold(strings.TrimSpace(text), "unlimited") {
			return Unlimited, nil
		}
		return a.unit.parse(text)
	}
	a.readScale(s.fields, func(text string) (int64, error) {
		if _, span := cutRate(text); span != "" && kind.window != nil {
			if w, err := kind.window(span); err != nil || w != s.limit.Window {
				return 0, errors.New("its span is not the rule's; write the number alone")
			}
		}
		return parse(text)
	})
	value, ok := conf.Parse(s.value, parse)
	a.value = a.round(value)
	a.prompts = s.fields.Get("count").Is("prompts")
	if a.value == value {
		a.text = s.value.Scalar()
	}
	if ok && (value < a.least || value > a.most) {
		s.value.Errorf("%s is beyond the ends of the rule's range or tiers; choose a value within them, or widen them", s.value.Text())
	}
	// An override that lifts a limit or allows nothing means it, whatever the caller brings.
	absolute := override.Has(kind.Name) && (value == 0 || value == Unlimited)
	if !absolute || override.Has("from") {
		a.from = s.Identities.Lookup(s.fields.Get("from"))
	}
	return a
}

func (a *amount) readScale(f conf.Fields, parse func(string) (int64, error)) {
	if ends := f.Get("range").List(); len(ends) == 2 {
		least, ok1 := conf.Parse(ends[0], parse)
		most, ok2 := conf.Parse(ends[1], parse)
		if ok1 && ok2 && least > most {
			ends[0].Errorf("the range is backwards; put the lower end first")
		} else if ok1 && ok2 {
			a.least, a.most = least, most
		}
	} else if len(ends) > 0 {
		f.Get("range").Errorf("a range has two ends; write it as [lowest, highest]")
	}
	for _, n := range f.Get("tiers").List() {
		if tier, ok := conf.Parse(n, parse); ok && tier >= a.least && tier <= a.most {
			a.tiers = append(a.tiers, tier)
		} else if ok {
			n.Errorf("this tier is outside the rule's range; remove it or widen the range")
		}
	}
	slices.Sort(a.tiers)
	if len(a.tiers) > 0 {
		a.least, a.most = a.tiers[0], a.tiers[len(a.tiers)-1]
	}
}

// round brings a value within the range, and down to a tier.
func (a *amount) round(value int64) int64 {
	value = min(max(value, a.least), a.most)
	if i, exact := slices.BinarySearch(a.tiers, value); !exact && i > 0 {
		return a.tiers[i-1]
	}
	return value
}

// Number returns the limit for a caller, in calls, bytes or nanoseconds.
func (l *Limit) Number(c *identity.Caller) int64 {
	if l.amount.from == identity.None {
		return l.amount.value
	}
	n, ok := number(c.Amount(l.amount.from))
	n *= l.unit().scale
	// A count of 0 means that the caller has none. A size or a time of 0 usually means that none is set.
	least := 1.0
	if l.Has(Counts) {
		least = 0
	}
	if !ok || n < least {
		return l.amount.value
	}
	const most = 1 << 60
	return l.amount.round(int64(min(n, most)))
}

// Written returns the number that applies to a caller who brings none.
func (l *Limit) Written() int64 { return l.amount.value }

// Most returns the largest number that any caller can have.
func (l *Limit) Most() int64 {
	if l.amount.from != identity.None {
		return l.amount.most
	}
	return l.amount.value
}

// Largest returns the largest number that the policy states: Most, unless only
// a caller's own value could reach that.
func (l *Limit) Largest() int64 {
	if most := l.Most(); most != Unlimited {
		return most
	}
	return l.Written()
}

// From returns the identity that the number may come from, or identity.None.
func (l *Limit) From() identity.Ref { return l.amount.from }

// number reads a finite decimal number from text that a caller sent.
func number(text string) (float64, bool) {
	n, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	return n, err == nil && !math.IsNaN(n) && !math.IsInf(n, 0)
}
