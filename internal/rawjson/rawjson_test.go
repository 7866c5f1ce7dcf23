package rawjson

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"mcplimit/internal/seeded"
)

// decode reads JSON of any shape with the standard library, as the tests' oracle.
func decode(t rapid.TB, doc string) (value any) {
	decoder := json.NewDecoder(strings.NewReader(doc))
	if decoder.UseNumber(); decoder.Decode(&value) != nil || !json.Valid([]byte(doc)) {
		t.Fatalf("%s is not JSON", doc)
	}
	return value
}

func TestRespellingKeepsTheValue(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		doc := seeded.JSON(3).Draw(t, "doc")
		var compact bytes.Buffer
		if err := json.Compact(&compact, []byte(doc)); err != nil || Check(doc, 3) != nil || Compact(doc) != compact.String() {
			t.Fatalf("compact is %s, %v", Compact(doc), err)
		}
		sorted, err := json.MarshalIndent(decode(t, doc), "", " ")
		if err != nil || !Equal(doc, string(sorted)) || !reflect.DeepEqual(decode(t, Plain(doc)), decode(t, doc)) {
			t.Fatalf("%s, %s and %s differ (%v)", Canonical(doc), Canonical(string(sorted)), Plain(doc), err)
		}
		if other := seeded.JSON(1).Draw(t, "other"); Equal(doc, other) != reflect.DeepEqual(decode(t, doc), decode(t, other)) {
			t.Fatalf("wrong about %s", other)
		}
	})
}

func TestNumbersCompareExactly(t *testing.T) {
	for _, c := range []struct {
		a, b  string
		equal bool
	}{
		{"100", "1e2", true}, {"[0.010]", "[1E-2]", true}, {"-0.0", "0e5", true}, {"1.5e+1", "15", true},
		{"9007199254740993", "9007199254740992", false}, {"1", "-1", false}, {"10", "1", false}, {"1e99999999999", "1e99999999998", false},
		{`"\ud800"`, `"\uD800"`, true}, {`"\ud800"`, `"\ud801"`, false}, {`"1"`, `1`, false},
	} {
		if Equal(c.a, c.b) != c.equal {
			t.Errorf("Equal(%s, %s) is not %v", c.a, c.b, c.equal)
		}
	}
}

func TestQuoteAndCutKeepWholeCharacters(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		text := seeded.Text(80).Draw(t, "text")
		if quoted := Quote(text); decode(t, quoted) != text || Unquote(quoted) != text || TextLen(Inside(quoted)) != len(text) || QuotedLen(quoted) != len(Quote(quoted))-2 {
			t.Fatalf("quoted as %s", quoted)
		}
		inside := Inside(seeded.Spell(text, rapid.Bool().Draw(t, "ascii")))
		n := rapid.IntRange(12, 12+len(inside)).Draw(t, "n")
		cut := CharsUpTo(inside, n)
		kept, _ := decode(t, `"`+inside[:cut]+`"`).(string)
		if !strings.HasPrefix(text, kept) || cut > n || cut < len(inside) && cut+CharsUpTo(inside[cut:], 0) <= n {
			t.Fatalf("cut at %d", cut)
		}
	})
}

func TestSetAndDropTouchOnlyTheirMember(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		other := seeded.JSON(2).Draw(t, "other")
		path := Path(rapid.SliceOfN(seeded.Text(3).Filter(func(s string) bool { return s != "" && s != Each }), 1, 3).Draw(t, "path"))
		doc, ok := Set(`{"other":`+other+`}`, path, "1.10")
		value := decode(t, doc)
		for _, key := range path {
			object, _ := value.(map[string]any)
			value = object[key]
		}
		if !ok || value != json.Number("1.10") || Get(doc, path).Raw != "1.10" || Drop(doc, path[:1]) != `{"other":`+other+`}` {
			t.Fatalf("got %s", doc)
		}
	})
}

func TestEditsAlongPaths(t *testing.T) {
	path := func(text string) Path {
		p, err := ParsePath(text)
		if err != nil {
			t.Fatal(err)
		}
		return p
	}
	blocked, ok := Set(`{"a":"text"}`, path("a.b"), "1")
	for got, want := range map[string]string{
		blocked: `{"a":"text"}`,
		Drop(`{"a":[{"b":1,"c":2},3,{"c":4}],"b":5}`, path("a.#.b")):        `{"a":[{"c":2},3,{"c":4}],"b":5}`,
		Drop(`{"a.b":1,"a":{"b":2}}`, path(`a\.b`)):                         `{"a":{"b":2}}`,
		Drop(` {"a":[1,2]} `, path("a.#")):                                  ` {"a":[]} `,
		SetMissing(`{"a":[{},{"b":null},{"b":0},7]}`, path("a.#.b.c"), "1"): `{"a":[{"b":{"c":1}},{"b":{"c":1}},{"b":0},7]}`,
	} {
		if got != want || ok {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestDepthCountsOnlyBrackets(t *testing.T) {
	if Check(`[["[[[\"[[[\\"],[]]`, 2) != nil || Check(`["\\",[[]]]`, 2) == nil {
		t.Error("the depth is miscounted")
	}
}

func TestALargeObjectCannotHideARepeatedKey(t *testing.T) {
	var o Object
	for key := range strings.SplitSeq("abcdefghijklmnopqrstuvwxyz", "") {
		o.Set(key, "1")
	}
	for extra, want := range map[string]bool{`"A":1`: false, `"a":1`: true, `"\u007a":1`: true} {
		if err := Members(Parse("{"+Inside(o.String())+","+extra+"}"), nil, nil); (err != nil) != want {
			t.Errorf("with %s: %v", extra, err)
		}
	}
}

func TestAStringEndsAtItsOwnQuotationMarkAtEveryAlignment(t *testing.T) {
	for pad := range 80 {
		for slashes := range 10 {
			want := `"\"` + strings.Repeat("x", pad) + strings.Repeat(`\`, slashes) + strings.Repeat(`"`, 1+slashes%2)
			if s := Scan(want + strings.Repeat(`,"a"`, 30)); s.Skip().Raw != want {
				t.Errorf("%s ends at %d", want, s.At())
			}
		}
	}
}

func TestValidatingShowsWhereLargeValuesEnd(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		large := `[` + strings.Repeat(seeded.JSON(2).Draw(t, "element")+" ,", 5000) + `0 ]`
		doc := ` {"a" : ` + large + ` , "b":{"c":` + Quote(large) + `},"d":[],"e":1} `
		checked, err := Validate(doc, 9)
		if err != nil || len(checked.large) == 0 {
			t.Fatalf("%d large values were found (%v)", len(checked.large), err)
		}
		for _, known := range checked.large {
			if known.end != valueEnd(doc, known.start) {
				t.Fatalf("the value at %d does not end at %d", known.start, known.end)
			}
		}
	})
}

// Each byte is tried at each place of a word, since strings are read eight bytes at a time.
func TestEveryByteInAStringIsJudgedAsTheStandardLibraryDoes(t *testing.T) {
	for c := range 256 {
		for place := range 18 {
			for _, filler := range []string{"a", "!", "#", "]"} {
				doc := `"` + strings.Repeat(filler, place) + string([]byte{byte(c)}) + strings.Repeat(filler, 9) + `"`
				if (Check(doc, 1) == nil) != (json.Valid([]byte(doc)) && utf8.ValidString(doc)) {
					t.Fatalf("%q is judged differently", doc)
				}
			}
		}
	}
}
