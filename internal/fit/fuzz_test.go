package fit

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/tidwall/gjson"
	"pgregory.net/rapid"

	"mcplimit/internal/rawjson"
	"mcplimit/internal/seeded"
)

// FuzzCursor sends any argument as a cursor. One that is taken for ours may only
// lead to a part of the value. One that is the server's must come back with each
// of ours, which must lead through the whole value.
func FuzzCursor(f *testing.F) {
	long := strings.Repeat("é\"😀\n", 100)
	for _, argument := range []string{`null`, `"page.2"`, `17`, `{"a":1}`, `"mcplimit1.00000002.` + digest(rawjson.Inside(rawjson.Quote(long))) + `.n1"`, `"mcplimit1.1.x.s\""`} {
		f.Add(argument, long, uint8(0))
	}
	f.Fuzz(func(t *testing.T, argument, value string, room uint8) {
		if rawjson.Check(argument, 8) != nil || !utf8.ValidString(value) {
			return
		}
		first, err := ParseCursor(rawjson.Parse(argument))
		if err != nil {
			return
		}
		if first.Continues() && first.Server() != "" && rawjson.Check(first.Server(), 0) != nil {
			t.Fatalf("the server would be sent %s", first.Server())
		}
		followParts(t, first, argument, value, room)
	})
}

func followParts(t *testing.T, first Cursor, argument, value string, room uint8) {
	m := method(false)
	m.Fragments = &Fragments{Field: rawjson.Path{"body"}, Next: rawjson.Path{"next"}}
	in, limit := message(`{"body":`+seeded.Spell(value, room%2 == 0)+`}`), 500+int(room)
	var joined strings.Builder
	for cursor := first; ; {
		outcome := fitTo(m, in, limit, cursor)
		if outcome.Verdict != Fits && cursor == first {
			return
		}
		data := gjson.Get(outcome.Message, "result.structuredContent")
		if len(outcome.Message) > limit || !json.Valid([]byte(outcome.Message)) || utf8.RuneCountInString(data.Get("next").Str) > MaxCursor {
			t.Fatalf("%s gave %+v", cursor, outcome)
		}
		if joined.WriteString(data.Get("body").Str); !data.Get("next").Exists() {
			break
		}
		next, err := ParseCursor(data.Get("next"))
		if err != nil || next.offset <= cursor.offset || next.Server() != first.Server() {
			t.Fatalf("after %s comes %s (%v)", cursor, data.Get("next"), err)
		}
		if cursor = next; !first.Continues() && next.Server() != "" && !rawjson.Equal(next.Server(), argument) {
			t.Fatalf("the server's cursor became %s", next.Server())
		}
	}
	if got := joined.String(); !strings.HasSuffix(value, got) || !first.Continues() && got != value {
		t.Fatalf("the parts join to %q", got)
	}
}

// FuzzShrink takes any text for a reply. What is sent must be within the budget
// as the standard library reads it, which takes the last of two keys and ignores their letter case.
func FuzzShrink(f *testing.F) {
	const data = `{"hits":[{"id":1,"summary":"caf\u00e9 \"one\"\n"},{"summary":"😀 two, and more"}],"body":"A longer text, of which a part is kept.","extra":[1,2,3],"notice":"Hi."}`
	for i, in := range []string{
		message(data, rawjson.Quote(data)), message("", rawjson.Quote(data)), message(data, `"Another"`, `"rendering."`), message("", rawjson.Quote("Text: "+data)),
		message(`{"result":` + data + `}`), `{"result":{"content":[]},"result":{"structuredContent":` + data + `}}`,
		`{"result":{"content":[{"text":"","Text":` + rawjson.Quote(data) + `}]}}`, `{"result":{"content":[{"text":"","resource":{"text":` + rawjson.Quote(data) + `}}]}}`,
	} {
		for _, limit := range []uint16{100, 140, 400} {
			f.Add(in, limit, uint16(i), true)
			f.Add(in, limit, uint16(i*50), false)
		}
	}
	steps := []Step{shorten("S.", "hits.#.summary", "body"), drop("D.", "hits.#.summary"), shorten("H.", "hits", "result.hits.#.summary"), drop("E.", "extra.#", "body"), shorten("A.", ".")}
	f.Fuzz(func(t *testing.T, in string, limit, order uint16, perCopy bool) {
		m := method(perCopy)
		for n := int(order); len(m.Steps) < 3; n /= len(steps) {
			m.Steps = append(m.Steps, steps[n%len(steps)])
		}
		if order%7 == 6 {
			m.Page = &Page{Items: rawjson.Path{"extra"}}
		}
		outcome := fitTo(m, in, int(limit), Cursor{})
		switch out := outcome.Message; {
		case len(in) <= int(limit):
			if out != in {
				t.Fatalf("a result within its budget became %s", out)
			}
		case outcome.Verdict != Fits:
		case rawjson.Check(out, 2000) != nil || !perCopy && len(out) > int(limit):
			t.Fatalf("%d bytes are sent: %s", len(out), out)
		case largestCopy(out) > int(limit):
			t.Fatalf("a copy has %d bytes: %s", largestCopy(out), out)
		}
	})
}

func largestCopy(message string) int {
	var reply struct {
		Result struct {
			StructuredContent json.RawMessage
			Content           []struct {
				Text     string
				Resource struct{ Text string }
			}
		}
	}
	_ = json.Unmarshal([]byte(message), &reply) // members of other types are left out
	text := 0
	for _, block := range reply.Result.Content {
		text += len(block.Text) + len(block.Resource.Text)
	}
	if string(reply.Result.StructuredContent) == "null" {
		return text
	}
	return max(text, len(reply.Result.StructuredContent))
}

// FuzzShrinkDrawn lets the fuzzer draw results as servers write them, of which more can be asked.
func FuzzShrinkDrawn(f *testing.F) {
	seeded.Fuzz(f, func(t *rapid.T) { checkShrinking(t) })
}
