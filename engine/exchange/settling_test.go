package exchange

import (
	"testing"

	"mcplimit/internal/mcp"
)

// These tests follow the charges of calls that end in unusual ways.

func TestACallThatNeverReachedTheServerIsGivenBackWhateverElseFollowsIt(t *testing.T) {
	for _, other := range []string{"timeout: 1m", "result: 1MB", "concurrency: 1", "rate: 9/s"} {
		w := newWorld(t, "rules: [{name: a, quota: 2/day}, {name: b, "+other+"}]").inSession().allowed(1)
		x, _ := w.send("/mcp", aCall)
		x.ResponseHeaders(w.now, mcp.Headers{{Name: ":status", Value: "503"}, {Name: "content-type", Value: "text/plain"}}, false)
		x.ResponseBody(w.now, "no healthy upstream", true)
		x.Close(w.now)
		w.allowed(1).denied(`"a"`)
	}
}

func (w *world) inSession() *world {
	w.headers = mcp.Headers{{Name: "mcp-session-id", Value: "s"}}
	return w
}
