package exchange

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"mcplimit/engine/body"
	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
)

// This file reads a response's Content-Type as clients do.

// labelOf returns what a Content-Type says of the body's framing.
func labelOf(contentType string) body.Label {
	media := strings.ToLower(strings.TrimSpace(contentType))
	essence, _, _ := strings.Cut(media, ";")
	switch {
	case strings.HasPrefix(essence, mcp.EventStream):
		return body.LabelEvents
	case strings.Contains(essence, "json"):
		return body.LabelJSON
	}
	return body.LabelOther
}

// opensStream reports whether a request is a client's GET for an event stream.
// Clients read the response to that as events, whatever its Content-Type is.
func opensStream(message *mcp.Request, headers mcp.Headers) bool {
	if message.Method != http.MethodGet || message.ID != "" {
		return false
	}
	accept := strings.ToLower(strings.Join(headers.Values("accept"), ","))
	return strings.Contains(accept, mcp.EventStream) || headers.Session() != "" || headers.Get("last-event-id") != ""
}

var (
	charsetParameter = regexp.MustCompile(`(?i)charset[^=;]*=[\s"']*([^\s"';,]*)`)
	// In these charsets all that frames an event or a JSON value is spelt as in UTF-8.
	harmlessCharsets = []string{"", "utf-8", "utf8", "us-ascii", "ascii", "iso-8859-1", "latin1", "windows-1252"}
)

// checkCharset fails if clients would decode an event stream differently. The
// Python clients obey its charset, and the others always read UTF-8.
func checkCharset(contentType string) error {
	if !strings.Contains(contentType, ";") {
		return nil
	}
	for _, match := range charsetParameter.FindAllStringSubmatch(contentType, -1) {
		if !slices.Contains(harmlessCharsets, strings.ToLower(match[1])) {
			return fmt.Errorf("its event stream has the charset %q, which only some clients obey", rawjson.Clip(match[1]))
		}
	}
	return nil
}
