// Package starter asks a live MCP server for its tools, and writes a first
// policy for them. It calls no tool.
package starter

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// Limits on what a server may send.
const (
	maxTools      = 10_000
	maxReplyBytes = 64 << 20
	maxRedirects  = 5
)

// shortestSecret keeps a header such as "X-Debug: 1" from blotting out every 1 in an error.
const shortestSecret = 4

// Server is what was learnt of an MCP server.
type Server struct {
	Name string `json:"name"`
	// Paths are those at which it answered: the one given, and any that it redirected to.
	Paths []string `json:"paths"`
	// Under, if not "", is a path under which it answers at every one.
	Under string `json:"under,omitempty"`
	Tools []Tool `json:"tools"`
}

// lastLegacyVersion is the latest revision of MCP that begins with initialize.
const lastLegacyVersion = "2025-11-25"

// Ask lists the tools of the server at address. The headers go to that origin only.
// It asks in both protocol eras, since a proxy may speak both but list some tools in only one.
func Ask(ctx context.Context, address *url.URL, headers http.Header) (*Server, error) {
	s, version, err := askIn(ctx, address, headers, "")
	if version > lastLegacyVersion {
		legacy, _, legacyErr := askIn(ctx, address, headers, lastLegacyVersion)
		switch {
		case legacyErr != nil: // The server may speak only the later era.
		case err != nil:
			s, err = legacy, nil
		default:
			s.Tools = eachOnce(append(s.Tools, legacy.Tools...))
		}
	}
	if err != nil {
		return nil, err
	}
	s.Under = findCatchAll(ctx, *address, headers)
	return s, nil
}

// askIn lists the tools in one version of the protocol, or in the server's latest if that is "".
// It returns the version that was agreed on even if the list then failed.
func askIn(ctx context.Context, address *url.URL, headers http.Header, version string) (*Server, string, error) {
	v, session, err := connect(ctx, address, headers, version)
	if err != nil {
		return nil, "", v.explain(err)
	}
	defer session.Close()
	s, agreed := &Server{}, session.InitializeResult()
	if agreed.ServerInfo != nil {
		s.Name = agreed.ServerInfo.Name
	}
	s.Tools, err = listTools(ctx, session)
	if err != nil {
		return nil, agreed.ProtocolVersion, v.explain(err)
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	s.Paths = slices.Clone(v.paths)
	return s, agreed.ProtocolVersion, nil
}

// eachOnce sorts tools by name, and keeps the first of each name.
func eachOnce(tools []Tool) []Tool {
	slices.SortStableFunc(tools, func(a, b Tool) int { return strings.Compare(a.Name, b.Name) })
	return slices.CompactFunc(tools, func(a, b Tool) bool { return a.Name == b.Name })
}

func connect(
	ctx context.Context, address *url.URL, headers http.Header, version string,
) (*visit, *mcp.ClientSession, error) {
	v := &visit{headers: headers, paths: []string{address.EscapedPath()}}
	transport := &mcp.StreamableClientTransport{
		Endpoint: address.String(), HTTPClient: &http.Client{Transport: v, CheckRedirect: v.follow},
		DisableStandaloneSSE: true, MaxEventSize: maxReplyBytes,
	}
	client := mcp.NewClient(&mcp.Implementation{Name: "mcplimit-init", Version: "1"}, nil)
	session, err := client.Connect(ctx, transport, &mcp.ClientSessionOptions{ProtocolVersion: version})
	return v, session, err
}

// findCatchAll tries a made-up path under the root and under the endpoint, and
// returns the first of the two that answers, or "". Limits must cover all of that.
func findCatchAll(ctx context.Context, address url.URL, headers http.Header) string {
	for _, under := range slices.Compact([]string{"/", strings.TrimSuffix(address.Path, "/") + "/"}) {
		address.Path, address.RawPath = under+"mcplimit-init", ""
		_, session, err := connect(ctx, &address, headers, "")
		if err == nil {
			_ = session.Close() // it was only to see
			return (&url.URL{Path: under}).EscapedPath()
		}
	}
	return ""
}

// listTools returns the tools of every page, by name, each once.
func listTools(ctx context.Context, session *mcp.ClientSession) ([]Tool, error) {
	tools, seen := []Tool{}, map[string]bool{}
	for cursor := ""; !seen[cursor]; {
		page, err := session.ListTools(ctx, &mcp.ListToolsParams{Cursor: cursor})
		if err != nil {
			return nil, err
		}
		if len(tools)+len(page.Tools) > maxTools {
			return nil, fmt.Errorf("the server lists more than %d tools", maxTools)
		}
		for _, listed := range page.Tools {
			tool, err := study(listed)
			if err != nil {
				return nil, err
			}
			tools = append(tools, tool)
		}
		seen[cursor], cursor = true, page.NextCursor
		if cursor == "" {
			return eachOnce(tools), nil
		}
	}
	return nil, errors.New("the server's tool list never ends: it gave the same cursor twice")
}

// visit carries the requests to one server, and keeps what the SDK does not tell.
type visit struct {
	headers http.Header

	mu     sync.Mutex
	paths  []string
	status int // of the last answer to a POST
}

func (v *visit) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	maps.Copy(request.Header, v.headers)
	if host := v.headers.Get("Host"); host != "" {
		request.Host = host
	}
	response, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	response.Body = http.MaxBytesReader(nil, response.Body, maxReplyBytes)
	if request.Method == http.MethodPost {
		v.mu.Lock()
		defer v.mu.Unlock()
		v.status = response.StatusCode
	}
	return response, nil
}

func (v *visit) follow(next *http.Request, before []*http.Request) error {
	first, to := before[0], next.URL
	if to.Scheme != first.URL.Scheme || to.Host != first.URL.Host || next.Method != first.Method || len(before) > maxRedirects {
		return fmt.Errorf("the server redirects to %s://%s%s; if that is the MCP endpoint, run init with it", to.Scheme, to.Host, to.EscapedPath())
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if !slices.Contains(v.paths, to.EscapedPath()) {
		v.paths = append(v.paths, to.EscapedPath())
	}
	return nil
}

// explain returns the cause of a failure, with what to do about it.
func (v *visit) explain(err error) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	// The SDK keeps only the text of this error, which speaks of a request.
	if strings.Contains(err.Error(), new(http.MaxBytesError).Error()) {
		return fmt.Errorf("a reply is larger than the %d MiB that it may be", maxReplyBytes>>20)
	}
	if request, ok := errors.AsType[*url.Error](err); ok {
		err = request.Err // without the URL, whose query may hold a key
	} else if v.status == http.StatusUnauthorized || v.status == http.StatusForbidden {
		return fmt.Errorf("HTTP %d; give valid credentials with --token or --header", v.status)
	} else if v.status == http.StatusNotFound || v.status == http.StatusMethodNotAllowed {
		return fmt.Errorf("HTTP %d; give the URL of the Streamable HTTP endpoint, which often ends in /mcp (the older /sse transport is not supported)", v.status)
	}
	const longest = 500
	text := err.Error() // it may hold the server's own, which may repeat a credential
	for _, values := range v.headers {
		for _, value := range values {
			if secret := strings.TrimPrefix(value, "Bearer "); len(secret) >= shortestSecret {
				text = strings.ReplaceAll(text, secret, "***")
			}
		}
	}
	quoted := fmt.Sprintf("%.*q", longest, text)
	return errors.New(strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`))
}
