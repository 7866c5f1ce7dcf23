package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/rogpeppe/go-internal/testscript"
)

// listing returns a server on the SDK that lists these tools, three to a page.
func listing(stateless bool, tools []*mcp.Tool, middleware ...mcp.Middleware) http.Handler {
	server := mcp.NewServer(&mcp.Implementation{Name: "shop\nrules: x"}, &mcp.ServerOptions{PageSize: 3})
	for _, tool := range tools {
		if tool.InputSchema == nil {
			tool.InputSchema = object("")
		}
		server.AddTool(tool, nil)
	}
	server.AddReceivingMiddleware(middleware...)
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: stateless})
}

func object(properties string) json.RawMessage {
	return json.RawMessage(`{"type":"object","properties":{` + properties + `}}`)
}

func shopTools() []*mcp.Tool {
	reads := &mcp.ToolAnnotations{ReadOnlyHint: true}
	return []*mcp.Tool{
		{Name: "search", Annotations: reads, InputSchema: object(`"limit":{"type":"integer","maximum":50}`), OutputSchema: object(`"hits":{"type":"array"}`)},
		{Name: "get_order", Annotations: reads, InputSchema: object(`"limit":{"type":"integer","default":-1}`)},
		{Name: "list_users", InputSchema: object(`"page_size":{"anyOf":[{"type":"integer"},{"type":"null"}],"default":250}`)},
		{Name: "set_credit", Annotations: &mcp.ToolAnnotations{}, InputSchema: object(`"limit":{"type":"integer"}`)},
		{Name: "pay", InputSchema: object(`"idempotencyKey":{"type":"string"}`)},
		{Name: "purge", Annotations: &mcp.ToolAnnotations{DestructiveHint: new(true)}},
	}
}

// onList answers tools/list in the server's place.
func onList(result *mcp.ListToolsResult, err error) mcp.Middleware {
	return func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
			if method == "tools/list" {
				return result, err
			}
			return next(ctx, method, request)
		}
	}
}

func TestInit(t *testing.T) {
	var many []*mcp.Tool
	for i := range 130 {
		many = append(many, &mcp.Tool{Name: fmt.Sprint("tool", i), Description: strings.Repeat("é", 4096+i/129)})
	}
	many[0].Name = strings.Repeat("n", 60)
	shop := listing(true, shopTools())
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a redirect to another origin was followed") }))
	t.Cleanup(elsewhere.Close)

	routes := http.NewServeMux()
	routes.Handle("/mcp", shop)
	routes.Handle("/sessions", listing(false, shopTools()))
	routes.Handle("/many", listing(true, many))
	routes.Handle("/none", listing(true, nil))
	routes.Handle("/endless", listing(false, nil, onList(&mcp.ListToolsResult{NextCursor: "again"}, nil)))
	routes.Handle("/failing", listing(false, nil, onList(nil, fmt.Errorf("out of order%c[2J", 0x1b))))
	routes.Handle("/tree/", shop)
	empty := listing(true, nil)
	routes.HandleFunc("/older", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Mcp-Protocol-Version") >= "2026" {
			empty.ServeHTTP(w, r)
			return
		}
		shop.ServeHTTP(w, r)
	})
	routes.HandleFunc("/echo", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusBadRequest)
		_, _ = fmt.Fprintf(w, `{"jsonrpc":"2.0","id":1,"error":{"code":1,"message":"bad %s"}}`, r.Header.Get("Authorization")) //nolint:gosec // JSON, for a test
	})
	routes.Handle("/moved", http.RedirectHandler("/mcp", http.StatusTemporaryRedirect))
	routes.Handle("/away", http.RedirectHandler(elsewhere.URL+"/mcp", http.StatusTemporaryRedirect))
	routes.HandleFunc("/slow", func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body) // only then is a disconnect noticed
		<-r.Context().Done()
	})
	routes.HandleFunc("/guarded", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer hush1" || r.Header.Get("X-Team") != "hush2, b" || r.URL.Query().Get("key") != "hush3" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		shop.ServeHTTP(w, r)
	})
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)
	bare := httptest.NewServer(shop)
	t.Cleanup(bare.Close)

	params := scripts("testdata/init")
	setup := params.Setup
	params.Setup = func(env *testscript.Env) error {
		env.Setenv("SERVER", server.URL)
		env.Setenv("BARE", bare.URL)
		return setup(env)
	}
	testscript.Run(t, params)
}
