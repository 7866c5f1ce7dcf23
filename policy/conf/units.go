package conf

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Day is the longest unit with a fixed length.
const Day = 24 * time.Hour

const (
	maxCount    = 1 << 53 // exact in JSON, and far from overflow when summed
	maxDuration = 10 * 366 * Day
)

// quantity matches a number, either of which may be missing, and its unit.
var quantity = regexp.MustCompile(`^[\s\x{00A0}]*(\d[\d_]*(?:\.\d+)?(?:[eE]\+?\d+)?|\.\d+)?[\s\x{00A0}]*([A-Za-z]*)[\s\x{00A0}]*`)

// thousands matches a dot that groups digits in some countries.
var thousands = regexp.MustCompile(`^[1-9]\d{0,2}\.\d{3}$`)

// cutQuantity splits off a leading number, which is NaN if absent, and its unit.
func cutQuantity(text string) (number float64, unit, rest string, err error) {
	m := quantity.FindStringSubmatch(text)
	switch {
	case strings.Contains(text, ","):
		return 0, "", "", errors.New("a comma could mark decimals or thousands; write 1.5 or 1500")
	case thousands.MatchString(m[1]):
		return 0, "", "", errors.New("the dot could mark decimals or thousands; write it without one, or with fewer decimals")
	case strings.HasPrefix(strings.TrimSpace(text), "-"):
		return 0, "", "", errors.New("it cannot be negative; in a policy, write unlimited to lift a limit")
	case m[1] == "":
		return math.NaN(), m[2], text[len(m[0]):], nil
	}
	number, err = strconv.ParseFloat(strings.ReplaceAll(m[1], "_", ""), 64)
	return number, m[2], text[len(m[0]):], err
}

// ParseCount reads a whole number that is not negative.
func ParseCount(text string) (int64, error) {
	number, unit, rest, err := cutQuantity(text)
	if err == nil && (unit != "" || rest != "" || number != math.Trunc(number) || number > maxCount) {
		err = errors.New("write a whole number, such as 30")
	}
	return int64(number), err
}

var sizeUnits = map[string]float64{
	"": 1, "b": 1, "byte": 1,
	"kb": 1e3, "kilobyte": 1e3, "mb": 1e6, "megabyte": 1e6, "gb": 1e9, "gigabyte": 1e9,
	"kib": 1 << 10, "ki": 1 << 10, "kibibyte": 1 << 10, "mib": 1 << 20, "mi": 1 << 20, "mebibyte": 1 << 20,
	"tb": 1e12, "terabyte": 1e12, "tib": 1 << 40, "tebibyte": 1 << 40,
	"gib": 1 << 30, "gi": 1 << 30, "gibibyte": 1 << 30,
}

// ParseSize reads a number of bytes: 512, 64KB, 64 KiB, 1.5 megabytes.
func ParseSize(text string) (int64, error) {
	number, unit, rest, err := cutQuantity(text)
	if err != nil {
		return 0, err
	}
	if u := strings.ToUpper(unit); u == "K" || u == "M" || u == "G" {
		return 0, fmt.Errorf("%s could count in 1,000s or in 1,024s; write %sB or %siB", unit, u, u)
	}
	scale, known := sizeUnits[singular(unit)]
	if size := number * scale; known && rest == "" && size <= maxCount && (scale > 1 || size == math.Trunc(size)) {
		return int64(math.Round(size)), nil
	}
	return 0, errors.New("write a size, such as 512, 64KB, 64KiB, 1MB or 2MiB")
}

var inTokens = regexp.MustCompile(`(?i)[\s\x{00A0}]*tokens?[\s\x{00A0}]*$`)

// IsTokens reports whether an amount is written in tokens.
func IsTokens(text string) bool { return inTokens.MatchString(text) }

// ParseTokens reads a number of tokens: 20000 tokens, 20k tokens, or the number alone.
func ParseTokens(text string) (int64, error) {
	number, unit, rest, err := cutQuantity(inTokens.ReplaceAllString(text, ""))
	if err != nil {
		return 0, err
	}
	scale, known := map[string]float64{"": 1, "k": 1e3, "K": 1e3, "M": 1e6}[unit]
	count := number * scale
	if !known || rest != "" || count != math.Trunc(count) || count > maxCount {
		return 0, errors.New("write a whole number of tokens, such as 20000 tokens")
	}
	return int64(count), nil
}

