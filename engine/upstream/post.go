package upstream

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"mcplimit/internal/mcp"
)

const (
	// maxReply is how much of a reply is read. A task's status comes before its result, which may be larger.
	maxReply = 1 << 20
	// maxServers bounds the addresses that have connections kept for them.
	maxServers = 1000
	// idleTime is below the 5 s after which common servers close a connection.
	idleTime = 4 * time.Second
)

// Address says how to reach a server.
type Address struct {
	url *url.URL
	// socket is the path of a unix socket, or "".
	socket string
	// from is the address to connect from, by which Envoy tells mcplimit from its clients. It may be nil.
	from net.Addr
}

// ParseAddress reads unix:PATH, or an http or https URL. A URL without a path stands for the path of each call.
// Its query may have from=IP, the local address to connect from.
func ParseAddress(text string) (Address, error) {
	if socket, ok := strings.CutPrefix(text, "unix:"); ok {
		return Address{url: &url.URL{Scheme: "http", Host: "localhost"}, socket: socket}, nil
	}
	u, err := url.Parse(text)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return Address{}, errors.New("write an http or https URL, such as http://server:3000")
	}
	a := Address{url: u}
	if from := u.Query().Get("from"); from != "" {
		ip, err := netip.ParseAddr(from)
		if err != nil {
			return Address{}, fmt.Errorf("from: %w", err)
		}
		a.from, u.RawQuery = net.TCPAddrFromAddrPort(netip.AddrPortFrom(ip, 0)), ""
	}
	return a, nil
}

// Local reports whether the address means something only on the machine of the Envoy that gave it.
func (a Address) Local() bool {
	host := a.url.Hostname()
	ip, err := netip.ParseAddr(host)
	return a.from != nil || host == "localhost" || err == nil && (ip.IsLoopback() || ip.IsUnspecified())
}

func (a Address) client() *http.Client {
	dialer := &net.Dialer{LocalAddr: a.from}
	transport := &http.Transport{DialContext: dialer.DialContext, IdleConnTimeout: idleTime, MaxIdleConnsPerHost: workersPerCaller}
	if a.socket != "" {
		transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
			return dialer.DialContext(ctx, "unix", a.socket)
		}
	}
	noRedirects := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &http.Client{Transport: transport, CheckRedirect: noRedirects}
}

// The headers of a call that say nothing true of another message, by name and by prefix.
var (
	ownHeaders = []string{
		":method", ":scheme", "accept", "accept-encoding", "connection", "expect", "keep-alive", "last-event-id",
		"mcp-method", "mcp-name", "te", "trailer", "transfer-encoding", "upgrade", "x-request-id",
	}
	ownPrefixes = []string{"content-", "mcp-param-", "x-envoy-"}
)

// Headers returns a copy of those headers of a call that a later message in the caller's name needs.
func Headers(call mcp.Headers) (kept mcp.Headers) {
	for _, h := range call {
		hasPrefix := func(prefix string) bool { return strings.HasPrefix(h.Name, prefix) }
		if !slices.Contains(ownHeaders, h.Name) && !slices.ContainsFunc(ownPrefixes, hasPrefix) {
			kept = append(kept, mcp.Header{Name: strings.Clone(h.Name), Value: strings.Clone(h.Value)})
		}
	}
	return kept
}

func (s *Sender) clientFor(server string, a Address) *http.Client {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.clients == nil || len(s.clients) >= maxServers {
		s.clients = map[string]*http.Client{} // Their connections close when they have been idle.
	}
	if s.clients[server] == nil {
		s.clients[server] = a.client()
	}
	return s.clients[server]
}

// post sends a message, and returns the JSON-RPC response in the reply, or as much of it as is read.
func (s *Sender) post(ctx context.Context, m *Message) (string, error) {
	a, err := ParseAddress(m.Server)
	if err != nil {
		return "", err
	}
	request, err := a.request(ctx, m)
	if err != nil {
		return "", err
	}
	response, err := s.clientFor(m.Server, a).Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return "", failure.Err // The URL may have a credential in its query.
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		return "", fmt.Errorf("the server answered with status %d", response.StatusCode)
	}
	body := io.LimitReader(response.Body, maxReply)
	if strings.Contains(response.Header.Get("Content-Type"), mcp.EventStream) {
		return firstResponse(body)
	}
	text, err := io.ReadAll(body)
	return string(text), err
}

func (a Address) request(ctx context.Context, m *Message) (*http.Request, error) {
	to := *a.url
	if to.Path == "" || to.Path == "/" {
		// Only the path and the query come from the call, so it cannot choose the host.
		call, err := url.ParseRequestURI(m.Headers.Get(":path"))
		if err != nil {
			return nil, errors.New("the call's path is not valid")
		}
		to.Path, to.RawPath, to.RawQuery = call.Path, call.RawPath, call.RawQuery
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, to.String(), strings.NewReader(m.Body))
	if err != nil {
		return nil, err
	}
	request.Host = m.Headers.Get(":authority")
	for _, h := range m.Headers {
		if !strings.HasPrefix(h.Name, ":") {
			request.Header.Add(h.Name, h.Value)
		}
	}
	request.Header.Set("Content-Type", mcp.JSON)
	request.Header.Set("Accept", mcp.JSON+", "+mcp.EventStream)
	request.Header.Set("Mcp-Method", m.Method)
	if m.Name != "" {
		request.Header.Set("Mcp-Name", headerValue(m.Name))
	}
	return request, nil
}

// headerValue writes text as MCP has it for a value that a header cannot hold.
func headerValue(text string) string {
	unsafe := func(r rune) bool { return r <= ' ' || r > '~' }
	if strings.ContainsFunc(text, unsafe) || strings.HasPrefix(text, "=?") {
		return "=?base64?" + base64.StdEncoding.EncodeToString([]byte(text)) + "?="
	}
	return text
}

// firstResponse reads an event stream until it has a JSON-RPC response, since the server may keep it open.
func firstResponse(stream io.Reader) (string, error) {
	var splitter mcp.Splitter
	var event strings.Builder
	buffer := make([]byte, 4<<10)
	for {
		n, err := stream.Read(buffer)
		for chunk := string(buffer[:n]); chunk != ""; {
			length, complete := splitter.Cut(chunk)
			event.WriteString(chunk[:length])
			chunk = chunk[length:]
			if !complete {
				continue
			}
			if m := mcp.ParseReply(mcp.ParseEvent(event.String()).Data); m.IsResponse() {
				return m.Raw, nil
			}
			event.Reset()
		}
		if errors.Is(err, io.EOF) {
			return mcp.ParseEvent(event.String()).Data, nil
		}
		if err != nil {
			return "", err
		}
	}
}
