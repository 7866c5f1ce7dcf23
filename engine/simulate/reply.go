package simulate

import (
	"net/http"
	"strings"

	"github.com/tidwall/gjson"

	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
)

// Reply is an HTTP response.
type Reply struct {
	Status  int
	Headers mcp.Headers
	Body    string
}

// Success returns a reply that carries a JSON-RPC result.
func Success(result string) Reply {
	return Reply{Status: http.StatusOK, Body: mcp.ResultMessage(ID, result)}
}

// TextResult returns a tool result of one text, with more members if rest has any.
func TextResult(text, rest string) string {
	return `{"content":[{"type":"text","text":` + rawjson.Quote(text) + `}]` + rest + `}`
}

// Failed is the member that makes a tool result an error.
const Failed = `,"isError":true`

// Sized returns a reply with a tool's text, whose message has size bytes if it can be that small.
func Sized(size int, rest string) Reply {
	return Success(TextResult(strings.Repeat("x", max(size-len(Success(TextResult("", rest)).Body), 0)), rest))
}

// Text returns what a reply says: a tool result's texts, an error's message, or else its body.
func (r *Reply) Text() string {
	var texts []string
	for _, at := range rawjson.Find(r.Body, rawjson.Path{"result", "content", rawjson.Each, "text"}) {
		texts = append(texts, at.Value.Str)
	}
	if message := gjson.Get(r.Body, "error.message"); message.Exists() {
		return message.Str
	} else if texts == nil {
		return r.Body
	}
	return strings.Join(texts, "\n")
}

// Tools returns the names in a tools/list reply.
func (r *Reply) Tools() []string {
	names := []string{}
	for _, at := range rawjson.Find(r.Body, rawjson.Path{"result", "tools", rawjson.Each, "name"}) {
		names = append(names, at.Value.Str)
	}
	return names
}
