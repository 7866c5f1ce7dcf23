// Package service wires the filter together and runs it, for serve and demo.
package service

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	"mcplimit/extproc"
	"mcplimit/internal/admin"
	"mcplimit/internal/capture"
	"mcplimit/internal/metrics"
	"mcplimit/policy"
	"mcplimit/policy/exchange"
	"mcplimit/policy/store/embedded"
)

// The defaults of the built-in limits that no other package owns.
const (
	DefaultMaxToolLabels = 500
	DefaultMaxInline     = 1000
)

// Config is everything that serve's flags set.
type Config struct {
	Policies      []string
	Listen, Admin string
	AdminToken    string
	TLS           TLS
	Store         embedded.Options
	CaptureDir    string
	Limits        exchange.Limits
	MaxToolLabels int
	MaxInline     int
	// Drain is how long running calls get to finish at shutdown.
	Drain time.Duration
	Log   *slog.Logger
}

// Service is a filter that has loaded its policies and opened its ports.
type Service struct {
	// Listener takes Envoy's streams, and AdminListener the admin calls.
	Listener, AdminListener net.Listener

	config Config
	engine *exchange.Engine
	store  *embedded.Store
	loader *policy.Loader
	grpc   *grpc.Server
}

// Open does all that can fail at start-up. Run must follow.
func Open(ctx context.Context, c Config) (*Service, error) {
	m := metrics.New(c.MaxToolLabels)
	s := &Service{config: c, loader: &policy.Loader{Paths: c.Policies, Set: policy.NewSet(c.MaxInline), Log: c.Log, Loaded: func(ok bool) {
		if m.ReloadOK.Set(0); ok {
			m.ReloadOK.Set(1)
			m.ReloadTime.SetToCurrentTime()
		}
	}}}
	options, err := c.TLS.serverOptions()
	if err = errors.Join(err, s.loader.Load()); err != nil {
		return nil, err
	}
	if s.store, err = embedded.Open(c.Store); err != nil {
		return nil, err
	}
	if s.Listener, err = listen(ctx, "--listen", c.Listen); err != nil {
		return nil, errors.Join(err, s.store.Close())
	}
	if s.AdminListener, err = listen(ctx, "--admin", c.Admin); err != nil {
		return nil, errors.Join(err, s.Listener.Close(), s.store.Close())
	}
	s.engine = &exchange.Engine{Store: s.store, Limits: c.Limits, Metrics: m, Log: c.Log}
	s.engine.Captures = capture.NewWriter(c.CaptureDir, s.engine.CaptureLost)
	s.grpc = extproc.NewServer(s.engine, s.loader.Set, options...)
	return s, nil
}

// Run serves until ctx ends, and reloads the policies at each value from reload.
func (s *Service) Run(ctx context.Context, reload <-chan os.Signal) error {
	var stopping atomic.Bool
	checks := health.NewServer()
	checks.SetServingStatus(extproc.ServiceName, grpc_health_v1.HealthCheckResponse_SERVING)
	grpc_health_v1.RegisterHealthServer(s.grpc, checks)
	routes := admin.Server{Metrics: s.engine.Metrics.Registry, Ready: func() bool { return !stopping.Load() }, Sync: s.engine.Sync, Token: s.config.AdminToken}
	web := &http.Server{Handler: routes.Handler(), ReadHeaderTimeout: 10 * time.Second}

	// The background work outlives ctx: draining calls still count and capture.
	background, stopBackground := context.WithCancel(context.WithoutCancel(ctx))
	var work sync.WaitGroup
	work.Go(func() { s.store.Maintain(background, s.engine.StoreFailed) })
	work.Go(func() { s.engine.Captures.Run(background) })
	work.Go(func() { s.loader.Watch(background, reload) })
	failed := make(chan error, 2)
	work.Go(func() { failed <- s.grpc.Serve(s.Listener) })
	work.Go(func() { failed <- web.Serve(s.AdminListener) })
	s.config.Log.Info("serving", "listen", s.Listener.Addr().String(), "admin", s.AdminListener.Addr().String(), "store", s.config.Store.Dir)

	var err error
	select {
	case <-ctx.Done():
	case err = <-failed:
	}
	s.config.Log.Info("shutting down")
	stopping.Store(true)
	checks.Shutdown()
	cut := time.AfterFunc(s.config.Drain, s.grpc.Stop) // a GET stream never ends by itself
	s.grpc.GracefulStop()
	cut.Stop()
	stopBackground()
	err = errors.Join(err, web.Close())
	work.Wait()
	return errors.Join(err, s.store.Close())
}
