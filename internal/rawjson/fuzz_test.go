package rawjson

import (
	"bytes"
	"encoding/json"
	"maps"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"
)

// FuzzJSON wants any text to be scanned without a crash, and Check to accept
// what the standard library does. What is accepted, both must read and edit alike.
func FuzzJSON(f *testing.F) {
	for _, doc := range []string{
		`{"a":[{"b":1,"c":-0.5e+3},{ "c":null , "b":"x" ,"b":2 },[]],"b":{"a":true,"":false}}`, `{"b":"\ud83d\ude00\ud800\u00e9\/\b","a":{}} `,
		`"{\"a\":\"\\\"\",\"b\":[\"one\",\"two\",\"three\",\"four\\\\\"],\"c\":\"é, and a longer stretch without any of them\"}\\"`,
		`[01]`, `[1,]`, `{"a" 1}`, `"\u12"`, "\"\x1f\"", "\"\xff\"", "\f1", `{"a":[1}]`, `1.e1`, `-`, `nul`, `{}{}`,
	} {
		f.Add(doc, uint8(len(doc)/2)) //nolint:gosec // any number will do
	}
	f.Fuzz(func(t *testing.T, doc string, at uint8) {
		path := Path{"a", Each, "b"}
		Open(doc)
		Elements(doc)
		Get(doc, path)
		_ = Read(Parse(doc), path, func(Place) {})
		set, wasSet := Set(doc, Path{"b", "a"}, "7")
		if err := Check(doc, 10000); (err == nil) != (json.Valid([]byte(doc)) && utf8.ValidString(doc)) {
			t.Fatalf("Check says %v", err)
		} else if err != nil {
			return
		}
		var compact bytes.Buffer
		if _ = json.Compact(&compact, []byte(doc)); Compact(doc) != compact.String() {
			t.Fatalf("compact is %s", Compact(doc))
		}
		want, s := decode(t, doc), Scan(doc)
		if got := scanned(&s); !reflect.DeepEqual(got, want) || !reflect.DeepEqual(decode(t, Plain(doc)), want) {
			t.Fatalf("read as %v, and respelled as %s", got, Plain(doc))
		}
		if canonical := Canonical(doc); !json.Valid([]byte(canonical)) || Canonical(Plain(Compact(doc))) != canonical {
			t.Fatalf("canonical is %s", canonical)
		}
		decode(t, set)
		if wasSet && Get(set, Path{"b", "a"}).Raw != "7" || !wasSet && set != doc {
			t.Fatalf("after Set: %s", set)
		}
		if dropped := Drop(doc, path); First(dropped, path).Raw != "" || !json.Valid([]byte(dropped)) {
			t.Fatalf("after Drop: %s", dropped)
		}
		switch want := want.(type) {
		case map[string]any:
			if maps.DeleteFunc(want, func(key string, _ any) bool { return key == "b" }); !reflect.DeepEqual(decode(t, Drop(doc, Path{"b"})), want) {
				t.Fatalf("without b: %s", Drop(doc, Path{"b"}))
			}
			checkNesting(t, strings.TrimRight(doc, Space), int(at))
		case string:
			inside := Inside(Compact(doc))
			n := CharsUpTo(inside, int(at))
			if Unquote(`"`+inside[:n]+`"`)+Unquote(`"`+inside[n:]+`"`) != want || TextLen(inside) != len(want) || decode(t, Quote(want)) != want {
				t.Fatalf("cut at %d, %d bytes long, quoted as %s", n, TextLen(inside), Quote(want))
			}
		}
	})
}

func checkNesting(t *testing.T, object string, at int) {
	var n Nesting
	at %= len(object)
	n.Add(object[:at])
	early := n.Closed()
	if n.Add(object[at:]); early || !n.Closed() {
		t.Fatalf("closed after %d bytes: %v; at the end: %v", at, early, n.Closed())
	}
}

// scanned is decode by a Scanner.
func scanned(s *Scanner) any {
	switch {
	case s.Opens('{'):
		object := map[string]any{}
		for name := range s.Members {
			object[name] = scanned(s)
		}
		return object
	case s.Opens('['):
		array := []any{}
		for range s.Elements {
			array = append(array, scanned(s))
		}
		return array
	}
	value := s.Skip().Value()
	if _, isNumber := value.Value().(float64); isNumber {
		return json.Number(value.Raw)
	}
	return value.Value()
}