// timeUnits maps every spelling to the unit's name.
var timeUnits = map[string]string{
	"ms": "millisecond", "msec": "millisecond", "millisecond": "millisecond",
	"s": "second", "sec": "second", "second": "second",
	"m": "minute", "min": "minute", "minute": "minute",
	"h": "hour", "hr": "hour", "hour": "hour",
	"d": "day", "day": "day", "w": "week", "wk": "week", "week": "week",
	"mo": "month", "month": "month", "y": "year", "yr": "year", "year": "year",
}

var timeLengths = map[string]time.Duration{
	"millisecond": time.Millisecond, "second": time.Second, "minute": time.Minute,
	"hour": time.Hour, "day": Day, "week": 7 * Day,
}

// singular lowers a unit and removes its plural s; ms and s are no plurals.
func singular(unit string) string {
	if unit = strings.ToLower(unit); len(unit) > 2 {
		return strings.TrimSuffix(unit, "s")
	}
	return unit
}

func timeUnit(unit string) (string, error) {
	if unit == "M" {
		return "", errors.New("a capital M could be minutes or months; write minute or month")
	}
	return timeUnits[singular(unit)], nil
}

// ParseDuration reads 500ms, 30s, 2 minutes, 1m30s or 30d.
func ParseDuration(text string) (time.Duration, error) {
	var total float64
	for first := true; first || text != ""; first = false {
		number, unit, rest, err := cutQuantity(text)
		if err != nil {
			return 0, err
		}
		name, err := timeUnit(unit)
		switch {
		case err != nil:
			return 0, err
		case number == 0 && unit == "" && rest == "":
		case unit == "" && rest == "" && number > 0:
			return 0, fmt.Errorf("the unit is missing; write %[1]vs for seconds or %[1]vms for milliseconds", number)
		case name == "month":
			return 0, errors.New("months differ in length; write 30d, or use a quota for calendar months")
		case name == "year":
			return 0, errors.New("years differ in length; write 365d, or use a quota for calendar years")
		case name == "" || math.IsNaN(number):
			return 0, errors.New("write a duration, such as 500ms, 30s, 2m, 24h or 30d")
		}
		total, text = total+number*float64(timeLengths[name]), rest
	}
	if total > float64(maxDuration) {
		return 0, errors.New("it is longer than ten years; write a shorter one")
	}
	return time.Duration(math.Round(total)), nil
}

// ParseSpan reads a duration whose number may be left out, as in 30/minute.
func ParseSpan(text string) (time.Duration, error) {
	if number, _, _, err := cutQuantity(text); err == nil && math.IsNaN(number) && strings.TrimSpace(text) != "" {
		text = "1" + text
	}
	span, err := ParseDuration(text)
	if err == nil && span < time.Millisecond {
		err = errors.New("the span must be 1ms or longer")
	}
	return span, err
}

// ParseMonths reads a span such as month, 3 months or year, and returns its months. It returns 0 for any other unit.
func ParseMonths(text string) (int32, error) {
	number, unit, rest, err := cutQuantity(text)
	if err != nil {
		return 0, err
	}
	name, err := timeUnit(unit)
	scale := map[string]float64{"month": 1, "year": 12}[name]
	if scale == 0 {
		return 0, err
	}
	if math.IsNaN(number) {
		number = 1
	}
	const tenYears = 120
	months := number * scale
	if rest != "" || months != math.Trunc(months) || months < 1 || months > tenYears {
		return 0, errors.New("write a whole number of months, up to ten years, such as month, 3 months or year")
	}
	return int32(months), nil
}

// Parse reads a single value with parse, whose error should end with the fix.
// ok is false if the value is absent or wrong.
func Parse[T any](n Node, parse func(string) (T, error)) (value T, ok bool) {
	text := n.Text()
	if text == "" {
		return value, false
	}
	parsed, err := parse(text)
	if err != nil {
		n.Errorf("%q cannot be read: %v", text, err)
		return value, false
	}
	return parsed, true
}

// Positive reads a value with parse, and complains if it is zero.
func Positive[T ~int64](n Node, parse func(string) (T, error)) T {
	value, ok := Parse(n, parse)
	if ok && value == 0 {
		n.Errorf("this cannot be 0; give a larger value or remove the field")
	}
	return value
}

// Duration reads a duration, or returns 0.
func (n Node) Duration() time.Duration {
	d, _ := Parse(n, ParseDuration)
	return d
}
