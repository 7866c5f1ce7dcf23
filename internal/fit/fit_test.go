package fit

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"pgregory.net/rapid"

	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
	"mcplimit/internal/seeded"
)

var at = rawjson.Path{"result"}

func paths(texts ...string) (all []rawjson.Path) {
	for _, text := range texts {
		path, _ := rawjson.ParsePath(text)
		all = append(all, path)
	}
	return all
}

func drop(say string, texts ...string) Step { return Step{Paths: paths(texts...), Say: say} }

func shorten(say string, texts ...string) Step {
	return Step{Action: Shorten, Paths: paths(texts...), Say: say}
}

func method(perCopy bool, steps ...Step) *Method {
	m := &Method{Steps: steps, Notice: rawjson.Path{"notice"}}
	if perCopy {
		m.Measure = Copy
	}
	return m
}

func fitTo(m *Method, message string, limit int, cursor Cursor) Outcome {
	return m.Fit(Request{Message: message, At: at, Most: limit, Cursor: cursor})
}

const image = `{"type":"image","data":"AA=="}`

func message(structured string, texts ...string) string {
	blocks := []string{image}
	for _, text := range texts {
		blocks = append(blocks, `{"type":"text","text":`+text+`}`)
	}
	if structured != "" {
		structured = `,"structuredContent":` + structured
	}
	return mcp.ResultMessage("1", `{"content":`+rawjson.Array(blocks)+structured+`,"_meta":{"n":1.0}}`)
}

// drawMessage sends data in one of the ways that servers do.
func drawMessage(t *rapid.T, data string) string {
	spell := func(s string) string { return seeded.Spell(s, rapid.Bool().Draw(t, "ascii")) }
	switch rapid.IntRange(0, 5).Draw(t, "form") {
	case 0:
		return message(data)
	case 1:
		return message("", spell(data))
	case 2:
		return message(data, spell(gjson.Get(data, "@pretty").Raw))
	case 3:
		return message(data, spell("A summary."), spell(data))
	case 4:
		return message(data, spell("Another"), spell("rendering."))
	}
	return message(data, spell(data))
}

// sent is a message as the standard library reads it.
type sent struct {
	Result struct {
		Content           []struct{ Type, Text string }
		StructuredContent json.RawMessage
	}
}

// open checks that a message is valid, within the limit, and has equal copies. It returns the data and the size.
func open(t *rapid.T, m *Method, out string, limit int) (data gjson.Result, size int) {
	var s sent
	if err := json.Unmarshal([]byte(out), &s); err != nil || !strings.Contains(out, image) || !strings.HasSuffix(out, `"_meta":{"n":1.0}}}`) {
		t.Fatalf("damaged: %s (%v)", out, err)
	}
	texts, last := 0, ""
	for _, block := range s.Result.Content {
		if texts += len(block.Text); block.Text != "" {
			last = block.Text
		}
	}
	if size = len(out); m.Measure == Copy {
		size = max(texts, len(s.Result.StructuredContent))
	}
	if size > limit {
		t.Fatalf("%d bytes: %s", size, out)
	}
	if s.Result.StructuredContent == nil {
		return gjson.Parse(last), size
	}
	data = gjson.ParseBytes(s.Result.StructuredContent)
	if texts > 0 && !reflect.DeepEqual(gjson.Parse(last).Value(), data.Value()) && last != "rendering." {
		t.Fatalf("the copies differ: %s", out)
	}
	return data, size
}

func drawData(t *rapid.T) string {
	text := func(n int) string { return seeded.Spell(seeded.Text(n).Draw(t, "text"), rapid.Bool().Draw(t, "ascii")) }
	hits := make([]string, rapid.IntRange(0, 8).Draw(t, "hits"))
	for i := range hits {
		hits[i] = fmt.Sprintf(`{"id":%d.0, "summary":%s}`, i, text(100))
	}
	return `{"kept":` + seeded.JSON(2).Draw(t, "kept") + `,"big":1e400,"body":` + text(800) + `,"hits":` + rawjson.Array(hits) + `,"extra":` + text(200) + `}`
}

func TestWhatIsSentIsValidWithinTheBudgetAndTrue(t *testing.T) {
	fitted := 0
	seeded.Check(t, func(t *rapid.T) { fitted += checkShrinking(t) })
	if fitted < 100 {
		t.Errorf("only %d results were made to fit", fitted)
	}
}

// checkShrinking tries a result under ten budgets, and counts those that it was made to fit.
func checkShrinking(t *rapid.T) (fitted int) {
	all := []Step{drop("E.", "extra"), drop("S.", "hits.#.summary"), shorten("B.", "body"), shorten("H.", "hits"), shorten("T.", "hits.#.summary", "extra")}
	m := method(rapid.Bool().Draw(t, "per copy"), rapid.Permutation(all).Draw(t, "steps")[:rapid.IntRange(1, len(all)).Draw(t, "how many")]...)
	before := drawData(t)
	in := drawMessage(t, before)
	for tenths := 1; tenths <= 10; tenths++ {
		limit := m.Size(in, at) * tenths / 10
		outcome := fitTo(m, in, limit, Cursor{})
		if tenths == 10 && outcome.Message != in {
			t.Fatal("a result within its budget was changed")
		}
		if outcome.Verdict == Fits && tenths < 10 {
			fitted++
			after, _ := open(t, m, outcome.Message, limit)
			checkTrue(t, gjson.Parse(before), after)
		}
	}
	return fitted
}

