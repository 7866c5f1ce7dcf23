package e2e

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const anyCalls = "endpoints: /mcp\nrules: [{name: calls, rate: 1000/s}]"

// askingFor sends every request with this Host.
type askingFor string

func (host askingFor) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Host = string(host)
	return plainClient.Transport.RoundTrip(request)
}

func TestAServerThatGuardsLoopbackAnswersOnlyForNamedHosts(t *testing.T) {
	r := start(t, setup{
		policy: anyCalls, upstream: goServer(t, "crm", &mcp.StreamableHTTPOptions{Stateless: true}),
		envoyFlags: tokenFlags("--resource", resource, "--host", "Tools.example.com"),
	})
	for host, want := range map[string]int{
		"mcp.example.com": 200, "tools.example.com:8443": 200, "localhost": 200, "rebound.example.net": 403,
	} {
		r.client = &http.Client{Transport: askingFor(host)}
		r.post(rpc("1", "ping", `{}`), bearer(`"sub":"ann"`)).is(want, "")
	}
}

// tellWhere answers every call with the name of the server, and the Host and the target that it was sent.
func tellWhere(name string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, answer("1", text(name+" "+r.Host+" "+r.RequestURI))) //nolint:gosec // JSON, for a test
	})
}

func TestServersBehindOneEnvoyEachHaveTheirPath(t *testing.T) {
	t.Parallel()
	const policy = "endpoints: [/mcp, \"/{server}/mcp\"]\nrules: [{name: calls, tools: once, per: server, rate: 1/hour}]"
	failsToGenerate(t, policy, "given twice", "--upstream", ":3001")
	cert, key := certificate(t, "spiffe://cluster/docs")
	pair, err := tls.X509KeyPair([]byte(cert), []byte(key))
	must(t, err)
	secure := httptest.NewUnstartedServer(tellWhere("docs"))
	secure.TLS = &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS13}
	secure.StartTLS()
	t.Cleanup(secure.Close)
	stranger := httptest.NewTLSServer(tellWhere("stranger"))
	t.Cleanup(stranger.Close)

	b := workbench(t, policy)
	b.write("ca.pem", cert)
	docs := secure.Listener.Addr().String()
	r := startNow(t, setup{policy: policy, config: b.command("envoy", "policy.yaml", "--listen", "127.0.0.1:8080",
		"--upstream", "http://"+serve(t, tellWhere("main"))+"/v1/rpc", "--upstream", "/crm/mcp="+serve(t, tellWhere("crm")),
		"--upstream", "/docs/mcp="+secure.URL+"/mcp", "--upstream-ca", b.dir+"/ca.pem",
		"--upstream", "/untrusted/mcp="+stranger.URL, "--upstream", "/misnamed/mcp=https://localhost:"+port(docs))})
	for path, want := range map[string]string{
		"/mcp":             "main " + r.envoy.Addr + " /v1/rpc",
		"/crm/mcp":         "crm " + r.envoy.Addr + " /crm/mcp",
		"/DOCS/mcp/?a=1":   "docs " + docs + " /mcp?a=1",
		"/crm/../docs/mcp": "docs " + docs + " /mcp",
	} {
		got := r.send("POST", path, toolCall("1", "a", `{}`))
		got.check(got.text() == want, want)
	}
	r.send("POST", "/untrusted/mcp", toolCall("1", "a", `{}`)).is(503, "")
	r.send("POST", "/misnamed/mcp", toolCall("1", "a", `{}`)).is(503, "")
	r.send("POST", "/docs/mcp", toolCall("1", "once", `{}`)).ok()
	r.send("POST", "/docs/mcp", toolCall("1", "once", `{}`)).refused("Rate limit")
	r.send("POST", "/crm/mcp", toolCall("1", "once", `{}`)).ok()
}

func TestThousandsOfEndpointsAreServed(t *testing.T) {
	var endpoints []string
	for i := range 2000 {
		endpoints = append(endpoints, fmt.Sprintf("/%x/tenant-%d/mcp", uint32(i)*2654435761, i))
	}
	r := start(t, setup{jwt: true, policy: "endpoints: [" + strings.Join(endpoints, ", ") + "]\nrules: [{name: calls, rate: 0}]"})
	r.send("POST", endpoints[1999], toolCall("1", "a", `{}`)).is(401, "")
	r.send("POST", endpoints[1999], toolCall("1", "a", `{}`), bearer(`"sub":"ann"`)).refused("calls")
}

