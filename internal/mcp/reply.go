package mcp

import (
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"mcplimit/internal/rawjson"
)

// ReplyDepth bounds the nesting of a reply that is edited or kept.
const ReplyDepth = 1000

// Reply is one JSON-RPC message from a server, or the beginning of one.
type Reply struct {
	Raw                   string
	ID                    ID
	Method                string
	Params, Result, Error gjson.Result

	opened rawjson.Object
}

// ParseReply reads the top level of any text, without validating it.
func ParseReply(message string) Reply {
	r := Reply{Raw: message}
	if parsed := gjson.Parse(message); parsed.IsObject() {
		parsed.ForEach(func(key, value gjson.Result) bool {
			switch key.Str {
			case "id":
				r.ID = idOf(value)
			case "method":
				r.Method = value.Str
			case "params":
				r.Params = value
			case "result":
				r.Result = value
			case "error":
				r.Error = value
			}
			return true
		})
	}
	return r
}

// ParsePartial reads a message of which only the beginning has arrived. Its
// sizes are at most PartialSlack above those of the whole message.
func ParsePartial(beginning string) Reply {
	return ParseReply(beginning + ` "`) // closes a string that is still open
}

// PartialSlack is the most that ParsePartial adds to a size.
const PartialSlack = 8

// IsResponse reports whether the message answers a request of the client's.
func (r *Reply) IsResponse() bool { return r.Result.Exists() || r.Error.Exists() }

// Failed reports whether the server says that the call failed.
func (r *Reply) Failed() bool {
	return r.Error.Type != gjson.Null || r.flag("isError").Type == gjson.True
}

// NeedsInput reports whether the result asks the client to call again with more.
func (r *Reply) NeedsInput() bool {
	return r.flag("resultType").Str == "input_required" || r.flag("inputRequests").IsObject() || r.flag("requestState").Str != ""
}

// Task returns the id of the task that the result is a handle for, or "".
func (r *Reply) Task() string {
	if task := r.flag("task"); task.IsObject() {
		return rawjson.Member(task, "taskId").Str
	}
	if id := r.flag("taskId").Str; id != "" && r.flag("resultType").Str == "task" {
		return id
	}
	return ""
}

// TaskResult returns where a task's state, as tasks/get and notifications/tasks
// send it, holds the finished call's result, and the task's id. The path is nil
// for any other message.
func (r *Reply) TaskResult() (rawjson.Path, string) {
	holder, id := "result", r.flag("taskId")
	state := r.Result
	if strings.HasPrefix(r.Method, "notifications/tasks") {
		holder, id, state = "params", rawjson.Member(r.Params, "taskId"), r.Params
	}
	if !id.Exists() || r.IsToolResult() || !rawjson.Member(state, "result").IsObject() {
		return nil, ""
	}
	return rawjson.Path{holder, "result"}, id.Str
}

// IsToolResult reports whether the result has the form of a tool's.
func (r *Reply) IsToolResult() bool {
	return r.flag("content").IsArray() || r.flag("structuredContent").Exists()
}

// IsToolList reports whether the result has the form of a tools/list page.
func (r *Reply) IsToolList() bool { return r.flag("tools").IsArray() && !r.IsToolResult() }

// members opens the result, the first time that anything is asked about it.
func (r *Reply) members() rawjson.Object {
	if r.opened == nil {
		r.opened = rawjson.Open(r.Result.Raw)
	}
	return r.opened
}

func (r *Reply) flag(name string) gjson.Result { return gjson.Parse(r.members().Get(name)) }

// Substance returns the parts of a response that make it the same answer as
// another: all but its id and metadata.
func (r *Reply) Substance() []string {
	parts := []string{r.Error.Raw}
	for _, f := range r.members() {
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

// Complete gives a result the resultType that modern clients insist on.
func Complete(result string) string {
	return rawjson.SetMissing(result, rawjson.Path{"resultType"}, `"complete"`)
}
