package mcp

import (
	"cmp"
	"errors"
	"strconv"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"

	"mcplimit/internal/rawjson"
)

// ToolsChanged is the notification after which a list of tools is out of date.
const ToolsChanged = "notifications/tools/list_changed"

// ReplyDepth bounds the nesting of a reply that is edited or kept.
const ReplyDepth = 1000

// Reply is one JSON-RPC message from a server, or the beginning of one.
type Reply struct {
	Raw                   string
	ID                    ID
	Method                string
	Params, Result, Error gjson.Result
	// Ambiguous says why clients could read the message differently, if it has a
	// key that we go by twice or in another letter case.
	Ambiguous error

	fields
}

// fields are the members of a result, or of a task's state, that say what it is.
type fields struct {
	isError, resultType, inputRequests, requestState   rawjson.Span
	task, taskID, result, meta, nextCursor             rawjson.Span
	content, structuredContent, resourceContent, tools rawjson.Span
	messages                                           rawjson.Span
}

func (f *fields) read(s *rawjson.Scanner) gjson.Result {
	start := s.At()
	into := [...]*rawjson.Span{
		&f.content, &f.structuredContent, &f.isError, &f.resultType, &f.inputRequests, &f.requestState,
		&f.task, &f.taskID, &f.result, &f.resourceContent, &f.tools, &f.meta, &f.nextCursor, &f.messages,
	}
	for i := range s.Pick(
		"content", "structuredContent", "isError", "resultType", "inputRequests", "requestState",
		"task", "taskId", "result", "contents", "tools", "_meta", "nextCursor", "messages",
	) {
		*into[i] = s.Skip()
	}
	return s.Since(start).Value()
}

// ParseReply reads the top of any text in one pass, without validating it.
func ParseReply(message string) Reply {
	r, s := Reply{Raw: message}, rawjson.Scan(message)
	keys := []string{"id", "method", "params", "result", "error"}
	for i := range s.Pick(keys...) {
		switch keys[i] {
		case "id":
			r.ID = idOf(s.Skip().Value())
		case "method":
			r.Method = rawjson.Unquote(s.Skip().Raw)
		case "params":
			r.Params = s.Skip().Value()
		case "result":
			r.Result = r.read(&s)
		case "error":
			r.Error = s.Skip().Value()
		}
	}
	if r.Ambiguous = s.Err; r.isTaskNews() && r.Result.Type != gjson.Null {
		r.Ambiguous = errors.New("it is both a response and a task's notification")
	} else if r.isTaskNews() {
		s = rawjson.Scan(r.Params.Raw)
		r.read(&s)
		r.Ambiguous = cmp.Or(r.Ambiguous, s.Err)
	}
	return r
}

func (r *Reply) isTaskNews() bool { return strings.HasPrefix(r.Method, "notifications/tasks") }

// IsPlainNotification reports whether a message, which may only have begun, is a notification without a task's result.
func (r *Reply) IsPlainNotification() bool {
	return strings.HasPrefix(r.Method, "notifications/") && r.ID == "" && !r.IsResponse() && !r.isTaskNews()
}

// IsResponse reports whether the message answers a request of the client's.
func (r *Reply) IsResponse() bool { return r.Result.Exists() || r.Error.Exists() }

// Failed reports whether the server says that the call failed.
func (r *Reply) Failed() bool { return r.Error.Type != gjson.Null || r.isError.Raw == "true" }

// NeedsInput reports whether the result asks the client to call again with more.
func (r *Reply) NeedsInput() bool {
	return r.hasType("input_required") || r.inputRequests.Opens('{') || r.requestState.Opens('"') && r.requestState.Raw != `""`
}

func (r *Reply) hasType(name string) bool { return rawjson.Unquote(r.resultType.Raw) == name }

// Task returns the id of the task that the result is a handle for, or "".
func (r *Reply) Task() string {
	switch {
	case r.task.Opens('{'):
		return rawjson.Member(r.task.Value(), "taskId").Str
	case r.hasType("task"):
		return rawjson.Unquote(r.taskID.Raw)
	}
	return ""
}

// TaskResult returns where a task's state, as tasks/get and notifications/tasks
// send it, holds the finished call's result, and the task's id. The path is nil
// for any other message.
func (r *Reply) TaskResult() (rawjson.Path, string) {
	switch id := rawjson.Unquote(r.taskID.Raw); {
	case r.taskID.Raw == "" || !r.result.Opens('{'):
	case r.isTaskNews():
		return rawjson.Path{"params", "result"}, id
	default:
		return rawjson.Path{"result", "result"}, id
	}
	return nil, ""
}

