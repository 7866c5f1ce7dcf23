package service

import (
	"context"
	"log/slog"
	"net/http"
	"time"

	"mcplimit/service/admin"
	"mcplimit/service/status"
	"mcplimit/service/usage"
)

// serveAdmin serves the admin port until ctx ends.
func (s *Service) serveAdmin(ctx context.Context) error {
	m := s.metrics
	counters := usage.Server{
		Policies: s.Policies, Store: s.Engine.Store, Blocks: &s.Engine.Blocks, Observer: s.Engine.Observer, Log: s.Log,
	}
	routes := admin.Server{
		Metrics: m.Registry, Ready: s.ready.Load,
		Status: &status.Page{Metrics: m, Policies: s.Policies, Store: s.config.StoreName(), Started: time.Now()},
		Sync:   s.Engine.Sync, Guarded: counters.Routes(), Token: s.config.AdminToken,
	}
	web := &http.Server{Handler: routes.Handler(), ReadHeaderTimeout: 10 * time.Second}
	web.ErrorLog = slog.NewLogLogger(s.Log.Handler(), slog.LevelError)
	served := make(chan error, 1)
	go func() { served <- web.Serve(s.admin) }()
	for minutes := time.Tick(time.Minute); ; {
		select {
		case <-minutes:
			m.EndMinute(s.Policies.Loaded())
		case <-ctx.Done():
			return web.Close()
		case err := <-served:
			return err
		}
	}
}
