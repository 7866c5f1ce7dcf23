// Package service is one running mcplimit: the engine, its policies and stores, the admin port, and the work that goes
// on in the background. It has no transport and handles no signals. A front end, such as package extproc, opens a
// Service, gives Envoy's requests to its Engine, and closes it:
//
//	running, err := service.Open(ctx, config)
//	running.Ready(address) // once requests can arrive
//	running.Stopping()     // when a shutdown begins
//	running.Close()        // once no request uses the engine
package service

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/url"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"mcplimit/engine/exchange"
	"mcplimit/engine/observe"
	"mcplimit/internal/rescue"
	"mcplimit/policy"
	"mcplimit/policy/provision"
	"mcplimit/service/capture"
	"mcplimit/service/metrics"
	"mcplimit/service/telemetry"
	"mcplimit/service/tracing"
	"mcplimit/service/webhook"
	"mcplimit/store"
	"mcplimit/store/embedded"
	"mcplimit/store/notebook"
)

// The defaults of Config.MaxInline and Config.MaxToolLabels.
const (
	DefaultMaxInline     = 1000
	DefaultMaxToolLabels = 500
)

// Config is everything that Flags set.
type Config struct {
	Policies                 []string
	Admin                    string
	AdminToken               string
	Store                    embedded.Options
	Shared                   Shared
	CaptureDir               string
	Limits                   exchange.Limits
	MaxInline, MaxToolLabels int
	MaxKept                  int64
	// Trace exports spans: to Collector or, if that is nil, where the OTEL_* variables say.
	Trace     bool
	Collector *url.URL
	// Webhook, if not nil, is where events are posted. Only Open needs the secret, so flags can be checked without it.
	Webhook       *url.URL
	WebhookSecret string
	// LogFormat makes the handler that formats the log, which goes to standard error.
	LogFormat func(io.Writer) slog.Handler
	// Follower is set if the front end writes Envoy's configuration itself.
	Follower Follower
}

// Service is a running mcplimit. Its methods may be called from any goroutine.
type Service struct {
	Engine   *exchange.Engine
	Policies *policy.Set
	// Proxies are the configurations of Envoy that a policy has to fit.
	Proxies *provision.Proxies
	// Log never makes its caller wait.
	Log *slog.Logger

	config   Config
	logs     *logQueue
	metrics  *metrics.Metrics
	observer *telemetry.Observer
	captures *capture.Writer
	tracer   *tracing.Tracer // nil unless spans are exported
	webhooks *webhook.Sender // nil unless events are posted
	local    *embedded.Store
	notebook *notebook.Notebook // nil unless the store is embedded, in a directory
	outbox   store.Outbox
	loader   *policy.Loader
	admin    net.Listener

	sendFailures observe.Throttle

	// The collector runs when the heap has doubled. This block, which is never touched and so takes no memory, keeps it
	// from running every few thousand calls while the heap is small, and unlike GOGC costs no more when it is large.
	ballast []byte

	ready  atomic.Bool
	reload chan struct{}
	failed chan error

	background     sync.WaitGroup
	stopBackground context.CancelFunc
}

// Open loads the policies, opens the stores and the admin port, and starts the background work. ctx bounds only the
// start: the service runs until Close.
func Open(ctx context.Context, config Config) (*Service, error) {
	s := &Service{
		Policies: policy.NewSet(config.MaxInline),
		Proxies:  &provision.Proxies{SharedStore: config.Shared.Server != nil},
		config:   config,
		ballast:  make([]byte, 16<<20),
		metrics:  metrics.New(config.MaxToolLabels),
		reload:   make(chan struct{}, 1),
		failed:   make(chan error, 1),
	}
	s.logs = newLogQueue(os.Stderr, config.LogFormat, s.metrics.LogLinesLost.Inc)
	s.Log = s.logs.log
	if err := s.open(ctx); err != nil {
		s.logs.close()
		return nil, err
	}
	s.startBackground(context.WithoutCancel(ctx))
	return s, nil
}

