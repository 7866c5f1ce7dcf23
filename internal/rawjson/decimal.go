package rawjson

import (
	"strconv"
	"strings"
)

// Decimal returns a spelling of a JSON number that all equal numbers share, such
// as 10 for 1e1 and 10.0. It is exact, however many digits the number has.
func Decimal(number string) string {
	if number != "-0" && !strings.ContainsAny(number, ".eE") {
		return number
	}
	canonical := string(appendLiteral(nil, number))
	unsigned, negative := strings.CutPrefix(canonical, "-")
	digits, exponentText, _ := strings.Cut(unsigned, "e")
	exponent, err := strconv.Atoi(exponentText)
	const mostZeros = 64
	if err != nil || exponent > mostZeros || exponent < -len(digits)-mostZeros {
		return canonical
	}
	switch whole := len(digits) + exponent; {
	case exponent >= 0:
		digits += strings.Repeat("0", exponent)
	case whole > 0:
		digits = digits[:whole] + "." + digits[whole:]
	default:
		digits = "0." + strings.Repeat("0", -whole) + digits
	}
	if negative {
		return "-" + digits
	}
	return digits
}
