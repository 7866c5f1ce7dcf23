// Package sniff recognises MCP in a request that was not expected to hold any.
//
// Many servers answer MCP on every path, so such a request would run without
// limits. Package mcp reads strictly, and refuses what servers could disagree
// about. This package does the opposite: it reads as leniently as the most
// lenient server, and reports MCP if any of them could find it. Everything else,
// such as uploads and other JSON APIs, is left alone.
package sniff

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"

	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
)

// Headers reports whether the headers alone show that a request is MCP.
// MCP-Protocol-Version does not, because clients also send it to OAuth's endpoints.
func Headers(headers mcp.Headers) bool {
	for _, h := range headers {
		// Servers that follow CGI read an underscore in a name as a hyphen.
		switch strings.ReplaceAll(h.Name, "_", "-") {
		case "mcp-session-id", "mcp-method":
			return true
		}
	}
	return false
}

// Verdict says what a body is.
type Verdict uint8

// The verdicts. All but Undecided are final.
const (
	Undecided Verdict = iota
	Other
	MCP
	// Unreadable means that a server could decode the body, and this package cannot.
	Unreadable
)

// Body examines a request's body as its chunks arrive. It finds MCP no later
// than in the chunk that completes the message, so each chunk that leaves it
// Undecided can be forwarded: no server can act on those alone.
type Body struct {
	// JSON is set if the request's Content-Type could be taken for JSON.
	// Current servers on the official SDKs read no other body, but older ones do.
	JSON bool
	// Err says why the verdict is Unreadable.
	Err error

	verdict    Verdict
	encoding   string      // the Content-Encoding, or "" for none
	compressed []io.Reader // the chunks so far, if there is an encoding
	maxDecoded int64
	text       transcoder
	scanner    scanner
}

// NewBody returns a Body for a request with these headers. It decompresses at
// most maxDecoded bytes. The headers alone may settle the verdict.
func NewBody(headers mcp.Headers, maxDecoded int64) *Body {
	contentType := strings.ToLower(strings.Join(headers.Values("content-type"), ","))
	b := &Body{
		JSON:       strings.Contains(contentType, mcp.JSON) || strings.Contains(contentType, "+json"),
		encoding:   contentEncoding(headers),
		maxDecoded: maxDecoded,
		scanner:    scanner{inSession: sessionParameter.MatchString(headers.Get(":path"))},
	}
	switch {
	case !strings.EqualFold(headers.Get(":method"), http.MethodPost):
		b.verdict = Other
	case !b.JSON && b.encoding != "":
		// Only middleware decompresses requests, and only those of the types that it parses.
		b.verdict = Other
	case b.JSON && strings.Contains(contentType, "urlencoded"):
		// One layer of a server could parse the form, and the next take the result for JSON.
		b.fail(errors.New("its Content-Type names both JSON and a form"))
	case b.JSON && !hasKnownCharset(contentType):
		b.fail(errors.New("its charset is not UTF-8, UTF-16 or UTF-32"))
	case b.encoding != "" && decompressors[b.encoding] == nil:
		b.fail(fmt.Errorf("its Content-Encoding is %q, and not gzip or deflate", rawjson.Clip(b.encoding)))
	}
	return b
}

// sessionParameter matches the query by which the HTTP+SSE transport names a session.
// Other APIs use the same names, so it counts only beside a JSON-RPC message.
var sessionParameter = regexp.MustCompile(`(?i)[?&]session_?id=`)

func contentEncoding(headers mcp.Headers) string {
	encoding := strings.ToLower(strings.TrimSpace(strings.Join(headers.Values("content-encoding"), ",")))
	if encoding == "identity" {
		return ""
	}
	return encoding
}

var (
	punctuation  = regexp.MustCompile(`[^a-z0-9]`)
	knownCharset = regexp.MustCompile(`charset(utf8|utf16|utf32|usascii|ascii|iso8859|latin1|windows125)`)
)

// hasKnownCharset reports whether every charset that a Content-Type names is one that
// the transcoder reads. Punctuation is ignored, as the decoders of some servers do.
func hasKnownCharset(contentType string) bool {
	letters := punctuation.ReplaceAllString(contentType, "")
	return strings.Count(letters, "charset") == len(knownCharset.FindAllStringIndex(letters, -1))
}

// Verdict returns what is known so far.
func (b *Body) Verdict() Verdict { return b.verdict }

// NeedsWhole reports whether no chunk may be forwarded before the verdict.
// That is so for a compressed body, whose chunks are kept until the last.
func (b *Body) NeedsWhole() bool { return b.verdict == Undecided && b.encoding != "" }

// Add takes the next chunk. end is set for the last, after which the verdict is final.
func (b *Body) Add(chunk string, end bool) Verdict {
	switch {
	case b.verdict != Undecided:
		return b.verdict
	case b.encoding == "":
		b.scan(chunk)
	default:
		b.compressed = append(b.compressed, strings.NewReader(chunk))
		if end {
			b.decompress()
		}
	}
	if end {
		b.verdict = cmp.Or(b.verdict, Other)
	}
	return b.verdict
}

func (b *Body) scan(chunk string) { b.verdict = b.scanner.scan(b.text.convert(chunk)) }

func (b *Body) fail(err error) { b.verdict, b.Err = Unreadable, err }

var decompressors = map[string]func(io.Reader) (io.Reader, error){
	"gzip":    func(r io.Reader) (io.Reader, error) { return gzip.NewReader(r) },
	"deflate": func(r io.Reader) (io.Reader, error) { return zlib.NewReader(r) },
}

// decompress scans the compressed body until it has a verdict, and keeps none of the text.
func (b *Body) decompress() {
	reader, err := decompressors[b.encoding](io.MultiReader(b.compressed...))
	b.compressed = nil
	piece := make([]byte, 32<<10)
	for decoded := int64(0); err == nil && b.verdict == Undecided; {
		if decoded > b.maxDecoded {
			b.fail(fmt.Errorf("it decompresses to more than %d bytes", b.maxDecoded))
			return
		}
		var n int
		n, err = reader.Read(piece)
		decoded += int64(n)
		b.scan(string(piece[:n]))
	}
	if b.verdict == Undecided && !errors.Is(err, io.EOF) {
		b.fail(fmt.Errorf("its %s encoding is damaged", b.encoding))
	}
}
