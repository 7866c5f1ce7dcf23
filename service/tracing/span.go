package tracing

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
)

// Span follows one request. A nil *Span is one that is not sampled, and ignores everything.
type Span struct {
	span trace.Span
	// failure is the error.type, and description what the span's status says of it.
	failure, description string
}

// Start begins the span of a request that came at began. It returns nil if the
// request is not sampled. The parent is the trace context in params._meta, with
// a link to that of the HTTP request, or else the latter.
func (t *Tracer) Start(began time.Time, headers mcp.Headers, request *mcp.Request) *Span {
	meta := rawjson.Member(request.Params, "_meta")
	parent := remote(rawjson.Member(meta, "traceparent").Str, rawjson.Member(meta, "tracestate").Str)
	carrier := remote(headers.Get("traceparent"), strings.Join(headers.Values("tracestate"), ","))
	title, attributes := describe(headers, request)
	options := []trace.SpanStartOption{trace.WithTimestamp(began), trace.WithSpanKind(trace.SpanKindServer), trace.WithAttributes(attributes...)}
	if !parent.IsValid() {
		parent = carrier
	} else if carrier.IsValid() && carrier.SpanID() != parent.SpanID() {
		options = append(options, trace.WithLinks(trace.Link{SpanContext: carrier}))
	}
	_, span := t.tracer.Start(trace.ContextWithRemoteSpanContext(context.Background(), parent), title, options...)
	if !span.IsRecording() {
		return nil
	}
	return &Span{span: span}
}

// remote reads a W3C trace context. One that is malformed counts as none.
func remote(parent, state string) trace.SpanContext {
	const maxState = 512 // bytes that the standard asks everyone to pass on
	if len(state) > maxState {
		state = ""
	}
	carrier := propagation.MapCarrier{"traceparent": parent, "tracestate": strings.Clone(state)}
	return trace.SpanContextFromContext(propagation.TraceContext{}.Extract(context.Background(), carrier))
}

// describe leaves out what may be secret: arguments, resource URIs and the session's id.
func describe(headers mcp.Headers, request *mcp.Request) (title string, attributes []attribute.KeyValue) {
	add := func(key, value string) {
		if value != "" {
			attributes = append(attributes, attribute.String(key, text(value)))
		}
	}
	add("mcp.method.name", request.Method)
	add("mcp.protocol.version", request.Version(headers))
	add("jsonrpc.request.id", gjson.Parse(string(request.ID)).String())
	add("network.protocol.name", "http")
	switch request.Method {
	case mcp.ToolsCall:
		add("gen_ai.operation.name", "execute_tool")
		add("gen_ai.tool.name", request.Name)
	case "prompts/get":
		add("gen_ai.prompt.name", request.Name)
	default:
		return text(request.Method), attributes
	}
	return request.Method + " " + text(request.Name), attributes
}

// text makes what a peer sent fit for export: short, no slice of its message, and
// valid UTF-8, without which the whole batch could not be encoded.
func text(s string) string { return strings.Clone(strings.ToValidUTF8(rawjson.Clip(s), "\uFFFD")) }

// Status notes the HTTP status of the server's response.
func (s *Span) Status(status int) {
	if s == nil {
		return
	}
	if s.span.SetAttributes(attribute.Int("http.response.status_code", status)); status >= http.StatusInternalServerError {
		s.failure = strconv.Itoa(status)
	}
}

// callerFaults are the JSON-RPC error codes that the conventions do not hold against a server.
var callerFaults = []int64{-32700, -32600, -32601, -32602, -32002}

// Answered notes the server's answer.
func (s *Span) Answered(reply *mcp.Reply) {
	if s == nil || !reply.Failed() {
		return
	}
	if reply.Error.Type == gjson.Null {
		s.failure = "tool_error"
		return
	}
	code := rawjson.Member(reply.Error, "code").Int()
	if s.span.SetAttributes(attribute.String("rpc.status_code", strconv.FormatInt(code, 10))); !slices.Contains(callerFaults, code) {
		s.failure, s.description = strconv.FormatInt(code, 10), text(rawjson.Member(reply.Error, "message").Str)
	}
}

// Waited notes the time that the call spent in a rule's queue.
func (s *Span) Waited(rule string, d time.Duration) {
	if s != nil {
		s.span.SetAttributes(attribute.String("mcplimit.wait.rule", rule), attribute.Float64("mcplimit.wait.duration", d.Seconds()))
	}
}

// Refused notes a refusal by a rule of some kind. One in shadow is no failure.
func (s *Span) Refused(rule, kind, reason string, shadow bool) {
	switch {
	case s == nil:
	case shadow:
		s.span.SetAttributes(attribute.String("mcplimit.shadow_rule", rule))
	default:
		s.span.SetAttributes(attribute.String("mcplimit.rule", rule))
		s.failure, s.description = "mcplimit."+kind, text(reason)
	}
}

// End finishes the span.
func (s *Span) End(now time.Time, policy, decision string) {
	if s == nil {
		return
	}
	if s.span.SetAttributes(attribute.String("mcplimit.policy", policy), attribute.String("mcplimit.decision", decision)); s.failure != "" {
		s.span.SetAttributes(attribute.String("error.type", s.failure))
		s.span.SetStatus(codes.Error, cmp.Or(s.description, s.failure))
	}
	s.span.End(trace.WithTimestamp(now))
}
