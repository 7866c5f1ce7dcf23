package conf

import (
	"fmt"
	"strings"
	"testing"
)

// check wants each text to give a value or, after "!", an error with these words.
func check[T any](t *testing.T, parse func(string) (T, error), cases map[string]string) {
	t.Helper()
	for text, want := range cases {
		value, err := parse(text)
		words, fails := strings.CutPrefix(want, "!")
		if fails != (err != nil) || fails && !strings.Contains(err.Error(), words) || !fails && fmt.Sprint(value) != want {
			t.Errorf("%q gives %v, %v; want %s", text, value, err, want)
		}
	}
}

func TestSizes(t *testing.T) {
	check(t, ParseSize, map[string]string{
		"512": "512", "64KB": "64000", "64 kib": "65536", "1.5MB": "1500000", "2 Megabytes": "2000000", "2\u00a0MiB": "2097152", "1e+06": "1000000", "1_000 bytes": "1000", "0": "0",
		"1,5MB": "!comma", "1.500MB": "!dot", "64K": "!KB or KiB", "-1": "!negative", "1.5": "!such as", "MB": "!such as", "5 miles": "!such as", "1e30": "!such as",
	})
}

func TestDurations(t *testing.T) {
	check(t, ParseDuration, map[string]string{
		"500ms": "500ms", "500 MS": "500ms", "30S": "30s", "2 minutes": "2m0s", "2 Mins": "2m0s", "1m30s": "1m30s", "1.5h": "1h30m0s", "30d": "720h0m0s", "1 week": "168h0m0s", "0": "0s",
		"2M": "!minutes or months", "30": "!30s for seconds", "1 month": "!30d", "s": "!such as", "1m!": "!such as", "99999d": "!ten years",
	})
	check(t, ParseSpan, map[string]string{"Min": "1m0s", "3m": "3m0s", "24h": "24h0m0s", "M": "!minutes or months", "0s": "!1ms or longer"})
}

func TestCounts(t *testing.T) {
	check(t, ParseCount, map[string]string{"010": "10", "\t30": "30", "1e+06": "1000000", "1.5": "!whole number", "1,000": "!comma", "1.000": "!dot", "ten": "!whole number"})
}
