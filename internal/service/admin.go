package service

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"mcplimit/internal/admin"
	"mcplimit/internal/metrics"
	"mcplimit/internal/status"
	"mcplimit/internal/tracing"
)

// DefaultMaxToolLabels is the default of Watch.MaxToolLabels.
const DefaultMaxToolLabels = 500

// Watch is the part of Config that says how the filter is watched.
type Watch struct {
	AdminToken    string
	MaxToolLabels int
	// Trace exports spans: to Collector or, if that is nil, where the OTEL_* variables say.
	Trace     bool
	Collector *url.URL
}

// watcher is what the admin port shows, and what exports spans.
type watcher struct {
	metrics *metrics.Metrics
	tracer  *tracing.Tracer // nil if spans are off
}

// openWatcher runs before the policies are loaded.
func (s *Service) openWatcher(ctx context.Context) (_ *metrics.Metrics, err error) {
	m := metrics.New(s.config.MaxToolLabels)
	s.watcher.metrics, s.loader.Loaded = m, m.Reloaded
	if s.config.Trace {
		s.watcher.tracer, err = tracing.Open(ctx, s.config.Collector, func(err error) {
			m.TraceErrors.Inc()
			s.config.Log.Warn("spans were not exported", "error", err.Error())
		})
	}
	return m, err
}

// serveAdmin serves the admin port until ctx ends, and then exports the last spans.
func (s *Service) serveAdmin(ctx context.Context) error {
	m := s.watcher.metrics
	routes := admin.Server{
		Metrics: m.Registry, Ready: func() bool { return !s.stopping.Load() },
		Status: &status.Page{Metrics: m, Policies: s.loader.Set, Store: s.config.StoreName(), Started: time.Now()},
		Sync:   s.engine.Sync, Guarded: s.operatorRoutes(), Token: s.config.AdminToken,
	}
	web := &http.Server{Handler: routes.Handler(), ReadHeaderTimeout: 10 * time.Second}
	if s.watcher.tracer != nil {
		defer s.watcher.tracer.Close()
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
