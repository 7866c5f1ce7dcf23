package glob

import (
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"mcplimit/internal/seeded"
)

func TestAgreesWithRegularExpressions(t *testing.T) {
	pattern, text := rapid.StringMatching(`[ab/?*]{0,4}`), rapid.StringMatching(`[ab/?]{0,4}`)
	seeded.Check(t, func(t *rapid.T) {
		g, other := New(pattern.Draw(t, "g")), New(pattern.Draw(t, "other"))
		expression := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(g.text), `\*`, ".*") + "$")
		for _, s := range rapid.SliceOfN(text, 100, 100).Draw(t, "texts") {
			if g.Match(s) != expression.MatchString(s) || other.Match(s) && (g.Covers(other) && !g.Match(s) || g.Match(s) && !g.Overlaps(other)) {
				t.Fatalf("%q and %q are wrong about %q", g, other, s)
			}
		}
	})
	if New("a*").Overlaps(New("b*")) || New("*a").Overlaps(New("*b")) || !New("a*").Covers(New("ab*c")) {
		t.Error("wrong about patterns that are apart, or one within another")
	}
}
