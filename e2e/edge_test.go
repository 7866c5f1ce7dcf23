package e2e

import (
	"fmt"
	"io"
	"net"
	"regexp"
	"strconv"
	"sync"
	"testing"
)

// wantEnvoyWithinItsMemory checks the most that Envoy has ever held.
func (r *rig) wantEnvoyWithinItsMemory() {
	r.Helper()
	status := readFile(r, fmt.Sprintf("/proc/%d/status", r.envoy.Pid()))
	kib, err := strconv.Atoi(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindStringSubmatch(status)[1])
	must(r, err)
	r.Logf("Envoy's peak: %d MiB", kib>>10)
	if kib>>10 >= 250 {
		r.Error("Envoy held 250 MiB or more")
	}
}

func TestUnfinishedBodiesDoNotFillEnvoy(t *testing.T) {
	r := start(t, setup{policy: anyCalls})
	body := toolCall("1", "a", `{"a":"`+pad(16_000_000)+`"}`)
	unfinished := postHead("1.1", "Host: a\r\n", len(body)) + body[:len(body)-1]
	var senders sync.WaitGroup
	for range 30 {
		conn := r.dial()
		senders.Go(func() { _, _ = io.WriteString(conn, unfinished) }) // most are refused on the way
	}
	senders.Wait()
	r.call("a", `{}`).ok()
	r.wantEnvoyWithinItsMemory()
}

func TestResultsThatNobodyReadsDoNotFillEnvoy(t *testing.T) {
	result := text(pad(15_000_000))
	for name, rule := range map[string]string{"passed": "concurrency: 100", "checked": "result: 16MiB"} {
		t.Run(name, func(t *testing.T) {
			r := start(t, setup{policy: "endpoints: /mcp\nrules: [{name: a, " + rule + "}]", server: func(c *call) {
				if c.tool == "large" {
					c.result(result)
					return
				}
				obey(c)
			}})
			body := toolCall("1", "large", `{}`)
			for range 30 {
				conn := r.dial()
				must(t, conn.(*net.TCPConn).SetReadBuffer(64<<10))
				_, err := io.WriteString(conn, postHead("1.1", "Host: a\r\n", len(body))+body)
				must(t, err)
				_, _ = conn.Read(make([]byte, 1)) // waits until the reply has begun, or Envoy has hung up
			}
			r.eventually("another call to be served", func() bool { return r.call("a", `{}`).text() == "ok" })
			r.wantEnvoyWithinItsMemory()
		})
	}
}
