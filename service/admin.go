package service

import (
	"context"
	"log/slog"
	"maps"
	"net/http"
	"time"

	"mcplimit/service/admin"
	"mcplimit/service/console"
)

// serveAdmin serves the admin port until ctx ends.
func (s *Service) serveAdmin(ctx context.Context) error {
	m := s.metrics
	guarded := s.api()
	maps.Copy(guarded, s.console(guarded).Routes())
	routes := admin.Server{
		Metrics: m.Registry, Ready: s.ready.Load, Sync: s.Engine.Sync, Guarded: guarded, Token: s.config.AdminToken,
	}
	web := &http.Server{Handler: routes.Handler(), ReadHeaderTimeout: 10 * time.Second}
	web.ErrorLog = slog.NewLogLogger(s.Log.Handler(), slog.LevelError)
	served := make(chan error, 1)
	go func() { served <- web.Serve(s.admin) }()
	for minutes := time.Tick(time.Minute); ; {
		select {
		case now := <-minutes:
			m.EndMinute(s.Policies.Loaded())
			s.observer.Refusals.Expire(now)
			s.observer.Oversized.Expire(now)
		case <-ctx.Done():
			return web.Close()
		case err := <-served:
			return err
		}
	}
}

// console returns the web console, which works through these routes of the admin API.
func (s *Service) console(api map[string]http.Handler) *console.Console {
	mux := http.NewServeMux()
	for pattern, handler := range api {
		mux.Handle(pattern, handler)
	}
	return &console.Console{
		Metrics: s.metrics, Policies: s.Policies, Refusals: &s.observer.Refusals, Oversized: &s.observer.Oversized,
		API: mux, Ready: s.ready.Load, Store: s.config.StoreName(), StoreWarning: s.storeWarning, Started: time.Now(),
	}
}
