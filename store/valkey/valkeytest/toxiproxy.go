package valkeytest

import (
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"mcplimit/e2e/launch"
)

// Proxy is toxiproxy in front of a server.
type Proxy struct {
	t         testing.TB
	api, addr string
}

// Proxy puts toxiproxy in front of s.
func (s *Server) Proxy() *Proxy {
	port := Port(s.t)
	cmd := exec.Command(Tool(s.t, "toxiproxy"), "-host", "127.0.0.1", "-port", port) //nolint:noctx // the clean-up ends it
	process, err := launch.Start(cmd, s.dir, regexp.MustCompile("Starting Toxiproxy HTTP server"))
	must(s.t, err)
	s.t.Cleanup(func() { process.Stop(os.Kill) })
	p := &Proxy{t: s.t, api: "http://127.0.0.1:" + port, addr: "127.0.0.1:" + Port(s.t)}
	Eventually(s.t, "toxiproxy", func() bool { return p.try("/reset", "") == "" })
	p.post("/proxies", `{"name":"store","listen":"`+p.addr+`","upstream":"`+s.Addr+`"}`)
	return p
}

// URL returns what --store takes.
func (p *Proxy) URL() string { return "redis://" + p.addr }

// Add makes a fault of one of toxiproxy's types, in the server's replies.
func (p *Proxy) Add(toxic, attributes string) {
	p.post("/proxies/store/toxics", `{"type":"`+toxic+`","stream":"downstream","attributes":`+attributes+`}`)
}

// Heal ends every fault.
func (p *Proxy) Heal() { p.post("/reset", "") }

func (p *Proxy) post(path, body string) {
	p.t.Helper()
	if failure := p.try(path, body); failure != "" {
		p.t.Fatal(path, failure)
	}
}

func (p *Proxy) try(path, body string) (failure string) {
	response, err := http.Post(p.api+path, "application/json", strings.NewReader(body)) //nolint:noctx // on loopback
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	if text, _ := io.ReadAll(response.Body); response.StatusCode >= http.StatusMultipleChoices {
		return response.Status + string(text)
	}
	return ""
}
