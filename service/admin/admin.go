// Package admin serves the admin port, and calls it for the command line.
package admin

import (
	"context"
	"io"
	"net/http"
	"net/http/pprof"
	"net/url"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// Server is what the admin port shows and controls.
type Server struct {
	Metrics prometheus.Gatherer
	Ready   func() bool
	// Sync drops the kept tool lists of a policy, or of all, and counts them.
	Sync func(policy string) int
	// Guarded holds further routes, by pattern, that change state or show callers.
	Guarded map[string]http.Handler
	// Token lets other machines make the calls that change state or show callers.
	Token string
}

type syncResult struct {
	Dropped int `json:"dropped"`
}

// Handler returns the port's routes.
func (s *Server) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(s.Metrics, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !s.Ready() {
			http.Error(w, "shutting down", http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n")
	})
	mux.Handle("POST /sync", s.guard(Answering(func(r *http.Request) (syncResult, error) {
		return syncResult{s.Sync(r.URL.Query().Get("policy"))}, nil
	})))
	mux.Handle("GET /debug/pprof/profile", s.guard(http.HandlerFunc(pprof.Profile)))
	// Only the runtime's profiles: the command line can hold a password.
	mux.Handle("GET /debug/pprof/{name}", s.guard(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		pprof.Handler(r.PathValue("name")).ServeHTTP(w, r)
	})))
	for pattern, handler := range s.Guarded {
		mux.Handle(pattern, s.guard(handler))
	}
	// A web page must not be able to use the browser's place on loopback.
	return http.NewCrossOriginProtection().Handler(mux)
}

// Sync asks the admin port to drop kept tool lists, and returns how many it had.
func Sync(ctx context.Context, c Client, policy string) (int, error) {
	result, err := Post[syncResult](ctx, c, "/sync?policy="+url.QueryEscape(policy), struct{}{})
	return result.Dropped, err
}
