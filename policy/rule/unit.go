package rule

import (
	"regexp"
	"strings"
	"time"

	"mcplimit/policy/conf"
	"mcplimit/policy/schema"
)

// unit is what a limit's number counts.
type unit struct {
	parse func(string) (int64, error)
	scale float64 // from the number that a caller brings or is shown, to ours
	value schema.Value
	words func(int64) string // for the public page
	noun  string
	// isWritten tells the unit from a kind's usual one. Only those in a Kind's otherUnits need it.
	isWritten func(text string) bool
}

var (
	calls  = &unit{parse: conf.ParseCount, scale: 1, value: schema.Count, words: Grouped, noun: "call"}
	octets = &unit{
		parse: conf.ParseSize, scale: 1, value: schema.Size, words: SizeWords, noun: "byte",
		isWritten: regexp.MustCompile(`(?i)(b|bytes?|[kmg]i)[\s\x{00A0}]*$`).MatchString,
	}
	inTokens = &unit{
		parse: conf.ParseTokens, scale: 1, value: schema.Rate, noun: "token", isWritten: conf.IsTokens,
		words: func(n int64) string { return many(n, "token") },
	}
	seconds = &unit{
		parse: parseNanoseconds, scale: float64(time.Second), value: schema.Duration,
		words: func(n int64) string { return DurationWords(time.Duration(n)) },
	}
)

func parseNanoseconds(text string) (int64, error) {
	d, err := conf.ParseDuration(text)
	return int64(d), err
}

// unit returns what the limit's number counts, or nil if it has none.
func (l *Limit) unit() *unit { return l.amount.unit }

// unitOf returns the unit that a value is written in, or nil if it could be in any, as 0 and unlimited can.
func (k *Kind) unitOf(value conf.Node) *unit {
	text, _ := cutRate(value.Scalar())
	for _, other := range k.otherUnits {
		if other.isWritten(text) {
			return other
		}
	}
	if text = strings.TrimSpace(text); text == "" || text == "0" || strings.EqualFold(text, "unlimited") {
		return nil
	}
	return k.unit
}

// readUnit returns the unit of a rule: the first that it or an override is written in.
// An override may have another, unless the rule has a counter for all of them.
func (k *Kind) readUnit(layers []conf.Fields) *unit {
	var first *unit
	for _, f := range layers {
		value := f.Get(k.Name)
		switch u := k.unitOf(value); {
		case first == nil:
			first = u
		case u != nil && u != first && k.Has(Counts):
			const format = "an override cannot change the unit, because the counter stays the rule's; " +
				"write it in %ss, or add another rule"
			value.Errorf(format, first.noun)
		}
	}
	if first == nil {
		return k.unit
	}
	return first
}
