package mcp

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"mcplimit/internal/seeded"
)

func TestIDsCompareByValue(t *testing.T) {
	for pair, same := range map[[2]ID]bool{{"7", "7e0"}: true, {"0", "-0"}: true, {`"a"`, `"\u0061"`}: true, {"7", `"7"`}: false, {"7", "8"}: false} {
		if pair[0].Same(pair[1]) != same {
			t.Errorf("%v: same is not %v", pair, same)
		}
	}
}

func TestAnIDIsGuessedOnlyFromTheTopLevel(t *testing.T) {
	filler := `"params":{"id":1,"a":"` + strings.Repeat("x", 5000) + `","b":{"id":2}}`
	for message, want := range map[string]ID{
		`{"id":"a",` + filler + `}`:                   `"a"`,
		`{` + filler + `, "id" : 7 }` + "\n":          "7",
		`{` + filler + `,"id":-7,"jsonrpc":"2.0"}`:    "-7",
		`{` + filler + `}`:                            "",
		`{"id":"` + strings.Repeat("x", 5000) + `"}`:  "",
		`{"id":1x<script>,` + filler + `}`:            "",
		`{` + filler + `,"a":"\"id\":\"<script>\"}"}`: "",
	} {
		if got := GuessID(message, message); got != want {
			t.Errorf("%.40s…%s: got %s, want %s", message, message[len(message)-30:], got, want)
		}
	}
}

func TestEventsDoNotDependOnChunksOrLineEndings(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		ending := rapid.SampledFrom([]string{"\n", "\r\n", "\r"}).Draw(t, "ending")
		line := rapid.SampledFrom([]string{"a", " : b", "", strings.Repeat("x", 4089), strings.Repeat("x", 4090)})
		var want, got []Event
		var lines []string
		for range rapid.IntRange(1, 4).Draw(t, "events") {
			data := append(rapid.SliceOfN(line, 0, 2).Draw(t, "data"), "end")
			want = append(want, Event{ID: rapid.StringMatching(`\d`).Draw(t, "id"), Data: strings.Join(data, "\n")})
			lines = append(lines, ": before", "id:"+want[len(want)-1].ID, "data: "+strings.Join(data, ending+": within"+ending+"data: "), "")
		}
		var splitter Splitter
		var event string
		for rest := strings.Join(lines, ending) + ending; rest != ""; {
			n, complete := splitter.Cut(rest[:min(len(rest), rapid.SampledFrom([]int{1, 1, 7, 4096, 99999}).Draw(t, "chunk"))])
			if event, rest = event+rest[:n], rest[n:]; complete {
				if e := ParseEvent(event); e != (Event{}) {
					got = append(got, e)
				}
				event = ""
			}
		}
		if diff := cmp.Diff(want, got); diff != "" || event != "" {
			t.Fatalf("%s left over: %q", diff, event)
		}
	})
}