// Finished returns the result that TaskResult leads to, as a reply of its own.
func (r *Reply) Finished() (inner Reply) {
	s := rawjson.Scan(r.result.Raw)
	inner.Result = inner.read(&s)
	return inner
}

// IsToolResult reports whether the result has the form of a tool's.
func (r *Reply) IsToolResult() bool { return r.content.Opens('[') || r.structuredContent.Raw != "" }

// IsToolList reports whether a client could take the result for a tools/list page.
func (r *Reply) IsToolList() bool { return r.tools.Opens('[') }

// IsLastPage reports whether a page of a list names no further one.
func (r *Reply) IsLastPage() bool { return !r.nextCursor.Opens('"') || r.nextCursor.Raw == `""` }

// Tools returns the list in a tools/list page.
func (r *Reply) Tools() rawjson.Span { return r.tools }

// WithMeta returns a response with its result's _meta, which is "null" if there is none, as change makes it.
// The rest, which may be large, is not read again.
func (r *Reply) WithMeta(change func(meta string) string) string {
	meta, result := change(cmp.Or(r.meta.Raw, "null")), rawjson.Span{Raw: r.Result.Raw, Index: r.Result.Index}
	switch {
	case !result.Opens('{') || !strings.HasSuffix(result.Raw, "}"):
		return r.Raw
	case r.meta.Raw != "":
		return rawjson.Splice(r.Raw, rawjson.Edit{Old: r.meta, New: meta})
	}
	return rawjson.Splice(r.Raw, rawjson.Append(result, `"_meta":`+meta))
}

// Carried returns the bytes of the members that hold a finished call's data.
func (r *Reply) Carried() int {
	return len(r.content.Raw) + len(r.structuredContent.Raw) + len(r.resourceContent.Raw) + len(r.messages.Raw)
}

// Substance returns the parts of a response that make it the same answer as
// another: all but its id and metadata.
func (r *Reply) Substance() []string {
	parts := []string{r.Error.Raw}
	for _, f := range rawjson.Open(r.Result.Raw) {
		if f.Name != "_meta" {
			parts = append(parts, f.Name, f.Value)
		}
	}
	return parts
}

// ResultMessage returns a response that carries result.
func ResultMessage(id ID, result string) string {
	return `{"jsonrpc":"2.0","id":` + string(id) + `,"result":` + result + `}`
}

// ErrorMessage returns a response that carries an ErrorObject.
func ErrorMessage(id ID, errorObject string) string {
	return `{"jsonrpc":"2.0","id":` + string(id) + `,"error":` + errorObject + `}`
}

// ErrorObject returns a JSON-RPC error. data is JSON, or "" for none.
func ErrorObject(code int, message, data string) string {
	if data != "" {
		data = `,"data":` + data
	}
	return `{"code":` + strconv.Itoa(code) + `,"message":` + rawjson.Quote(message) + data + `}`
}

// ToolError returns a tool result with isError. structured is JSON, or "" for none.
func ToolError(text, structured, meta string) string {
	if structured != "" {
		structured = `,"structuredContent":` + structured
	}
	return `{"content":[` + textBlock(rawjson.Quote(text)) + `]` + structured + `,"isError":true,"_meta":` + meta + `}`
}

func textBlock(quoted string) string { return `{"type":"text","text":` + quoted + `}` }

// OfTask says in a response to tasks/result which task it is of, as it must.
func OfTask(message, task string) string {
	message, _ = rawjson.Set(message, rawjson.Path{"result", "_meta", "io.modelcontextprotocol/related-task", "taskId"}, rawjson.Quote(task))
	return message
}

// Complete gives a result the resultType that modern clients insist on.
func Complete(result string) string {
	return rawjson.SetMissing(result, rawjson.Path{"resultType"}, `"complete"`)
}

// AsNumber returns the numeric id that clients take a string id for, or "".
// The TypeScript clients convert it with Number, and the Python ones with int.
func (id ID) AsNumber() ID {
	if !strings.HasPrefix(string(id), `"`) {
		return ""
	}
	text := strings.TrimFunc(rawjson.Unquote(string(id)), func(c rune) bool { return unicode.IsSpace(c) || c == '\uFEFF' })
	text = cmp.Or(strings.ReplaceAll(text, "_", ""), "0")
	decimal, err := strconv.ParseFloat(text, 64)
	if err == nil {
		return ID(strconv.FormatFloat(decimal, 'f', -1, 64))
	}
	withBase, err := strconv.ParseInt(text, 0, 64)
	if err == nil {
		return ID(strconv.FormatInt(withBase, 10))
	}
	return ""
}
