package mcp

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"mcplimit/internal/rawjson"
)

// FuzzRequest wants the standard library, which takes the last of two keys and
// ignores their letter case, to read the same from any request that we accept.
func FuzzRequest(f *testing.F) {
	for _, body := range []string{
		`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"a","arguments":{"limit":4},"_meta":{}}}`,
		` {"m\u0065thod":"tools\/call","params":{"arguments":{"Limit":1,"limit":2},"n\u0061me":"\ud83d\ude00"},"id":"a"} `,
		`{"id":7e0,"method":"resources/read","params":{"uri":"a","URI":"b"}}`, `{"id":1,"method":"ping","method":"tools/call"}`,
		`{"method":"tasks/get","paramſ":{"taskId":"a"}}`, `{"id":null,"result":{}}`, `{"id":1,"method":"prompts/get","params":{"name":"\ud800"}}`,
	} {
		f.Add(body)
	}
	f.Fuzz(func(t *testing.T, body string) {
		if id := GuessID(body, body); id != "" && !json.Valid([]byte(id)) {
			t.Fatalf("the id was guessed to be %s", id)
		}
		if rawjson.Check(body, 256) != nil {
			return
		}
		got, err := ParseRequest(rawjson.Parse(body))
		if err != nil {
			return
		}
		var want struct {
			ID, Params json.RawMessage
			Method     string
		}
		if err := json.Unmarshal([]byte(body), &want); err != nil || got.Method != want.Method {
			t.Fatalf("the method is %q, not %q (%v)", want.Method, got.Method, err)
		}
		if got.Method == "" {
			return
		}
		if got.Params.Raw != string(want.Params) || got.ID != idOf(gjson.ParseBytes(want.ID)) {
			t.Fatalf("got %+v, want id %s and params %s", got, want.ID, want.Params)
		}
		checkParams(t, &got)
	})
}

func checkParams(t *testing.T, got *Request) {
	var params struct{ Name, URI, TaskID, Arguments json.RawMessage }
	_ = json.Unmarshal([]byte(got.Params.Raw), &params) // what is no object has no members
	raw, named := map[string]json.RawMessage{ToolsCall: params.Name, "prompts/get": params.Name, "resources/read": params.URI, TasksGet: params.TaskID}[got.Method]
	var name string
	if _ = json.Unmarshal(raw, &name); named && (got.Name != name || got.Arguments.Raw != string(params.Arguments)) {
		t.Fatalf("got %+v, want the name %q and the arguments %s", got, name, params.Arguments)
	}
	var arguments struct{ Limit json.RawMessage }
	if json.Unmarshal([]byte(got.Arguments.Raw), &arguments) == nil {
		_ = rawjson.Read(got.Arguments, rawjson.Path{"limit"}, func(at rawjson.Place) { // visits only what it accepts
			if at.Value.Raw != string(arguments.Limit) {
				t.Fatalf("the limit is %s, not %s", arguments.Limit, at.Value.Raw)
			}
		})
	}
}

var anyEnding, lfEnding = regexp.MustCompile("\r\n|\r|\n"), regexp.MustCompile("\r?\n")

// dataOf reads a stream as the standard does. Like some clients, it trims odd space and takes a last event that has no blank line.
func dataOf(stream string, ending *regexp.Regexp) (events []string) {
	var data []string
	for _, line := range append(ending.Split(stream, -1), "") {
		if field, value, _ := strings.Cut(line, ":"); field == "data" {
			data = append(data, trimOddSpace(strings.TrimPrefix(value, " ")))
		} else if line == "" {
			events, data = append(events, strings.Join(data, "\n")), nil
		}
	}
	return slices.DeleteFunc(events, func(data string) bool { return data == "" })
}

// FuzzEvents wants a stream, however it is cut, to give the events that the
// standard finds in it. A client to which a lone CR is white space must find no
// other message, unless the splitter says so.
func FuzzEvents(f *testing.F) {
	for _, stream := range []string{
		"id: 1\ndata: \n\n: ping\n\nevent: message\r\ndata: {\"a\":\r\ndata:1}\r\n\r\ndata\rdata: {}\r\r: ok\rdata: {}",
		"data: {\"a\":\r\r1}\n\n", "data: {\"a\"\r:1,\"b\"\ndata: :2}\n\n", "data:\r\r{}\n\n", "data:\v",
		"data: {}\r\n\r\n" + strings.Repeat(": x", 100) + "\r\n",
	} {
		f.Add(stream, uint8(0))
		f.Add(stream, uint8(255))
	}
	f.Fuzz(func(t *testing.T, stream string, size uint8) {
		if strings.Contains(stream, "\uFEFF") { // we pass over one before any event, to be on the safe side
			return
		}
		var s Splitter
		var got []string
		for from, at := 0, 0; at < len(stream); {
			n, complete := s.Cut(stream[at:min(at+1+int(size)*int(size), len(stream))])
			if at += n; complete || at == len(stream) {
				if e := ParseEvent(stream[from:at]); e.Data != "" {
					got = append(got, e.Data)
					checkFraming(t, e)
				}
				from = at
			}
		}
		if want := dataOf(stream, anyEnding); !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
		for _, data := range dataOf(stream, lfEnding) {
			isOurs := func(ours string) bool {
				return json.Valid([]byte(ours)) && rawjson.Compact(ours) == rawjson.Compact(data)
			}
			if !s.Ambiguous && rawjson.Parse(data).IsObject() && json.Valid([]byte(data)) && !slices.ContainsFunc(got, isOurs) {
				t.Fatalf("some clients read %q, and we %q", data, got)
			}
		}
	})
}

func checkFraming(t *testing.T, e Event) {
	if again := ParseEvent(e.String()); again.ID != e.ID || again.Data != strings.ReplaceAll(e.Data, "\n", " ") {
		t.Fatalf("%+v is framed as %q", e, e.String())
	}
}
