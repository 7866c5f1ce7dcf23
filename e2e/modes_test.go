package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

func modes(request, response string) []string {
	return []string{
		"request_body_mode: BUFFERED", "request_trailer_mode: SEND\n                request_body_mode: " + request,
		"response_body_mode: FULL_DUPLEX_STREAMED", "response_body_mode: " + response,
		"per_connection_buffer_limit_bytes: 262144", "per_connection_buffer_limit_bytes: 1048576", // for a buffered response
		"initial_stream_window_size: 262144", "initial_stream_window_size: 1048576",
	}
}

const modePolicy = `
endpoints: /mcp
rules:
  - {name: calls, tools: once, rate: 1/hour}
  - {name: waits, tools: waits, paths: /waits, rate: 1/200ms, wait: 30s}
  - {name: body, body: 2MiB}
  - {name: bounds, tools: filled, bounds: {limit: {default: 5}}}
  - {name: results, tools: budgeted, result: 300KB, shrink: {shorten: a}}
  - {name: small, tools: small, result: 200}
  - {name: slots, tools: slot, concurrency: 1}
  - {name: time, tools: timed, timeout: 300ms}`

const needsResponse = "response_body_mode to FULL_DUPLEX_STREAMED"

func TestEveryBodyMode(t *testing.T) {
	for _, request := range []string{"BUFFERED", "FULL_DUPLEX_STREAMED"} {
		for _, response := range []string{"FULL_DUPLEX_STREAMED", "STREAMED", "BUFFERED", "NONE"} {
			t.Run(request+" "+response, func(t *testing.T) {
				if request != "BUFFERED" || response != "FULL_DUPLEX_STREAMED" { // The module has only one mode.
					onlyExtProc(t)
				}
				r := start(t, setup{policy: modePolicy, edits: modes(request, response)})
				r.checkRequestSide()
				if response == "NONE" {
					for _, tool := range []string{"small", "slot", "timed"} {
						r.call(tool, `{}`).is(500, needsResponse)
					}
					return
				}
				r.checkResponseSide()
				for _, arguments := range []string{`{"hold":true}`, `{"sse":true,"progress":true,"hold":true}`} {
					if got := r.call("timed", arguments); response == "STREAMED" {
						got.is(500, needsResponse)
					} else {
						got.refused("Time limit")
					}
				}
			})
		}
	}
}

func (r *rig) checkRequestSide() {
	body := callOfSize("once", 2<<20)
	r.post(body).ok().check(r.seen.last().body == body, "the body intact")
	r.call("once", `{}`).refused("Rate limit")
	r.post(callOfSize("a", 2<<20+1)).is(413, "2097152")
	r.post(callOfSize("a", 4<<20), "Transfer-Encoding: chunked").is(413, "2097152")
	r.call("filled", `{}`).ok().check(r.seen.last().args.Raw == `{"limit":5}`, "the default")
	times(2, func() { r.call("waits", `{"size":100000}`).ok() })
	body = `{"upload":"` + pad(2<<20) + `"}` // A call would get 404 on these paths.
	for _, path := range []string{"/waits", "/waits", "/plain"} {
		r.send("POST", path, body).is(202, "").check(r.seen.last().body == body, "the plain body intact")
		r.send("GET", path, "").is(202, "")
	}
}

func (r *rig) checkResponseSide() {
	for _, sse := range []bool{false, true} {
		call := func(tool, arguments string) *response {
			return r.post(toolCall("7", tool, fmt.Sprintf(`{"sse":%v,"progress":%[1]v,%s}`, sse, arguments)))
		}
		got := call("budgeted", `"size":300000`)
		got.check(got.message() == answer("7", sized("7", 300_000)), "the result intact")
		call("budgeted", `"result":`+both(`{"a":"`+pad(300_000)+`"}`)).ok().fills(300_000, 10)
		call("small", `"size":201`).refused("201 bytes")
		call("small", `"size":900000`).refused("The call ran")
		times(2, func() { call("slot", `"a":1`).ok() })
	}
	r.call("small", `{"status":500}`).is(500, "<html>")
}

func TestAModeThatHidesRequestsIsAnError(t *testing.T) {
	onlyExtProc(t)
	for _, c := range [][]string{
		{"request_body_mode: BUFFERED", "request_body_mode: NONE", "request_body_mode to BUFFERED"},
		{"request_body_mode: BUFFERED", "request_body_mode: STREAMED", "request_body_mode to BUFFERED"},
		{"request_body_mode: BUFFERED", "request_body_mode: BUFFERED_PARTIAL", "request_body_mode to BUFFERED"},
		{"request_body_mode: BUFFERED", "request_body_mode: BUFFERED\n                request_header_mode: SKIP", "request_header_mode to SEND"},
	} {
		t.Run(c[2], func(t *testing.T) {
			r := start(t, setup{policy: modePolicy, edits: c[:2]})
			r.call("once", `{}`).is(500, c[2])
			r.awaitLog(c[2])
			r.seen.wantCalls(0)
		})
	}
}

func TestHTTP2WithTrailersOnBothSides(t *testing.T) {
	for _, response := range []string{"FULL_DUPLEX_STREAMED", "STREAMED", "BUFFERED"} {
		t.Run(response, func(t *testing.T) {
			edits := append(modes("BUFFERED", response), "{http_protocol_options: {}}", "{http2_protocol_options: {}}")
			r := start(t, setup{policy: modePolicy, edits: edits, server: func(c *call) {
				c.w.Header().Set("Trailer", "X-Done")
				obey(c)
				c.w.Header().Set("X-Done", "yes")
			}})
			protocols := new(http.Protocols)
			protocols.SetUnencryptedHTTP2(true)
			r.client = &http.Client{Transport: &http.Transport{Protocols: protocols}}
			r.trailer = http.Header{"X-Sent": {"yes"}}
			r.call("once", `{}`).ok()
			r.call("once", `{}`).refused("Rate limit")
			r.checkResponseSide()
		})
	}
}

func TestRepliesOfEnvoysOwnPassUnchanged(t *testing.T) {
	r := start(t, setup{policy: `rules: [{name: results, result: 10}, {name: slots, concurrency: 1}]`, jwt: true, edits: []string{`{socket_address: {address: "127.0.0.1", port_value: 3000}}`, "{pipe: {path: nobody.sock}}"}})
	r.call("a", `{}`).is(401, "Jwt is missing")
	times(2, func() { r.call("a", `{}`, bearer(`"sub":"a"`)).is(503, "upstream connect error") })
}

func TestTheAccessLogHasTheLastRefusalAlone(t *testing.T) {
	r := start(t, setup{policy: `rules: [{name: calls, rate: 1/hour, shadow: true}, {name: size, result: 200}]`})
	r.call("a", `{}`).ok()
	r.call("a", `{"size":500}`).refused(`"size"`)
	r.eventually("the access log", func() bool { return strings.Contains(r.read("envoy.log"), `"rule":"size"`) })
	if log := r.read("envoy.log"); strings.Contains(log, `"retry_after":3`) {
		t.Error(log)
	}
}
