package e2e

import (
	"bufio"
	"io"
	"net/http"
	"testing"
	"time"
)

// These tests are about the other protocols that can share a listener with MCP.

func TestARefusedGRPCCallDoesNotLookLikeASuccess(t *testing.T) {
	r := start(t, setup{policy: `
endpoints: /mcp
rules: [{name: calls, paths: /pkg.Service/Get, rate: 1/hour}, {name: closed, paths: /pkg.Service/Put, rate: 0}]`})
	const grpc = "Content-Type: application/grpc"
	r.send("POST", "/pkg.Service/Get", "\x00", grpc).hasHeader("Grpc-Status", "")
	r.send("POST", "/pkg.Service/Get", "\x00", grpc).hasHeader("Grpc-Status", "14")
	r.send("POST", "/pkg.Service/Put", "\x00", grpc).hasHeader("Grpc-Status", "7")
}

// A client sends nothing after such a head until it has the answer, so no rule can wait for its body.
func TestAnUpgradeIsJudgedByItsHeaders(t *testing.T) {
	const manager = "stat_prefix: mcp\n"
	r := start(t, setup{
		policy: "endpoints: /mcp\nrules: [{name: size, paths: /socket, body: 1KB}, {name: calls, paths: /socket, rate: 1/hour}]",
		edits:  []string{manager, manager + "          upgrade_configs: [{upgrade_type: websocket}]\n"},
		server: func(c *call) { c.w.WriteHeader(http.StatusTeapot) },
	})
	for _, c := range []struct {
		path   string
		status int
	}{{"/socket", http.StatusTeapot}, {"/socket", http.StatusTooManyRequests}, {"/mcp", http.StatusBadRequest}} {
		conn := r.dial()
		must(t, conn.SetDeadline(time.Now().Add(patience)))
		_, err := io.WriteString(conn, "GET "+c.path+" HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
		must(t, err)
		reply, err := http.ReadResponse(bufio.NewReader(conn), nil)
		must(t, err)
		must(t, reply.Body.Close())
		if reply.StatusCode != c.status {
			t.Errorf("%s got %s, want %d", c.path, reply.Status, c.status)
		}
	}
}
