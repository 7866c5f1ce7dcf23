package refusal

import (
	"net/http"
	"testing"
	"time"

	"github.com/tidwall/gjson"
)

func TestAChallengeNamesItsScopesOnce(t *testing.T) {
	for _, c := range []struct {
		status        int
		written, want string
	}{
		{401, "Bearer", `Bearer scope="a b"`},
		{401, `Bearer scope="all"`, `Bearer scope="all"`},
		{403, "Bearer", `Bearer error="insufficient_scope", scope="a b"`},
		{403, `Bearer error="x", realm="r", Scope="c, d"`, `Bearer error="insufficient_scope", scope="a b", realm="r"`},
	} {
		f := Facts{Status: c.status, Challenge: c.written, Scopes: []string{"a", "b"}, Shape: shape(t, "{tool_error: {text: a}}")}
		reply := f.Render(toolCall)
		if got := reply.Headers.Get("www-authenticate"); got != c.want || reply.Status != c.status {
			t.Errorf("%+v: got %d with %s", c, reply.Status, got)
		}
	}
}

func TestATextCanRepeatItsStructuredCopy(t *testing.T) {
	f := overRate(shape(t, `{tool_error: {text: "{structured}", structured: {tool: "{tool}", wait: "{retry_after}"}}}`))
	f.Tool = `"{structured}`
	result := gjson.Get(f.Render(toolCall).Body, "result")
	const want = `{"tool":"\"{structured}","wait":2}`
	if result.Get("content.0.text").Str != want || result.Get("structuredContent").Raw != want {
		t.Errorf("got %s", result.Raw)
	}
}

func TestAWaitWithoutAnAllowanceHasOnlyRetryAfter(t *testing.T) {
	f := Facts{Status: http.StatusServiceUnavailable, Limit: 5, Wait: time.Minute, Shape: &Shape{Form: HTTP}}
	headers := f.Render(toolCall).Headers
	if headers.Get("retry-after") != "60" || headers.Get("ratelimit-limit") != "" {
		t.Errorf("got %v", headers)
	}
}
