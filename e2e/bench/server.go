package main

import (
	"io"
	"net/http"
	"strconv"
)

// ServeHTTP is the MCP server, which gives every request the job's result.
func (j *job) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	before, after := `{"jsonrpc":"2.0","id":`+r.Header.Get("X-Id")+`,"result":`, `}`
	if w.Header().Set("Content-Type", "application/json"); j.sse {
		w.Header().Set("Content-Type", "text/event-stream")
		before, after = "event: message\ndata: "+before, after+"\n\n"
	} else {
		w.Header().Set("Content-Length", strconv.Itoa(len(before)+len(j.result)+len(after)))
	}
	for _, part := range []string{before, j.result, after} {
		_, _ = io.WriteString(w, part) //nolint:gosec // JSON, for the benchmark's own client; it fails only if the result has been refused
	}
	if j.sse {
		_ = http.NewResponseController(w).Flush()
	}
}
