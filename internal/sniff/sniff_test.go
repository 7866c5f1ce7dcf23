package sniff

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"encoding/binary"
	"io"
	"strings"
	"testing"
	"unicode/utf16"

	"mcplimit/internal/mcp"
)

const call = `{"jsonrpc":"2.0","id":1,"params":{"name":"a","arguments":{"q":"\\\"}]"}},"method":"tools/call"}`

// post returns the headers of a POST. Those that are given, as "name: value", come first.
func post(lines ...string) (headers mcp.Headers) {
	for _, line := range lines {
		name, value, _ := strings.Cut(line, ": ")
		headers = append(headers, mcp.Header{Name: name, Value: value})
	}
	if headers.Get("content-type") == "" {
		headers = append(headers, mcp.Header{Name: "content-type", Value: mcp.JSON})
	}
	return append(headers, mcp.Header{Name: ":method", Value: "POST"}, mcp.Header{Name: ":path", Value: "/x"})
}

func wide(text string, width int, order binary.AppendByteOrder) string {
	var out []byte
	for _, r := range text {
		if width == 4 {
			out = order.AppendUint32(out, uint32(r)) //nolint:gosec // A rune of a string is not negative.
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			out = order.AppendUint16(out, unit)
		}
	}
	return string(out)
}

func compress(t *testing.T, encoding, text string) string {
	t.Helper()
	var out bytes.Buffer
	var w io.WriteCloser = gzip.NewWriter(&out)
	if encoding == "deflate" {
		w = zlib.NewWriter(&out)
	}
	if _, err := io.WriteString(w, text); err != nil {
		t.Fatal(err)
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

// expect checks the verdict for several sizes of chunk, and that MCP is found without being told of the end.
func expect(t *testing.T, want Verdict, body string, headers ...string) {
	t.Helper()
	for _, size := range []int{1, 2, 3, 7, len(body)} {
		b := NewBody(post(headers...), 1<<20)
		for rest := body; rest != ""; rest = rest[min(size, len(rest)):] {
			b.Add(rest[:min(size, len(rest))], false)
		}
		if want == MCP && b.Verdict() != MCP && !b.NeedsWhole() {
			t.Errorf("%.200q %v would be forwarded whole in chunks of %d", body, headers, size)
		}
		if got := b.Add("", true); got != want || (b.Err != nil) != (want == Unreadable) {
			t.Errorf("%.200q %v in chunks of %d: got verdict %d (%v), want %d", body, headers, size, got, b.Err, want)
		}
	}
}

func TestEverySpellingOfAMessageIsFound(t *testing.T) {
	for _, body := range []string{
		call,
		"\xef\xbb\xbf \r\n\t" + call,
		call + " trailing",
		`[1,"{",{"method":"other"},` + call + `]`,
		`{"method":"other","method":"tools/call"}`,
		`{"METHOD" : "tools\/call"}`,
		`{"\u006d\u0065\u0074\u0068\u006f\u0064":"\u006e\u006f\u0074\u0069\u0066\u0069\u0063\u0061\u0074\u0069\u006f\u006e\u0073\u002fx"}`,
		`{"method":"initialize","jſonrpc":"2.0"}`,
		`{"jsonrpc":"2.0","method":"ping"}`,
		`{"pad":"` + strings.Repeat(`\"`, 500) + "\xff" + `","n":NaN,"method":"resources/read"}`,
		"/* \" **/ // }\n{\"method\"/**/:\"prompts/get\"}",
	} {
		expect(t, MCP, body)
		expect(t, MCP, body, "content-type: text/plain")
	}
	expect(t, MCP, call, ":method: post", "content-encoding: Identity")
}

func TestWideEncodingsAreRead(t *testing.T) {
	// The code units of these characters hold the bytes of a quotation mark, a backslash and a brace.
	tricky := `{"pad":"` + "\u2200\u0122\u5c5c\u7d7d😀" + `",` + call[1:]
	for _, width := range []int{2, 4} {
		for _, order := range []binary.AppendByteOrder{binary.LittleEndian, binary.BigEndian} {
			for _, start := range []string{"", "\ufeff", " "} {
				expect(t, MCP, wide(start+tricky, width, order))
				expect(t, Other, wide(start+`{"a":1}`, width, order), "content-type: application/json; charset=UTF-16")
			}
		}
	}
}

func TestOtherBodiesAreLeftAlone(t *testing.T) {
	for _, body := range []string{
		"{}", "a=1&method=tools/call", "--boundary\r\n\r\n" + call, "\x89PNG" + call, `"text"`,
		`{"jsonrpc":"2.0","id":1,"method":"eth_call"}`,
		`{"method":"ping"}`,
		`[{"jsonrpc":"2.0"},{"method":"ping"}]`,
		`{"log":` + call + `}`,
		`[[` + call + `]]`,
		`["method","tools/call"]`,
		`{"name":"method","other":"tools/call","method":["tools/call"]}`,
		`{"jsonrpc":"2.0","id":1,"result":{}}`,
		"{}\n" + call,
	} {
		expect(t, Other, body)
	}
	expect(t, Other, call, ":method: PUT")
	expect(t, Other, `{"a":1}`, ":path: /checkout?session_id=1")
	expect(t, Other, "not gzip", "content-type: application/x-protobuf", "content-encoding: snappy")
	expect(t, Other, "{}", "content-type: text/csv; charset=shift_jis")
}

func TestAnUploadIsClearedByItsFirstBytes(t *testing.T) {
	if got := NewBody(post(), 0).Add("--boundary", false); got != Other {
		t.Errorf("got verdict %d", got)
	}
}

func TestAnAnswerInASessionOfTheOldTransportIsFound(t *testing.T) {
	for _, query := range []string{"sessionId=1", "a=b&session_id=1", "sessionid=1"} {
		expect(t, MCP, `{"jsonrpc":"2.0","id":1,"result":{}}`, ":path: /messages?"+query)
	}
}

func TestCompressedBodiesAreRead(t *testing.T) {
	for _, encoding := range []string{"gzip", "deflate"} {
		header := "content-encoding: " + strings.ToUpper(encoding)
		expect(t, MCP, compress(t, encoding, call), header)
		expect(t, MCP, compress(t, encoding, wide(call, 2, binary.LittleEndian)), header)
		expect(t, Other, compress(t, encoding, `{"a":1}`), header)
		expect(t, Unreadable, compress(t, encoding, strings.Repeat(" ", 2<<20)+call), header)
		expect(t, Unreadable, call, header)
	}
	expect(t, MCP, compress(t, "gzip", call[:20])+compress(t, "gzip", call[20:]), "content-encoding: gzip")
}

func TestWhatOnlyAServerCouldDecodeIsUnreadable(t *testing.T) {
	for _, header := range []string{
		"content-encoding: br",
		"content-encoding: gzip, gzip",
		"content-type: application/json; charset=utf-7",
		`content-type: application/json; charset=utf-8; CHARSET="utf-\7"`,
		"content-type: application/vnd.api+json; charset=cp037",
		"content-type: application/x-www-form-urlencoded; as=application/json",
	} {
		expect(t, Unreadable, "{}", header)
	}
}

func TestHeadersShowASession(t *testing.T) {
	for header, want := range map[string]bool{
		"mcp-session-id: 1": true, "mcp-session-id: ": true, "mcp_session_id: 1": true, "mcp-method: tools/call": true,
		"mcp-protocol-version: 2025-11-25": false, "access-control-request-headers: mcp-session-id": false,
	} {
		if got := Headers(post(header)); got != want {
			t.Errorf("%s: got %v", header, got)
		}
	}
}

func BenchmarkScanningAnUpload(b *testing.B) {
	chunk := strings.Repeat(`{"id":12345,"name":"a row of an upload","tags":["a","b"]},`, 1000)
	body := NewBody(post(), 0)
	body.Add("[", false)
	b.SetBytes(int64(len(chunk)))
	for b.Loop() {
		body.Add(chunk, false)
	}
}
