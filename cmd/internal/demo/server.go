package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// input holds the arguments of all the sample tools.
type input struct {
	Text    string  `json:"text,omitempty"`
	Seconds float64 `json:"seconds,omitempty"`
	Key     string  `json:"key,omitempty"`
}

type searchInput struct {
	Limit int `json:"limit,omitempty"`
}

type hit struct {
	Title   string `json:"title"`
	Summary string `json:"summary"`
}

type page struct {
	Hits []hit `json:"hits"`
}

// Serve runs the sample server at addr until ctx ends.
func Serve(ctx context.Context, out io.Writer, addr string) error {
	server, err := startServer(ctx, addr)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	if _, err = fmt.Fprintf(out, "The sample MCP server is at http://%s/mcp. It has no limits of its own.\n", server.Addr); err == nil {
		<-ctx.Done()
	}
	return errors.Join(err, server.Close())
}

// startServer returns the running sample server, with the address that it got as its Addr.
func startServer(ctx context.Context, addr string) (*http.Server, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	server := &http.Server{Addr: listener.Addr().String(), Handler: sampleServer(), ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }() // it ends when it is closed
	return server, nil
}

// orders returns a CSV file of about 100 KB.
func orders() string {
	var file strings.Builder
	for n := 1; n <= 3000; n++ {
		fmt.Fprintf(&file, "%d,customer%d@example.com,%d.%02d\n", n, n*7919%9973, n*31%997, n%100)
	}
	return file.String()
}

// sampleServer returns an MCP server that has no limits of its own.
func sampleServer() http.Handler {
	server := mcp.NewServer(&mcp.Implementation{Name: "mcplimit-demo", Version: "1"}, nil)
	add := func(name, description string, answer func(context.Context, input) string) {
		mcp.AddTool(server, &mcp.Tool{Name: name, Description: description},
			func(ctx context.Context, _ *mcp.CallToolRequest, in input) (*mcp.CallToolResult, any, error) {
				return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: answer(ctx, in)}}}, nil, nil
			})
	}
	say := func(text string) func(context.Context, input) string {
		return func(context.Context, input) string { return text }
	}
	add("weather", "Today's weather. Three calls a minute.", say("Sunny."))
	add("forecast", "Tomorrow's weather. One call a minute, then HTTP 429.", say("Rain."))
	add("ask", "Answers anything. One prompt of two calls a day.", say("42."))
	add("status", "Never changes, so calling it in a loop is stopped.", say("Pending."))
	add("export", "Returns far more than the result budget.", say(orders()))
	add("purge", "Only for the user admin.", say("Purged."))
	add("sleep", "Sleeps for some seconds. One call at a time, for three seconds at most.", func(ctx context.Context, in input) string {
		select {
		case <-time.After(time.Duration(in.Seconds * float64(time.Second))):
		case <-ctx.Done():
		}
		return "Awake."
	})
	var sent atomic.Int64
	add("send", "Sends text, once for each key.", func(context.Context, input) string {
		return fmt.Sprintf("Sent. Messages sent so far: %d.", sent.Add(1))
	})
	mcp.AddTool(server, &mcp.Tool{Name: "search", Description: "Returns a page of hits."},
		func(_ context.Context, _ *mcp.CallToolRequest, in searchInput) (*mcp.CallToolResult, page, error) {
			hits := make([]hit, max(in.Limit, 0))
			for i := range hits {
				hits[i] = hit{Title: fmt.Sprintf("Report number %d", i+1), Summary: strings.Repeat("A long summary. ", 40)}
			}
			return nil, page{hits}, nil
		})
	routes := http.NewServeMux()
	routes.Handle("/mcp", mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true}))
	return routes
}
