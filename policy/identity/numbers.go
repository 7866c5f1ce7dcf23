package identity

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// Envoy keeps the numbers of claims and metadata as 64-bit floats. Two long ids
// can round to the same float, and their callers would then share counters and
// stored answers. So a value that may have been rounded is a fault of the request.

// roundedMark begins the text of a number that may have been rounded.
// No string from the proxy can begin so, because it is not UTF-8.
const roundedMark = "\xff"

// FormatNumber returns the text that a Proxy gives for a number.
func FormatNumber(n float64) string {
	const exactDigits = 15 // that every float64 holds
	text := strconv.FormatFloat(n, 'f', -1, 64)
	exact := math.Abs(n) < 1<<53
	if n != math.Trunc(n) {
		digits := strings.TrimLeft(strings.Replace(text, ".", "", 1), "-0")
		exact = len(digits) <= exactDigits
	}
	if !exact {
		return roundedMark + text
	}
	return text
}

// roundedAttribute matches a number that Envoy has printed with six digits, as it does in an attribute.
var roundedAttribute = regexp.MustCompile(`^-?\d(\.\d{1,5})?e\+\d\d+$`)

// roundedError is the fault of an identity whose number may have been rounded.
type roundedError struct{ kind, name string }

func (e roundedError) Error() string {
	return fmt.Sprintf("the %s %q is a number that Envoy cannot carry exactly, so it could be another caller's; "+
		"it must be issued as a string", e.kind, e.name)
}

// checkNumbers takes the marks off the values that a source got from the proxy. It fails if any was rounded.
func (s *source) checkNumbers(values []string) (_ []string, err error) {
	for i, value := range values {
		text, rounded := strings.CutPrefix(value, roundedMark)
		values[i] = text
		if rounded || s.kind == "attribute" && roundedAttribute.MatchString(text) {
			err = roundedError{s.kind, s.label()}
		}
	}
	return values, err
}

// label names what a source reads, for a message.
func (s *source) label() string {
	if s.kind == "metadata" {
		return s.path.String()
	}
	return s.name
}

// Amount returns an identity's first value, for use as a limit's number, or "".
// Unlike Values it accepts a rounded number, which tells no callers apart here.
func (c *Caller) Amount(ref Ref) string {
	k := c.resolve(ref)
	if _, rounded := errors.AsType[roundedError](k.err); !rounded {
		c.Fail(k.err)
	}
	if len(k.values) == 0 {
		return ""
	}
	return k.values[0]
}
