package e2e

import (
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"

	collectorv1 "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	commonv1 "go.opentelemetry.io/proto/otlp/common/v1"
	"google.golang.org/protobuf/proto"
)

// collector takes OTLP over HTTP, and keeps each span as a line of text.
type collector struct {
	mu    sync.Mutex
	spans []string
}

func (c *collector) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var batch collectorv1.ExportTraceServiceRequest
	if body, err := io.ReadAll(r.Body); err != nil || r.URL.Path != "/v1/traces" || proto.Unmarshal(body, &batch) != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, group := range batch.GetResourceSpans() {
		for _, s := range group.GetScopeSpans()[0].GetSpans() {
			line := fmt.Sprintf("[%s] %s parent=%x-%s state=%s ms=%d %s [%s]", s.GetName(), s.GetKind(), s.GetTraceId(), hex.EncodeToString(s.GetParentSpanId()),
				s.GetTraceState(), (s.GetEndTimeUnixNano()-s.GetStartTimeUnixNano())/1e6, s.GetStatus().GetCode(), s.GetStatus().GetMessage())
			for _, link := range s.GetLinks() {
				line += fmt.Sprintf(" link=%x-%x", link.GetTraceId(), link.GetSpanId())
			}
			c.spans = append(c.spans, line+pairs(s.GetAttributes())+pairs(group.GetResource().GetAttributes())+" header="+r.Header.Get("X-Key"))
		}
	}
}

func pairs(attributes []*commonv1.KeyValue) string {
	var out strings.Builder
	for _, a := range attributes {
		if fmt.Fprintf(&out, " %s=%s", a.GetKey(), a.GetValue().GetStringValue()); a.GetValue().GetIntValue() != 0 {
			fmt.Fprint(&out, a.GetValue().GetIntValue())
		}
	}
	return out.String()
}

func (c *collector) all() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return strings.Join(c.spans, "\n") + "\n"
}

// want looks for the one span with this name, which must hold each phrase and none that begins with "!".
func (c *collector) want(t *testing.T, name string, phrases ...string) {
	t.Helper()
	span := linesWith(c.all(), "["+name+"]")
	if strings.Count(span, "\n") != 1 {
		t.Errorf("want one span named %s in:\n%s", name, c.all())
		return
	}
	for _, phrase := range phrases {
		if words, absent := strings.CutPrefix(phrase, "!"); strings.Contains(span, words) == absent {
			t.Errorf("%q does not hold of %s", phrase, span)
		}
	}
}

// The test is not parallel, since the filter takes its environment from the test's.
func TestSpansContinueTheCallersTrace(t *testing.T) {
	const header, meta = "0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331", "4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7"
	var c collector
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "http://"+serve(t, &c))
	t.Setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-key=k")
	t.Setenv("OTEL_SERVICE_NAME", "limits")
	r := startNow(t, setup{policy: `{name: tools, rules: [{name: none, tools: refused, rate: 0}, {name: trial, tools: shadowed, rate: 0, shadow: true}, {name: time, tools: slow, timeout: 1s}]}`})
	r.call("untraced", `{}`, "Traceparent: 00-"+header+"-01").ok()
	r.flags = []string{"--trace"}
	r.restart(syscall.SIGTERM)

	r.post(toolCall(`"x"`, "header", `{"password":"hunter2"}`), "Traceparent: 00-"+header+"-01", "Tracestate: a=b", "Mcp-Protocol-Version: 2025-06-18", "Mcp-Session-Id: hunter2").ok()
	sent := rpc("7", "tools/call", `{"name":"meta","_meta":{"traceparent":"00-`+meta+`-01"}}`)
	if r.post(sent, "Traceparent: 00-"+header+"-01").ok(); r.seen.last().body != sent {
		t.Errorf("the server got %s", r.seen.last().body)
	}
	r.post(rpc("8", "tools/call", `{"name":"garbled","_meta":{"traceparent":"00-zz"}}`), "Traceparent: 00-"+header+"-01", "Mcp-Protocol-Version: \xff").ok()
	r.call("unsampled", `{}`, "Traceparent: 00-"+header+"-00").ok()
	r.call("refused", `{}`).refused("")
	r.call("shadowed", `{}`).ok()
	r.call("slow", `{"hold":true}`).refused("Time limit")
	r.call("broken", `{"error":true,"sse":true}`)
	r.call("failed", `{"result":{"isError":true,"content":[]}}`)
	r.call("down", `{"status":503}`)
	r.post(rpc("9", "prompts/get", `{"name":"greet"}`))
	r.post(`{"jsonrpc":"2.0","method":"notifications/initialized"}`).is(202, "")
	r.stopFilter(syscall.SIGTERM) // exports what is left

	c.want(t, "tools/call header", "SPAN_KIND_SERVER parent="+header+" state=a=b", "STATUS_CODE_UNSET", "!link=", "!hunter2", "service.name=limits", "header=k",
		"mcp.method.name=tools/call", "mcp.protocol.version=2025-06-18", "jsonrpc.request.id=x ", "gen_ai.operation.name=execute_tool", "gen_ai.tool.name=header",
		"mcplimit.policy=tools", "mcplimit.decision=allowed", "http.response.status_code=200")
	c.want(t, "tools/call meta", "parent="+meta, "link="+header, "jsonrpc.request.id=7 ")
	c.want(t, "tools/call garbled", "parent="+header, "!link=")
	c.want(t, "tools/call refused", "- state=", `STATUS_CODE_ERROR [The limit "none" does not allow`, "error.type=mcplimit.rate", "mcplimit.rule=none", "mcplimit.decision=refused")
	c.want(t, "tools/call shadowed", "STATUS_CODE_UNSET", "mcplimit.shadow_rule=trial", "!error.type")
	c.want(t, "tools/call slow", "error.type=mcplimit.timeout", "!ms=0 ")
	c.want(t, "tools/call broken", "STATUS_CODE_ERROR [broken]", "error.type=-32603", "rpc.status_code=-32603", "mcplimit.decision=allowed")
	c.want(t, "tools/call failed", "error.type=tool_error")
	c.want(t, "tools/call down", "error.type=503")
	c.want(t, "prompts/get greet", "gen_ai.prompt.name=greet", "!gen_ai.operation.name")
	c.want(t, "notifications/initialized", "!jsonrpc.request.id", "mcplimit.decision=allowed")
	if n := strings.Count(c.all(), "\n"); n != 11 {
		t.Errorf("%d spans:\n%s", n, c.all())
	}
}

func TestACollectorThatHangsDelaysNoCall(t *testing.T) {
	addr := serve(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	}))
	r := start(t, setup{policy: `rules: [{name: calls, rate: 100/hour}]`, flags: []string{"--trace-endpoint", "http://" + addr}})
	times(3, func() { r.call("a", `{}`).ok() })
	r.stopFilter(syscall.SIGTERM)
	r.awaitLog("spans were not exported")
}
