package upstream

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"mcplimit/internal/mcp"
	"mcplimit/store"
)

func serve(t *testing.T, handle http.HandlerFunc) string {
	server := httptest.NewServer(handle)
	t.Cleanup(server.Close)
	return server.URL
}

func poll(server, path string, caller byte) *Message {
	return &Message{Server: server, Caller: store.Digest{caller}, Method: mcp.TasksGet, Name: "t1", Body: "{}", Headers: Headers(mcp.Headers{
		{Name: ":path", Value: path}, {Name: ":authority", Value: "mcp.example"}, {Name: "authorization", Value: "Bearer secret"},
		{Name: "mcp-param-region", Value: "eu"}, {Name: "content-length", Value: "900"}, {Name: "mcp-name", Value: "search"},
	})}
}

func newSender() *Sender { return &Sender{Report: func(*Message, error) {}} }

// send returns the reply, or the error as text.
func send(s *Sender, m *Message) string {
	replies := make(chan string, 1)
	s.Send(m, func(reply string, err error) {
		if err != nil {
			reply = "error: " + err.Error()
		}
		replies <- reply
	})
	return <-replies
}

func TestAMessageGoesToTheConfiguredAddressInTheCallersName(t *testing.T) {
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		from, _, _ := strings.Cut(r.RemoteAddr, ":")
		_, _ = fmt.Fprintln(w, from, r.Host, r.RequestURI, r.Header["Authorization"], r.Header["Mcp-Name"], r.Header["Mcp-Param-Region"]) //nolint:gosec // It is an echo.
	})
	for _, c := range [][3]string{
		{server, "/mcp?key=1", "127.0.0.1 mcp.example /mcp?key=1"},
		{server + "/inner", "/mcp", "127.0.0.1 mcp.example /inner"},
		{server, "//127.0.0.1:1/mcp", "127.0.0.1 mcp.example //127.0.0.1:1/mcp"},
	} {
		if got, want := send(newSender(), poll(c[0], c[1], 1)), c[2]+" [Bearer secret] [t1] []\n"; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestCredentialsFollowNoRedirect(t *testing.T) {
	elsewhere := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("the redirect was followed") })
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, elsewhere, http.StatusTemporaryRedirect)
	})
	if got := send(newSender(), poll(server, "/mcp", 1)); got != "error: the server answered with status 307" {
		t.Error(got)
	}
}

func TestAResponseIsReadFromAStreamThatStaysOpen(t *testing.T) {
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", mcp.EventStream)
		_, _ = io.WriteString(w, "id: 1\r\ndata: \r\n\r\ndata: {\"method\":\"ping\"}\r\n\r\ndata: {\"result\":{}}\r\n\r\n")
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})
	if got := send(newSender(), poll(server, "/mcp", 1)); got != `{"result":{}}` {
		t.Error(got)
	}
}

func TestOneCallersFloodIsBoundedAndDelaysNobodyElse(t *testing.T) {
	over := make(chan struct{})
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/stalls" {
			<-over
		}
		_, _ = io.WriteString(w, "answer")
	})
	defer close(over)
	s, taken, large := newSender(), 0, poll(server, "/stalls", 1)
	large.Body = strings.Repeat(" ", 1<<20)
	for range 10_000 {
		if s.Send(large, func(string, error) {}) {
			taken++
		}
	}
	if got := send(s, poll(server, "/mcp", 2)); got != "answer" || taken > maxQueued>>20/2+workersPerCaller {
		t.Errorf("%d messages were taken, and another caller got %q", taken, got)
	}
}

func TestAnAddressOnLoopbackIsLocal(t *testing.T) {
	for text, want := range map[string]bool{
		"unix:@name": true, "http://127.0.0.1:80": true, "http://localhost": true, "http://[::1]:80": true,
		"http://192.0.2.1:80?from=127.0.0.2": true, "https://mcp.example/mcp": false, "http://192.0.2.1:80": false,
	} {
		if a, err := ParseAddress(text); err != nil || a.Local() != want {
			t.Errorf("%s: want %v (%v)", text, want, err)
		}
	}
}