// dial connects to Envoy until the test ends.
func (r *rig) dial() net.Conn {
	r.Helper()
	conn, err := new(net.Dialer).DialContext(r.Context(), "tcp", r.envoy.Addr)
	must(r, err)
	r.Cleanup(func() { _ = conn.Close() })
	must(r, conn.SetDeadline(time.Now().Add(2*patience)))
	return conn
}

// postHead returns the head of a POST to /mcp for a body of this size. Each header ends in CRLF.
func postHead(version, headers string, size int) string {
	return fmt.Sprintf("POST /mcp HTTP/%s\r\n%sContent-Type: application/json\r\nContent-Length: %d\r\n\r\n", version, headers, size)
}

func TestWhatStockClientsAndProxiesSendGetsThrough(t *testing.T) {
	r := start(t, setup{policy: anyCalls})
	body := toolCall("1", "a", `{"sse":true}`)
	for name, request := range map[string]string{
		"nginx":             postHead("1.0", "Host: a\r\nConnection: close\r\n", len(body)) + body,
		"HTTP/1.0, no Host": postHead("1.0", "", len(body)) + body,
		"Java":              postHead("1.1", "Host: a\r\nConnection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AA\r\n", len(body)) + body,
		"Apache HttpClient": "GET /mcp HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: TLS/1.2\r\n\r\n",
	} {
		conn := r.dial()
		_, err := io.WriteString(conn, request)
		must(t, err)
		reply, err := http.ReadResponse(bufio.NewReader(conn), nil)
		if err != nil {
			t.Errorf("%s got no reply: %v", name, err)
			continue
		}
		got, err := io.ReadAll(reply.Body)
		must(t, reply.Body.Close())
		if err != nil || reply.StatusCode != http.StatusAccepted && !strings.Contains(string(got), `"text":"ok"`) {
			t.Errorf("%s got %s %s (%v)", name, reply.Status, got, err)
		}
	}
}

func TestAForwardedAddressMayHaveAPort(t *testing.T) {
	for hops, behind := range map[string]string{"1": "", "2": ", 10.0.0.1:80"} {
		t.Run(hops, func(t *testing.T) {
			r := start(t, setup{policy: `rules: [{name: calls, per: address, rate: 1/hour}]`, envoyFlags: []string{"--trusted-hops", hops}})
			from := func(addresses string) *response { return r.call("a", `{}`, "X-Forwarded-For: "+addresses+behind) }
			r.call("a", `{}`).ok()
			from("198.51.100.1:4000").ok()
			from("198.51.100.2:4000").ok()
			from("198.51.100.1").refused("Rate limit")
			from("192.0.2.9:1, 198.51.100.2:4001").refused("Rate limit")
			from("[2001:db8::1]:4000").ok()
			from("2001:db8::1").refused("Rate limit")
		})
	}
}

func TestEnvoyClosesAnIdleConnectionBeforeTheServerWould(t *testing.T) {
	var closed atomic.Bool
	server := httptest.NewUnstartedServer(tellWhere("main"))
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) { closed.Store(state == http.StateClosed) }
	server.Start()
	t.Cleanup(server.Close)
	r := start(t, setup{policy: anyCalls, upstream: server.Listener.Addr().String()})
	r.post(toolCall("1", "a", `{}`)).ok()
	r.eventually("Envoy to close the connection", closed.Load)
}

func TestThePrivateChainTakesOnlyWhatEndsOrFollowsWork(t *testing.T) {
	r := start(t, setup{jwt: true, policy: "endpoints: /mcp\nrules: [{name: none, methods: '*', rate: 0}]"})
	r.post(rpc("1", "tasks/get", `{}`), "Mcp-Method: tasks/get").is(401, "")
	private := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP("127.109.99.112")}}
	r.client = &http.Client{Transport: &http.Transport{DialContext: private.DialContext}}
	r.post(rpc("1", "tasks/get", `{}`), "Mcp-Method: tasks/get").ok()
	r.call("a", `{}`, "Mcp-Method: tools/call").is(404, "")
	r.call("a", `{}`).is(404, "")
	r.seen.wantCalls(1)
}
