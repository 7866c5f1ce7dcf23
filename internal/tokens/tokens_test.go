package tokens

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"mcplimit/internal/seeded"
)

func library(text string) int {
	count, _ := encoding().Count(text)
	return count
}

func TestCountsEqualTheLibrarys(t *testing.T) {
	pieces := []string{
		"the", "The", "HTTP", "don", "'t", "'", "'LL", " ", "  ", "\n", "\r\n", "\t", "/", "//", `":"`, ",", ".", "1", "2027",
		"٣", "½", "é", "e\u0301", "\u0301", "日本語", "。", "😀", "\u00a0", "\u0085", "\u2028", "ǅ", "ʰ", `\n`, "<|endoftext|>",
	}
	seeded.Check(t, func(t *rapid.T) {
		var counter Counter
		for range 20 {
			text := strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 30).Draw(t, "pieces"), "")
			want, limit := library(text), rapid.IntRange(0, 40).Draw(t, "limit")
			if got := Count(text); got != want {
				t.Fatalf("%q has %d tokens, not %d", text, want, got)
			}
			if got := counter.UpTo(text, limit); got > want || got < min(want, limit+1) {
				t.Fatalf("%q has %d tokens, and up to %d it has %d", text, want, limit, got)
			}
		}
	})
}

func TestARunWithNoBoundaryIsNeverUndercounted(t *testing.T) {
	for _, piece := range []string{"a", " ", "=", "7", "日本語", "acgtta"} {
		text := strings.Repeat(piece, 3*longestWord/len(piece)+5)
		if got, want := Count(text), library(text); got < want || got > want+9 {
			t.Errorf("a run of %q has %d tokens, not %d", piece, want, got)
		}
	}
}

func TestCountingStopsAtTheLimit(t *testing.T) {
	for _, piece := range []string{"word ", "a"} {
		_, bytes := new(Counter).Prefix(strings.Repeat(piece, 1<<20), 100)
		if bytes > longestWord {
			t.Errorf("%d bytes of %q were counted", bytes, piece)
		}
	}
}

func BenchmarkCount(b *testing.B) {
	var table strings.Builder
	for i := range 1500 {
		fmt.Fprintf(&table, "%d,user%d@example.com,%d.%02d,shipped to the warehouse\n", 1000+i, i*7919%9973, i*31%997, i%100)
	}
	Load()
	for name, count := range map[string]func(string) int{"counter": Count, "library": library} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(table.Len()))
			for b.Loop() {
				count(table.String())
			}
		})
	}
}
