package exchange

import (
	"net/http"
	"strings"

	"mcplimit/internal/mcp"
)

// This file recognises Envoy's own reply to a request that certainly never reached the server.

// mayBeUnreached reports whether a response's head could be that of such a reply.
// Envoy adds its server and date headers later, so one that has them has come from upstream.
func mayBeUnreached(status int, headers mcp.Headers) bool {
	return status == http.StatusServiceUnavailable && headers.Get("content-type") == "text/plain" &&
		headers.Get("x-envoy-upstream-service-time")+headers.Get("date")+headers.Get("server") == ""
}

// saysUnreached reports whether the body of that response says that no connection was made. After a
// retry its words differ, and are not accepted, since an earlier try may have reached the server.
func saysUnreached(body string) bool {
	if body == "no healthy upstream" {
		return true
	}
	reason, ok := strings.CutPrefix(body, "upstream connect error or disconnect/reset before headers. reset reason: ")
	if !ok {
		return false
	}
	reason, _, _ = strings.Cut(reason, ",")
	switch reason {
	case "remote connection failure", "local connection failure", "connection timeout", "overflow":
		return true
	}
	return false
}
