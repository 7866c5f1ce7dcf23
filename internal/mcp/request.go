package mcp

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"mcplimit/internal/rawjson"
)

// The methods that need particular handling.
const (
	ToolsCall   = "tools/call"
	ToolsList   = "tools/list"
	Cancelled   = "notifications/cancelled"
	TasksGet    = "tasks/get"
	TasksResult = "tasks/result"
	Listen      = "subscriptions/listen"
)

// modernSince is the first revision without initialize and sessions.
const modernSince = "2026-07-28"

// Request is one JSON-RPC message from a client. Method is empty where the
// message answers a request of the server's.
type Request struct {
	ID     ID
	Method string
	// Name is the tool, prompt, resource URI or task that the method is about.
	Name      string
	Params    gjson.Result
	Arguments gjson.Result
}

// ID is a JSON-RPC id as it was written, or "" for none or null.
type ID string

func idOf(v gjson.Result) ID {
	if v.Type != gjson.String && v.Type != gjson.Number {
		return ""
	}
	return ID(v.Raw)
}

// Value returns a spelling that ids of equal value share, such as 7 and 7e0.
func (id ID) Value() string {
	v := gjson.Parse(string(id))
	if v.Type == gjson.Number {
		return strconv.FormatFloat(v.Num+0, 'f', -1, 64) // adding 0 turns -0 into 0
	}
	return rawjson.Plain(v.Raw)
}

// Same reports whether two ids have the same value.
func (id ID) Same(other ID) bool { return id == other || id.Value() == other.Value() }

// ParseRequest reads one message from JSON that rawjson.Check has accepted. It
// fails on anything that a server could read differently; the ID is set even
// then, where there is one.
func ParseRequest(message gjson.Result) (Request, error) {
	return readRequest(rawjson.Document{Text: message.Raw}, message.Index)
}

// ReadRequest is ParseRequest for a whole body, which it does not have to pass over again.
func ReadRequest(body rawjson.Document) (Request, error) { return readRequest(body, 0) }

func readRequest(message rawjson.Document, index int) (Request, error) {
	start := message.Scan()
	if !start.Opens('{') {
		return Request{}, errors.New("a JSON-RPC message must be an object")
	}
	var m [5]gjson.Result
	var usual [2]gjson.Result
	call := rawjson.Inner{Of: 2, Names: []string{"name", "arguments"}, Values: usual[:]}
	err := message.Members(index, []string{"id", "method", "params", "result", "error"}, m[:], &call)
	id, method := m[0], m[1]
	if !method.Exists() {
		return Request{}, err
	}
	r := Request{ID: idOf(id), Params: m[2]}
	switch {
	case err != nil:
		return r, err
	case !isText(method) || method.Str == "":
		return r, errors.New("its method is not a string of valid text")
	case m[3].Exists() || m[4].Exists():
		return r, errors.New("it has a method beside a result or an error")
	case method.Str == ToolsCall && id.Type != gjson.String && !isSafeInteger(id):
		return r, errors.New("the id of a tools/call must be a string or an integer below 2^53")
	}
	r.Method = method.Str
	return r, r.readParams(usual, call.Err)
}

// readParams is given them as a tool call has them, which spares that a second pass over its arguments.
func (r *Request) readParams(m [2]gjson.Result, err error) error {
	nameKey := "name"
	switch r.Method {
	case ToolsCall, "prompts/get":
	case "resources/read":
		nameKey = "uri"
	case TasksGet, TasksResult, "tasks/cancel", "tasks/update":
		nameKey = "taskId"
	default:
		return rawjson.Members(r.Params, nil, nil)
	}
	if nameKey != "name" {
		m = [2]gjson.Result{}
		err = rawjson.Members(r.Params, []string{nameKey, "arguments"}, m[:])
	}
	if err != nil {
		return err
	}
	if (m[0].Exists() || r.Method == ToolsCall) && !isText(m[0]) {
		return fmt.Errorf("its params.%s is not a string of valid text", nameKey)
	}
	r.Name, r.Arguments = m[0].Str, m[1]
	return nil
}

// isText excludes lone surrogates, which parsers replace in different ways.
func isText(v gjson.Result) bool {
	return v.Type == gjson.String && !strings.ContainsRune(v.Str, utf8.RuneError)
}

func isSafeInteger(v gjson.Result) bool {
	return v.Type == gjson.Number && v.Num == math.Trunc(v.Num) && math.Abs(v.Num) < 1<<53
}

// Tool returns the tool's name, or "" if this is no tool call.
func (r *Request) Tool() string {
	if r.Method != ToolsCall {
		return ""
	}
	return r.Name
}

// NeedsTask reports whether a tool call's client can read only a task or an error in answer, as in revision 2025-11-25.
func (r *Request) NeedsTask(h Headers) bool {
	return r.Method == ToolsCall && rawjson.Member(r.Params, "task").IsObject() && !r.Modern(h)
}

// MayBecomeTask reports whether a tool call asks for a task, or says that its client takes one.
func (r *Request) MayBecomeTask() bool {
	return r.Method == ToolsCall && (rawjson.Member(r.Params, "task").Exists() || strings.Contains(rawjson.Member(r.Params, "_meta").Raw, "tasks"))
}

// CancelledID returns the id that a notifications/cancelled names.
func (r *Request) CancelledID() ID {
	if r.Method != Cancelled {
		return ""
	}
	return idOf(rawjson.Member(r.Params, "requestId"))
}

// Version returns the protocol revision of a request, or "" if it names none.
func (r *Request) Version(h Headers) string {
	if version := h.Version(); version != "" {
		return version
	}
	return rawjson.Get(r.Params.Raw, rawjson.Path{"_meta", "io.modelcontextprotocol/protocolVersion"}).Str
}

// Modern reports whether results for this request need a resultType.
func (r *Request) Modern(h Headers) bool { return r.Version(h) >= modernSince }

var trailingID = regexp.MustCompile(`[,{]\s*"id"\s*:\s*(-?\d+|"[^"\\\x00-\x1f]*")\s*(?:,\s*"jsonrpc"\s*:\s*"2\.0"\s*)?}\s*$`)

// GuessID finds the id of a message that is too large to read, from its first
// and last bytes, which may be any text. It returns "" if the id is in neither.
func GuessID(head, tail string) ID {
	const near = 1024
	id := idOf(rawjson.Member(gjson.Parse(head[:min(len(head), near)]), "id"))
	if m := trailingID.FindStringSubmatch(tail[max(len(tail)-near, 0):]); id == "" && m != nil {
		id = ID(m[1])
	}
	if rawjson.Check(string(id), 1) != nil {
		return ""
	}
	return id
}
