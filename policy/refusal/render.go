package refusal

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"unicode"

	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
)

// Target is what a refusal answers.
type Target struct {
	Endpoint bool   // an MCP request, not a plain one
	ID       mcp.ID // "" for a notification, a GET, or a body that could not be read
	Tool     bool   // a tool result is expected
	Modern   bool
	// Begun is set once a status can no longer be sent.
	Begun bool
	// Draft10 picks that version of the RateLimit headers, in place of version 6.
	Draft10 bool
}

// Reply is a complete HTTP response.
type Reply struct {
	Status  int
	Headers mcp.Headers
	Body    string
	// Result is set if Body is a JSON-RPC message with a tool result.
	Result bool
}

// unknownID answers a request whose id cannot be known. Sent as text/plain, it
// is the one error that neither hangs a client nor ends its session.
const unknownID mcp.ID = `"mcplimit"`

// Render returns the reply for a target.
func (f *Facts) Render(to Target) Reply {
	shape := f.Shape
	if shape == nil || f.Challenge != "" {
		shape = &Shape{}
	}
	message, data := f.Message, ""
	if shape.text != nil {
		message = shape.text.render(f)
	}
	form := f.form(shape, to)
	if shape.Form != HTTP {
		data = shape.data.render(f)
	}
	r := Reply{Status: http.StatusOK, Headers: mcp.Headers{{Name: "content-type", Value: mcp.JSON}}}
	if form == ToolError {
		r.Body, r.Result = mcp.ResultMessage(to.ID, f.toolResult(message, data, to.Modern)), true
		return r
	}
	failure := mcp.ErrorObject(cmp.Or(shape.code, f.Code, f.Status), message, cmp.Or(data, f.Object().String()))
	r.Status = f.status(shape, form)
	plain := false
	switch {
	case form == HTTP && shape.Form == HTTP && shape.data != nil:
		r.Body, plain = shape.data.render(f), shape.plain
	case to.Endpoint:
		r.Body, plain = mcp.ErrorMessage(cmp.Or(to.ID, unknownID), failure), to.ID == ""
	default:
		r.Body = `{"error":` + failure + `}`
	}
	if plain {
		r.Headers = mcp.Headers{{Name: "content-type", Value: "text/plain; charset=utf-8"}, {Name: "x-content-type-options", Value: "nosniff"}}
	}
	f.addHeaders(&r, shape, to)
	return r
}

// status returns the HTTP status of an error that is sent in this form.
func (f *Facts) status(shape *Shape, form string) int {
	if form != HTTP {
		return cmp.Or(shape.status, http.StatusOK)
	}
	// A 200 that was written for a JSON-RPC error would make an HTTP error look like a success.
	if shape.status == 0 || shape.Form != HTTP && shape.status == http.StatusOK {
		return f.Status
	}
	return shape.status
}

// form returns the shape's form, or the nearest that can be delivered.
func (f *Facts) form(shape *Shape, to Target) string {
	switch {
	case to.Begun && to.Tool && shape.Form != RPCError:
		return ToolError
	case to.Begun:
		return RPCError
	case !to.Endpoint || to.ID == "" || f.Challenge != "" || shape.Form == HTTP:
		return HTTP
	case to.Tool && shape.Form != RPCError:
		return ToolError
	}
	return RPCError
}

func (f *Facts) toolResult(text, structured string, modern bool) string {
	result := mcp.ToolError(text, structured, `{"mcplimit/refusal":`+f.Object().String()+`}`)
	if modern {
		return mcp.Complete(result)
	}
	return result
}

// ToolResult returns the refusal as a bare tool result, to stand inside a task's state.
func (f *Facts) ToolResult() string {
	inner := *f
	if f.Shape != nil && f.Shape.Form == RPCError {
		inner.Shape = &Shape{Form: ToolError, text: f.Shape.text}
	}
	reply := inner.Render(Target{Endpoint: true, ID: unknownID, Tool: true, Modern: true, Begun: true})
	return rawjson.Get(reply.Body, rawjson.Path{"result"}).Raw
}

func (f *Facts) addHeaders(r *Reply, shape *Shape, to Target) {
	if f.Challenge != "" {
		r.Set("www-authenticate", f.challengeHeader())
	}
	if f.Wait > 0 && r.Status != http.StatusOK {
		r.Set("retry-after", integer(Seconds(f.Wait)))
	}
	if f.Wait > 0 && f.Window > 0 && r.Status != http.StatusOK {
		limit := RateLimit{f.Rule, int64(f.Limit), f.remaining(), Seconds(f.Wait), Seconds(f.Window)}
		r.Headers = append(r.Headers, limit.Headers(to.Draft10)...)
	}
	for _, h := range shape.headers {
		r.Set(h.name, strings.Map(func(c rune) rune {
			if unicode.IsControl(c) {
				return ' '
			}
			return c
		}, h.value.render(f)))
	}
}

// Set gives a header a value, in place of any that it had.
func (r *Reply) Set(name, value string) {
	r.Headers = append(slices.DeleteFunc(r.Headers, func(h mcp.Header) bool { return h.Name == name }), mcp.Header{Name: name, Value: value})
}
