// Package mcp reads and writes the Model Context Protocol as it travels over
// HTTP: JSON-RPC messages, server-sent events and tool results. It knows
// nothing of limits.
package mcp

import (
	"encoding/base64"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"strings"

	"mcplimit/internal/rawjson"
)

// Media types of MCP replies.
const (
	JSON        = "application/json"
	EventStream = "text/event-stream"
)

// Header is one HTTP header, with its name in lower case.
type Header struct{ Name, Value string }

// Headers are the headers of a request or reply, pseudo-headers included.
type Headers []Header

// Get returns the first value of a header, or "".
func (h Headers) Get(name string) string {
	for i := range h {
		if h[i].Name == name {
			return h[i].Value
		}
	}
	return ""
}

// Values returns every value of a header.
func (h Headers) Values(name string) (values []string) {
	for i := range h {
		if h[i].Name == name {
			values = append(values, h[i].Value)
		}
	}
	return values
}

// Session returns the session id, which only the initialize era has.
func (h Headers) Session() string { return h.Get("mcp-session-id") }

// Version returns the protocol revision that the request names.
func (h Headers) Version() string { return h.Get("mcp-protocol-version") }

// OpensTunnel reports whether the request asks to turn its connection over to another protocol.
func (h Headers) OpensTunnel() bool {
	if method := h.Get(":method"); method != http.MethodGet {
		return method == http.MethodConnect
	}
	return h.Get("upgrade") != "" && strings.Contains(strings.ToLower(h.Get("connection")), "upgrade") &&
		h.Get("content-length") == "" && h.Get("transfer-encoding") == ""
}

// CheckEncoding fails if the headers would make a server decode the body as
// anything but the UTF-8 that we read.
func (h Headers) CheckEncoding() error {
	for _, header := range h {
		switch header.Name {
		case "content-encoding":
			if header.Value != "" && !strings.EqualFold(header.Value, "identity") {
				return errors.New("it has a Content-Encoding; send it uncompressed")
			}
		case "content-type":
			if !strings.Contains(header.Value, ";") {
				continue
			}
			_, params, err := mime.ParseMediaType(header.Value)
			if err != nil {
				return errors.New("its Content-Type is malformed")
			}
			// An extended parameter (charset*=) hides the plain one from mime, but not from servers.
			charset, named := params["charset"]
			if named && !strings.EqualFold(charset, "utf-8") && !strings.EqualFold(charset, "utf8") ||
				strings.Count(strings.ToLower(header.Value), "charset") > 1 {
				return errors.New("its charset is not UTF-8")
			}
		}
	}
	return nil
}

// ErrHeaderMismatch marks routing headers that contradict the body.
var ErrHeaderMismatch = errors.New("a header contradicts the body")

// CheckRouting fails if Mcp-Method or Mcp-Name says something other than the
// body. Missing headers are the server's to judge.
func (h Headers) CheckRouting(r *Request) error {
	for _, header := range h {
		var want string
		switch header.Name {
		case "mcp-method":
			want = r.Method
		case "mcp-name":
			want = r.Name
		}
		if want != "" && decodeHeader(header.Value) != want {
			return fmt.Errorf("%w: %s does not say %q", ErrHeaderMismatch, header.Name, rawjson.Clip(want))
		}
	}
	return nil
}

// decodeHeader undoes the =?base64?…?= form of values that a header cannot hold.
func decodeHeader(value string) string {
	if inner, ok := strings.CutPrefix(value, "=?base64?"); ok {
		if inner, ok = strings.CutSuffix(inner, "?="); ok {
			if decoded, err := base64.StdEncoding.DecodeString(inner); err == nil {
				return string(decoded)
			}
		}
	}
	return value
}
