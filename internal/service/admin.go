package service

import (
	"context"
	"net/http"
	"time"

	"mcplimit/internal/admin"
	"mcplimit/internal/metrics"
)

// DefaultMaxToolLabels is the default of Watch.MaxToolLabels.
const DefaultMaxToolLabels = 500

// Watch is the part of Config that says how the filter is watched.
type Watch struct {
	AdminToken    string
	MaxToolLabels int
}

// watcher is what the admin port shows.
type watcher struct{ metrics *metrics.Metrics }

// openWatcher runs before the policies are loaded.
func (s *Service) openWatcher(context.Context) (*metrics.Metrics, error) {
	m := metrics.New(s.config.MaxToolLabels)
	m.StoreUp.Set(1)
	s.watcher.metrics = m
	s.loader.Loaded = func(ok bool) {
		if m.ReloadOK.Set(0); ok {
			m.ReloadOK.Set(1)
			m.ReloadTime.SetToCurrentTime()
		}
	}
	return m, nil
}

// serveAdmin serves the admin port until ctx ends.
func (s *Service) serveAdmin(ctx context.Context) error {
	routes := admin.Server{
		Metrics: s.watcher.metrics.Registry, Ready: func() bool { return !s.stopping.Load() },
		Sync: s.engine.Sync, Guarded: s.operatorRoutes(), Token: s.config.AdminToken,
	}
	web := &http.Server{Handler: routes.Handler(), ReadHeaderTimeout: 10 * time.Second}
	defer context.AfterFunc(ctx, func() { _ = web.Close() })() // Serve reports it
	return web.Serve(s.AdminListener)
}