// open does all that can fail at the start.
func (s *Service) open(ctx context.Context) error {
	s.loader, s.Proxies.Refresh = s.newLoader(), s.refresh
	if err := s.loader.Load(); err != nil {
		return err
	}
	if err := s.openTracer(ctx); err != nil {
		return err
	}
	if err := s.openWebhooks(); err != nil {
		return err
	}
	s.buildEngine()
	if err := s.openStore(ctx); err != nil {
		return err
	}
	if err := s.loadBlocks(ctx); err != nil {
		return errors.Join(err, s.Engine.Store.Close())
	}
	admin, err := Listen(ctx, "--admin", s.config.Admin)
	if err != nil {
		return errors.Join(err, s.Engine.Store.Close())
	}
	s.admin = admin
	return nil
}

// buildEngine makes the engine, which is complete but for its store.
func (s *Service) buildEngine() {
	observer := &telemetry.Observer{Metrics: s.metrics, Log: s.Log, Tracer: s.tracer}
	s.observer = observer
	s.captures = capture.NewWriter(s.config.CaptureDir, observer.CaptureLost)
	observer.Captures = s.captures
	observer.Webhooks = s.webhooks
	s.Engine = &exchange.Engine{Limits: s.config.Limits, Observer: observer, Log: s.Log}
}

func (s *Service) openWebhooks() error {
	if s.config.Webhook == nil {
		return nil
	}
	receiver, err := webhook.NewReceiver(s.config.Webhook, s.config.WebhookSecret)
	if err != nil {
		return fmt.Errorf("--webhook: %w", err)
	}
	s.webhooks = webhook.NewSender(receiver, s.Log, s.metrics.CountWebhooks)
	return nil
}

func (s *Service) openTracer(ctx context.Context) (err error) {
	if !s.config.Trace {
		return nil
	}
	s.tracer, err = tracing.Open(ctx, s.config.Collector, func(err error) {
		s.metrics.TraceErrors.Inc()
		s.Log.Warn("spans were not exported", "error", err.Error())
	})
	return err
}

func (s *Service) startBackground(ctx context.Context) {
	ctx, s.stopBackground = context.WithCancel(ctx)
	s.keepResults(ctx)
	s.keepRunning(ctx, func() { s.local.Maintain(ctx, s.Engine.StoreFailed) })
	s.keepRunning(ctx, func() { s.Engine.Blocks.Follow(ctx, s.Engine.StoreFailed) })
	if s.webhooks != nil {
		s.webhooks.Logged = s.local.LogEvent
		s.keepRunning(ctx, func() { s.webhooks.Run(ctx, s.outbox) })
	}
	s.keepRunning(ctx, func() { s.watchStore(ctx) })
	s.keepRunning(ctx, func() { s.captures.Run(ctx) })
	s.keepRunning(ctx, func() { s.loader.Watch(ctx, s.reload) })
	s.background.Go(func() {
		defer rescue.Recover()
		if err := s.serveAdmin(ctx); err != nil {
			s.failed <- err
		}
	})
}

// keepRunning does work in the background until ctx ends, and starts it again if it panics.
func (s *Service) keepRunning(ctx context.Context, work func()) {
	s.background.Go(func() { rescue.Restart(ctx, work) })
}

// AdminAddr is where the admin port listens.
func (s *Service) AdminAddr() net.Addr { return s.admin.Addr() }

// Ready makes /readyz pass, and logs that requests are now taken at listen.
func (s *Service) Ready(listen string) {
	s.ready.Store(true)
	s.Log.Info("serving", "listen", listen, "admin", s.AdminAddr().String(), "store", s.config.StoreName())
}

// Stopping makes /readyz fail. Everything else goes on until Close, so that calls can finish.
func (s *Service) Stopping() {
	s.ready.Store(false)
	s.Log.Info("shutting down")
}

// Reload has the policy files read again soon, whether or not they have changed.
func (s *Service) Reload() {
	select {
	case s.reload <- struct{}{}:
	default: // a reload is already due
	}
}

// Failed delivers an error if the admin port stops serving. The front end should then shut down.
func (s *Service) Failed() <-chan error { return s.failed }

// Close ends the background work, writes the last counts, captures and spans, and closes the stores and the admin
// port. No request may use the engine during or after it.
func (s *Service) Close() error {
	s.Engine.Running().Close(time.Now()) // It can raise events, which the background work still stores.
	s.stopBackground()
	s.background.Wait()
	if s.notebook != nil {
		s.notebook.Close()
	}
	err := s.Engine.Store.Close()
	if s.tracer != nil {
		s.tracer.Close()
	}
	s.logs.close()
	return err
}
