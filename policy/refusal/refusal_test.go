package refusal

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"mcplimit/policy/conf"
)

func shape(t *testing.T, text string) *Shape {
	t.Helper()
	doc, root := conf.Read("test.yaml", []byte("own: "+text))
	shapes := ReadShapes(root)
	if problems := doc.Problems(); problems != nil {
		t.Fatal(problems)
	}
	return shapes["own"]
}

func overRate(shape *Shape) *Facts {
	return &Facts{
		Rule: "calls", Status: http.StatusTooManyRequests, Message: "Too many.", Tool: "search", Shape: shape,
		Limit: 30, Used: 30, Wait: 1500 * time.Millisecond, Window: time.Minute, At: time.Unix(0, 0),
	}
}

var toolCall = Target{Endpoint: true, ID: "7", Tool: true}

func TestTheNearestFormThatCanBeDeliveredIsSent(t *testing.T) {
	const (
		toolError = "result.isError"
		rpcError  = "error.code"
	)
	status := shape(t, "{http: {status: 429, body: {own: true}}}")
	for name, c := range map[string]struct {
		shape  *Shape
		to     Target
		status int
		has    string
	}{
		"a tool call":                 {nil, toolCall, 200, toolError},
		"another method":              {nil, Target{Endpoint: true, ID: "7"}, 200, rpcError},
		"a notification":              {nil, Target{Endpoint: true}, 429, rpcError},
		"a plain request":             {nil, Target{}, 429, rpcError},
		"a status":                    {status, toolCall, 429, "own"},
		"a status after the headers":  {status, Target{Endpoint: true, ID: "7", Tool: true, Begun: true}, 200, toolError},
		"an error with status 200":    {shape(t, "{rpc_error: {status: 200}}"), Target{}, 429, rpcError},
		"a tool error for a resource": {shape(t, "{tool_error: {text: No.}}"), Target{Endpoint: true, ID: "7"}, 200, rpcError},
	} {
		reply := overRate(c.shape).Render(c.to)
		if reply.Status != c.status || !gjson.Get(reply.Body, c.has).Exists() {
			t.Errorf("%s gets %+v", name, reply)
		}
		if hasWait := reply.Headers.Get("retry-after") == "2"; hasWait != (c.status != http.StatusOK) {
			t.Errorf("%s has the headers %v", name, reply.Headers)
		}
	}
}

func TestPlaceholdersKeepTheirTypes(t *testing.T) {
	own := shape(t, `{http: {body: {wait: "{retry_after}", text: "{used} of {limit}", at: "{resets_at}", other: "{x}"}}}`)
	const want = `{"wait":2,"text":"30 of 30","at":"1970-01-01T00:00:02Z","other":"{x}"}`
	if got := overRate(own).Render(toolCall).Body; got != want {
		t.Errorf("got %s", got)
	}
}

func TestWhatACallerSentStaysText(t *testing.T) {
	facts := overRate(shape(t, `{http: {body: {tool: "{tool}"}, headers: {x-tool: "{tool}"}}}`))
	facts.Tool = "a\",\"b\":\"{rule}\r\nSet-Cookie: c"
	reply := facts.Render(toolCall)
	var body struct{ Tool string }
	if err := json.Unmarshal([]byte(reply.Body), &body); err != nil || body.Tool != facts.Tool {
		t.Errorf("the body is %s (%v)", reply.Body, err)
	}
	if header := reply.Headers.Get("x-tool"); strings.ContainsAny(header, "\r\n") || !strings.Contains(header, "{rule}") {
		t.Errorf("the header is %q", header)
	}
}
