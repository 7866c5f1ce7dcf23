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
	most := 250
	if r.module {
		most += 256 // what --max-held lets mcplimit hold, in the same process
	}
	if kib>>10 >= most {
		r.Errorf("Envoy held %d MiB or more", most)
	}
}

// wantOthersServed checks that a call which has been running all along survives, and that a new one gets in.
func (r *rig) wantOthersServed(running *call, await func() *response) {
	r.Helper()
	r.eventually("another call to be served", func() bool { return r.call("a", `{}`).text() == "ok" })
	running.release()
	await().ok()
	r.wantEnvoyWithinItsMemory()
}

func TestUnfinishedBodiesDoNotFillEnvoy(t *testing.T) {
	// Envoy streams the large bodies to the filter, and buffers the small ones.
	for size, requests := range map[int]int{16_000_000: 30, 60_000: 2000} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			r := start(t, setup{policy: anyCalls})
			running, await := r.holding("a")
			body := toolCall("1", "a", `{"a":"`+pad(size)+`"}`)
			unfinished := postHead("1.1", "Host: a\r\n", len(body)) + body[:len(body)-1]
			var senders sync.WaitGroup
			for range requests {
				conn := r.dial()
				senders.Go(func() { _, _ = io.WriteString(conn, unfinished) }) // most are refused on the way
			}
			senders.Wait()
			r.eventually("the caller's share to be used up", func() bool { return r.metric("refusals_total", "max-held") > 0 })
			r.wantOthersServed(running, await)
		})
	}
}

func TestResultsThatNobodyReadsDoNotFillEnvoy(t *testing.T) {
	result := text(pad(15_000_000))
	for name, rule := range map[string]string{"unchecked": "concurrency: 100", "checked": "result: 16MiB"} {
		t.Run(name, func(t *testing.T) {
			r := start(t, setup{policy: "endpoints: /mcp\nrules: [{name: a, " + rule + "}]", server: func(c *call) {
				if c.tool == "large" {
					c.result(result)
					return
				}
				obey(c)
			}})
			running, await := r.holding("a")
			body := toolCall("1", "large", `{}`)
			for range 30 {
				conn := r.dial()
				must(t, conn.(*net.TCPConn).SetReadBuffer(64<<10))
				_, err := io.WriteString(conn, postHead("1.1", "Host: a\r\n", len(body))+body)
				must(t, err)
				_, _ = conn.Read(make([]byte, 1)) // waits until the reply has begun, or Envoy has hung up
			}
			r.wantOthersServed(running, await)
		})
	}
}
