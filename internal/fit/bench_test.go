package fit

import (
	"fmt"
	"testing"

	"mcplimit/internal/rawjson"
	"mcplimit/internal/tokens"
)

// BenchmarkAuto shows what a budget in tokens adds to one in bytes, and that it does not grow with the result.
func BenchmarkAuto(b *testing.B) {
	tokens.Load()
	for _, rows := range []int{2200, 110_000} {
		table, csv := `{"rows":`+rowsOf(rows)+`}`, rawjson.Quote(csvOf(rows))
		for _, in := range []struct{ name, message string }{
			{"rows", message(table, rawjson.Quote(table))},
			{"text", message(`{"content":`+csv+`}`, csv)},
		} {
			for _, limit := range []Limit{{Most: 100_000}, {Scale{Measure: Tokens}, 20_000}} {
				name := fmt.Sprintf("%s/%dKB/%d", in.name, len(in.message)/1000, limit.Most)
				b.Run(name, func(b *testing.B) {
					for b.Loop() {
						shrinkAuto(in.message, limit)
					}
				})
				reader := shrinkAuto(in.message, limit).reader()
				b.Run(name+"/part", func(b *testing.B) {
					for b.Loop() {
						_, _ = reader.Part(Position{})
					}
				})
			}
		}
	}
}
