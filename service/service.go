// Package service wires the filter together and runs it, for serve and demo.
package service

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/url"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	"mcplimit/engine/exchange"
	"mcplimit/extproc"
	"mcplimit/policy"
	"mcplimit/service/capture"
	"mcplimit/service/metrics"
	"mcplimit/service/tracing"
	"mcplimit/store/embedded"
)

// The defaults of Config.MaxInline and Config.MaxToolLabels.
const (
	DefaultMaxInline     = 1000
	DefaultMaxToolLabels = 500
)

// Config is everything that serve's flags set.
type Config struct {
	Policies                 []string
	Listen, Admin            string
	AdminToken               string
	TLS                      TLS
	Store                    embedded.Options
	Shared                   Shared
	CaptureDir               string
	Limits                   exchange.Limits
	MaxInline, MaxToolLabels int
	// Trace exports spans: to Collector or, if that is nil, where the OTEL_* variables say.
	Trace     bool
	Collector *url.URL
	// At shutdown new streams are still taken for DrainDelay, and then running calls get Drain to finish.
	DrainDelay, Drain time.Duration
	Log               *slog.Logger
}

// Service is a filter that has loaded its policies and opened its ports.
type Service struct {
	// Listener takes Envoy's streams, and AdminListener the admin calls.
	Listener, AdminListener net.Listener

	config   Config
	engine   *exchange.Engine
	local    *embedded.Store
	loader   *policy.Loader
	grpc     *grpc.Server
	stopping atomic.Bool
}

// Open does all that can fail at start-up. Run must follow.
func Open(ctx context.Context, c Config) (*Service, error) {
	m := metrics.New(c.MaxToolLabels)
	s := &Service{
		config: c, engine: &exchange.Engine{Limits: c.Limits, Metrics: m, Log: c.Log},
		loader: &policy.Loader{Paths: c.Policies, Set: policy.NewSet(c.MaxInline), Log: c.Log, Loaded: m.Reloaded},
	}
	if err := s.openTracer(ctx); err != nil {
		return nil, err
	}
	options, err := c.TLS.serverOptions(c.Log)
	if err = errors.Join(err, s.loader.Load()); err != nil {
		return nil, err
	}
	s.engine.Captures = capture.NewWriter(c.CaptureDir, s.engine.CaptureLost)
	if err = s.openStore(ctx); err != nil {
		return nil, err
	}
	if s.Listener, err = listen(ctx, "--listen", c.Listen); err != nil {
		return nil, errors.Join(err, s.engine.Store.Close())
	}
	if s.AdminListener, err = listen(ctx, "--admin", c.Admin); err != nil {
		return nil, errors.Join(err, s.Listener.Close(), s.engine.Store.Close())
	}
	s.grpc = extproc.NewServer(s.engine, s.loader.Set, options...)
	return s, nil
}

func (s *Service) openTracer(ctx context.Context) (err error) {
	if e := s.engine; s.config.Trace {
		e.Tracer, err = tracing.Open(ctx, s.config.Collector, func(err error) {
			e.Metrics.TraceErrors.Inc()
			e.Log.Warn("spans were not exported", "error", err.Error())
		})
	}
	return err
}

// Run serves until ctx ends, and reloads the policies at each value from reload.
func (s *Service) Run(ctx context.Context, reload <-chan os.Signal) error {
	checks := health.NewServer()
	checks.SetServingStatus(extproc.ServiceName, grpc_health_v1.HealthCheckResponse_SERVING)
	grpc_health_v1.RegisterHealthServer(s.grpc, checks)

	// The background work outlives ctx: draining calls still count and capture.
	background, stopBackground := context.WithCancel(context.WithoutCancel(ctx))
	var work sync.WaitGroup
	work.Go(func() { s.local.Maintain(background, s.engine.StoreFailed) })
	work.Go(func() { s.engine.Captures.Run(background) })
	work.Go(func() { s.loader.Watch(background, reload) })
	failed := make(chan error, 2)
	work.Go(func() { failed <- s.grpc.Serve(s.Listener) })
	work.Go(func() { failed <- s.serveAdmin(background) })
	s.config.Log.Info("serving", "listen", s.Listener.Addr().String(), "admin", s.AdminListener.Addr().String(), "store", s.config.StoreName())

	var err error
	select {
	case <-ctx.Done():
	case err = <-failed:
	}
	s.config.Log.Info("shutting down")
	s.stopping.Store(true)
	checks.Shutdown()
	time.Sleep(s.config.DrainDelay)
	s.drain()
	stopBackground()
	work.Wait()
	return errors.Join(err, s.engine.Store.Close())
}

// drain takes no new stream, and resets what is left when the calls have ended or their time is up.
func (s *Service) drain() {
	const lull = 500 * time.Millisecond // for the last replies to reach Envoy, and its last streams us
	drained := make(chan struct{})
	go func() {
		s.grpc.GracefulStop()
		close(drained)
	}()
	limit, tick := time.After(s.config.Drain), time.Tick(lull)
	for quiet := 0; quiet < 2; {
		select {
		case <-drained:
			return
		case <-tick:
			if quiet++; s.engine.Calls() > 0 {
				quiet = 0
			}
		case <-limit:
			if calls := s.engine.Calls(); calls > 0 {
				s.config.Log.Warn("calls outlasted --drain, and are reset", "calls", calls)
			}
			quiet = 2
		}
	}
	s.grpc.Stop()
	<-drained
}
