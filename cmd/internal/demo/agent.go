package demo

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// agent is an MCP client that prints what it is given, and notes where that is
// not what the policy promises.
type agent struct {
	out     io.Writer
	user    string
	session *mcp.ClientSession

	mu      sync.Mutex
	status  string // of the last HTTP error, with its Retry-After
	failure error
}

// RoundTrip signs each request as the agent's user, and keeps what the SDK does
// not show of an HTTP error.
func (a *agent) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Set("X-User", a.user)
	response, err := http.DefaultTransport.RoundTrip(request)
	if err == nil && response.StatusCode >= http.StatusBadRequest {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.status = fmt.Sprint("HTTP ", response.StatusCode)
		if after := response.Header.Get("Retry-After"); after != "" {
			a.status += ", Retry-After: " + after + ", RateLimit-Policy: " + response.Header.Get("RateLimit-Policy")
		}
	}
	return response, err
}

// seen is what one call gave the client.
type seen struct{ call, verdict, text, cursor string }

// moreInput holds the arguments of mcplimit's own tool.
type moreInput struct {
	Cursor string `json:"cursor"`
	Find   string `json:"find,omitempty"`
}

func (a *agent) try(ctx context.Context, tool string, arguments any, shown string) seen {
	s := seen{call: tool + "(" + shown + ")", verdict: "ok"}
	result, err := a.session.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: arguments})
	if err != nil {
		a.mu.Lock()
		defer a.mu.Unlock()
		s.verdict, s.text = "error", a.status+"\n"+err.Error()
		return s
	}
	if result.IsError {
		s.verdict = "isError"
	}
	for _, block := range result.Content {
		if text, ok := block.(*mcp.TextContent); ok {
			s.text += text.Text
		}
	}
	if more, ok := result.Meta["mcplimit/more"].(map[string]any); ok {
		s.cursor, _ = more["cursor"].(string)
	}
	return s
}

// show prints a call, and checks that it holds the wanted words.
func (a *agent) show(s seen, want string) {
	const width, indent = 66, "                                   "
	var lines []string
	for paragraph := range strings.Lines(s.text) {
		line := ""
		for word := range strings.FieldsSeq(paragraph) {
			if line != "" && len(line)+len(word) >= width {
				lines, line = append(lines, line), ""
			}
			line = strings.TrimLeft(line+" "+word, " ")
		}
		lines = append(lines, line)
	}
	a.printf("  %-23s %-8s %s\n", s.call, s.verdict, strings.Join(lines, "\n"+indent))
	if !strings.Contains(s.verdict+" "+s.text, want) {
		a.failure = errors.Join(a.failure, fmt.Errorf("%s should have given %q", s.call, want))
	}
}

func (a *agent) printf(format string, args ...any) {
	if _, err := fmt.Fprintf(a.out, format, args...); err != nil && a.failure == nil {
		a.failure = err
	}
}

// Tour runs into each limit of the demo's policy at url, and fails if one does
// not hold. It keeps trying to connect for as long as wait. Each tour is made
// by a new user, whose allowances are whole.
func Tour(ctx context.Context, out io.Writer, url string, wait time.Duration) error {
	a := &agent{out: out, user: "agent-" + rand.Text()[:6]}
	if err := a.connect(ctx, url, time.Now().Add(wait)); err != nil {
		return fmt.Errorf("connecting to %s: %w", url, err)
	}
	a.printf("An agent calls an MCP server through Envoy, which asks mcplimit about every call.\nEach heading is a rule, and below it is what the agent gets.\n")
	a.counting(ctx)
	a.timing(ctx)
	a.sizes(ctx)
	a.safety(ctx)
	if a.failure == nil {
		a.printf("\nEvery limit held, and the agent's connection survived them all.\n")
	}
	return errors.Join(a.failure, a.session.Close())
}

func (a *agent) connect(ctx context.Context, url string, until time.Time) (err error) {
	client := mcp.NewClient(&mcp.Implementation{Name: "mcplimit-demo-agent", Version: "1"}, nil)
	for {
		a.session, err = client.Connect(ctx, &mcp.StreamableClientTransport{Endpoint: url, HTTPClient: &http.Client{Transport: a}}, nil)
		if err == nil || ctx.Err() != nil || time.Now().After(until) {
			return err
		}
		time.Sleep(200 * time.Millisecond)
	}
}

// repeat makes the same call once for each thing that is wanted of it.
func (a *agent) repeat(ctx context.Context, heading, tool string, wants ...string) {
	a.printf("\n%s\n", heading)
	for _, want := range wants {
		a.show(a.try(ctx, tool, input{}, ""), want)
	}
}

func (a *agent) counting(ctx context.Context) {
	a.repeat(ctx, "rate: 3/minute", "weather", "ok", "ok", "ok", "isError Rate limit")
	a.repeat(ctx, "rate: 1/minute, refusal: http", "forecast", "ok", "HTTP 429")
	a.repeat(ctx, "quota: 1/day, count: prompts (of up to 2 calls)", "ask", "ok", "ok", "isError Quota")
	a.repeat(ctx, "repeats: 2/minute", "status", "ok", "ok", "isError Loop guard")
}

func (a *agent) timing(ctx context.Context) {
	a.printf("\nconcurrency: 1 and timeout: 3s, with two slow calls at once\n")
	results := make(chan seen)
	for range 2 {
		go func() { results <- a.try(ctx, "sleep", input{Seconds: 30}, "seconds: 30") }()
	}
	a.show(<-results, "isError Concurrency limit")
	a.show(<-results, "isError Time limit")
}

func (a *agent) sizes(ctx context.Context) {
	search := func(limit int) seen { return a.try(ctx, "search", searchInput{limit}, fmt.Sprint("limit: ", limit)) }
	a.printf("\nbounds: {limit: {max: 50}}\n")
	a.show(search(500), "isError limit must be at most 50")
	a.printf("\nresult: 2KiB, with shrink and page for search\n")
	a.show(search(2), `"notice"`)
	a.show(search(50), "or lower")
	a.printf("\nresult: 130 tokens, shrink: auto\n")
	first := a.try(ctx, "export", input{}, "")
	a.show(first, "of 3000 lines")
	a.show(a.try(ctx, "read_more", moreInput{Cursor: first.cursor}, "cursor"), "These are lines")
	a.show(a.try(ctx, "read_more", moreInput{first.cursor, "2027,"}, "cursor, find"), "2027: 2027,")
	a.printf("\nbody: 64KiB\n")
	a.show(a.try(ctx, "send", input{Text: strings.Repeat("x", 100_000)}, "100 KB of text"), "HTTP 413")
}

func (a *agent) safety(ctx context.Context) {
	send := func(text string) seen { return a.try(ctx, "send", input{Text: text, Key: "k1"}, "key: k1, "+text) }
	a.printf("\nidempotency: {argument: key}\n")
	first := send("hello")
	a.show(first, "ok Sent.")
	a.show(send("hello"), first.text) // with the same count of messages
	a.show(send("bye"), "isError Idempotency key conflict")
	a.repeat(ctx, "require: {user: admin}", "purge", "does not allow")
}