// checkTrue wants only beginnings to be kept, and the notice to say what changed.
func checkTrue(t *rapid.T, before, after gjson.Result) {
	said := func(letters string) bool { return strings.ContainsAny(after.Get("notice").Str, letters) }
	if !rawjson.Equal(after.Get("kept").Raw, before.Get("kept").Raw) || after.Get("big").Raw != "1e400" {
		t.Fatalf("an untouched member changed: %s", after.Raw)
	}
	for _, path := range []string{"body", "extra", "hits.0.summary", "hits.3.summary", "hits.#.id"} {
		was, is := before.Get(path).String(), after.Get(path).String()
		letters := map[byte]string{'b': "B", 'e': "ET", 'h': "SHT"}[path[0]]
		if !strings.HasPrefix(was, strings.TrimSuffix(is, "]")) || was != is && !said(letters) || path == "body" && was == is && said("B") {
			t.Fatalf("%s was %q and is %q: %s", path, was, is, after.Raw)
		}
	}
}

func TestShorteningUsesTheBudget(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		m := method(rapid.Bool().Draw(t, "per copy"), shorten("B.", "body"), drop("E.", "extra"))
		in := drawMessage(t, drawData(t))
		limit := rapid.IntRange(0, m.Size(in, at)).Draw(t, "limit")
		if outcome := fitTo(m, in, limit, Cursor{}); outcome.Verdict == Fits && outcome.Message != in {
			const dearest = len(`\ud83d\ude00`) + len("😀") // of characters, in both copies
			if data, size := open(t, m, outcome.Message, limit); strings.Contains(data.Get("notice").Str, "B") && size <= limit-dearest-len(`"B. "`) {
				t.Fatalf("only %d of %d bytes are used: %s", size, limit, outcome.Message)
			}
		}
	})
}

func TestAPageNamesTheLargestLimitThatFits(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		m := method(rapid.Bool().Draw(t, "per copy"), drop("Some text was left out.", "hits.#.b"))
		m.Page = &Page{Items: rawjson.Path{"hits"}}
		hits := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) string {
			return `{"a":` + seeded.JSON(1).Draw(t, "a") + `,"b":` + seeded.JSON(0).Draw(t, "b") + `}`
		}), 1, 12).Draw(t, "hits")
		limit := rapid.IntRange(20, 700).Draw(t, "limit")
		try := func(n int) Outcome {
			data := `{"hits":` + rawjson.Array(hits[:n]) + `}`
			return fitTo(m, message(data, rawjson.Quote(data)), limit, Cursor{})
		}
		if outcome := try(len(hits)); outcome.Verdict == Fits {
			if data, _ := open(t, m, outcome.Message, limit); int(data.Get("hits.#").Int()) != len(hits) {
				t.Fatal("items were cut")
			}
		} else if n := outcome.Items; outcome.Verdict != PageTooLarge || n > 0 && try(n).Verdict != Fits || try(n+1).Verdict == Fits {
			t.Fatalf("got %+v", outcome)
		}
	})
}

func TestFragmentsJoinToTheOriginal(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		m := method(rapid.Bool().Draw(t, "per copy"), drop("E.", "extra"))
		m.Fragments = &Fragments{Field: rawjson.Path{"body"}, Next: rawjson.Path{"next"}}
		value, limit := "x"+seeded.Text(1500).Draw(t, "value"), rapid.IntRange(450, 1200).Draw(t, "limit")
		var cursor Cursor
		var joined strings.Builder
		for {
			// The server may spell its answer differently every time.
			in := drawMessage(t, `{"extra":"some more","body":`+seeded.Spell(value, rapid.Bool().Draw(t, "ascii"))+`}`)
			outcome := fitTo(m, in, limit, cursor)
			data, _ := open(t, m, outcome.Message, limit)
			joined.WriteString(data.Get("body").Str)
			if cursor, _ = ParseCursor(data.Get("next")); !cursor.Continues() {
				break
			}
			if changed := fitTo(m, message(`{"body":`+seeded.Spell(value+"!", false)+`}`), limit, cursor); changed.Verdict != ValueChanged {
				t.Fatalf("a changed value gave %+v", changed)
			}
		}
		if joined.String() != value {
			t.Fatalf("the parts join to %q", &joined)
		}
	})
}

