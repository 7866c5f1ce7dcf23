package service

import (
	"context"
	"net/http"
	"time"

	"mcplimit/service/admin"
	"mcplimit/service/status"
	"mcplimit/service/usage"
)

// serveAdmin serves the admin port until ctx ends, and then exports the last spans.
func (s *Service) serveAdmin(ctx context.Context) error {
	m := s.engine.Metrics
	counters := usage.Server{Policies: s.loader.Set, Store: s.engine.Store, Log: s.config.Log}
	routes := admin.Server{
		Metrics: m.Registry, Ready: func() bool { return !s.stopping.Load() },
		Status: &status.Page{Metrics: m, Policies: s.loader.Set, Store: s.config.StoreName(), Started: time.Now()},
		Sync:   s.engine.Sync, Guarded: counters.Routes(), Token: s.config.AdminToken,
	}
	web := &http.Server{Handler: routes.Handler(), ReadHeaderTimeout: 10 * time.Second}
	if s.engine.Tracer != nil {
		defer s.engine.Tracer.Close()
	}
	served := make(chan error, 1)
	go func() { served <- web.Serve(s.AdminListener) }()
	for minutes := time.Tick(time.Minute); ; {
		select {
		case <-minutes:
			m.EndMinute(s.loader.Set.Loaded())
		case <-ctx.Done():
			return web.Close()
		case err := <-served:
			return err
		}
	}
}