func TestParticularResults(t *testing.T) {
	x := func(n int) string { return `"` + strings.Repeat("x", n) + `"` }
	issues := rawjson.Quote(`{"issues": [{"a": 1, "b": ` + x(50) + `}]}`)
	for name, c := range map[string]struct {
		in         string
		limit      int
		step       Step
		path, want string
	}{
		"lists are evened out":    {message(`{"a":[1,2,3,4,5,6,7,8,9,1,2,3,4,5],"b":[1],"c":[100,200,300,400,500]}`), 53, shorten("S.", "a", "b", "c"), "structuredContent", `{"a":[1,2,3],"b":[1],"c":[100,200,300],"notice":"S."}`},
		"texts are evened out":    {message("", x(90), x(2), x(50)), 14, shorten("S.", "."), "content.#.text", `["xxxxx","xx","xxxxx","S."]`},
		"indentation goes first":  {message("", `"{\n      \"a\": 1\n}"`), 7, drop("D.", "a"), "content.#.text", `["{\"a\":1}"]`},
		"the server's notice":     {message(`{"notice":"Hi.","a":` + x(50) + `}`), 30, drop("D.", "a"), "structuredContent", `{"notice":"Hi. D."}`},
		"a notice with no place":  {message(`{"notice":1,"a":` + x(50) + `}`), 30, drop("D.", "a"), "[structuredContent,content.#.text]", `[{"notice":1},["D."]]`},
		"data that is an array":   {message(`[1,2,3,4,5]`), 6, shorten("S.", "."), "[structuredContent,content.#.text]", `[[1,2],["S."]]`},
		"text that says more":     {message(`{"a":1}`, x(200)), 99, drop("D.", "a"), "content.#.text", ""},
		"no content":              {`{"result":{"structuredContent":[1,2,3]}}`, 4, shorten("S.", "."), "@this", `{"structuredContent":[1],"content":[{"type":"text","text":"S."}]}`},
		"a wrapper":               {message(`{"result":[{"a":`+x(50)+`}]}`, rawjson.Quote(`{"a":`+x(50)+`}`)), 40, drop("D.", "#.a"), "[structuredContent,content.#.text]", `[{"result":[{}],"notice":"D."},["{}","D."]]`},
		"text beside metadata":    {message(`{"a":1}`, x(200)), 24, shorten("S.", "."), "[structuredContent,content.#.text]", `[{"a":1,"notice":"S."},[` + x(22) + `,"S."]]`},
		"text that is a member":   {message(`{"content":"# A\n`+x(50)[1:]+`}`, `"# A\n`+x(50)[1:]), 34, shorten("S.", "."), "content.#.text", `["# A\nx","S."]`},
		"JSON in a string":        {message(`{"result":`+issues+`}`, issues), 60, drop("D.", "issues.#.b"), "[structuredContent.result,content.#.text]", `["{\"issues\":[{\"a\":1}]}",["{\"issues\":[{\"a\":1}]}","D."]]`},
		"an embedded resource":    {`{"result":{"content":[{"resource":{"uri":"a","text":` + x(50) + `}}]}}`, 7, shorten("S.", "."), "content", `[{"resource":{"uri":"a","text":"xxxxx"}},{"type":"text","text":"S."}]`},
		"a resource":              {`{"result":{"contents":[{"uri":"a","text":` + x(50) + `}]}}`, 7, shorten("S.", "."), "contents", `[{"uri":"a","text":"xxxxx"},{"uri":"a","mimeType":"text/plain","text":"S."}]`},
		"a prompt":                {`{"result":{"messages":[{"content":{"text":` + x(50) + `}}]}}`, 7, shorten("S.", "."), "messages", `[{"content":{"text":"xxxxx"}},{"role":"user","content":{"type":"text","text":"S."}}]`},
		"a wrapper that is named": {message(`{"result":` + x(50) + `}`), 30, shorten("S.", "result"), "structuredContent", `{"result":"xxx","notice":"S."}`},
	} {
		outcome := fitTo(method(true, c.step), c.in, c.limit, Cursor{})
		if got := gjson.Get(outcome.Message, "result."+c.path).Raw; got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestPlainTextComesInFragmentsToo(t *testing.T) {
	m := method(true)
	m.Fragments = &Fragments{Field: rawjson.Path{}, Argument: rawjson.Path{"cursor"}, Next: rawjson.Path{"next"}}
	in := message("", `"`+strings.Repeat("a", 150)+strings.Repeat("b", 100)+`"`)
	first := gjson.Get(fitTo(m, in, 248, Cursor{}).Message, "result.content.#.text").Array()
	_, text, _ := strings.Cut(first[1].Str, "call again with cursor set to ")
	cursor, _ := ParseCursor(gjson.Parse(`"` + text + `"`))
	if rest := gjson.Get(fitTo(m, in, 248, cursor).Message, "result.content.1.text").Str; first[0].Str+rest != strings.Repeat("a", 150)+strings.Repeat("b", 100) {
		t.Errorf("got %v, then %q", first, rest)
	}
}
