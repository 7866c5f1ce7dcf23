package extproc

import (
	"context"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	"mcplimit/service"
)

// Options are the settings of the gRPC port.
type Options struct {
	// Listen is HOST:PORT or unix:PATH.
	Listen string
	TLS    TLS
	// At shutdown new streams are still taken for DrainDelay, and then running calls get Drain to finish.
	DrainDelay, Drain time.Duration
}

// Server offers a service to Envoy over gRPC.
type Server struct {
	service  *service.Service
	options  Options
	listener net.Listener
	grpc     *grpc.Server
	health   *health.Server
}

// Listen opens the gRPC port. Serve must follow.
func Listen(ctx context.Context, running *service.Service, options Options) (*Server, error) {
	security, err := options.TLS.serverOptions(running.Log)
	if err != nil {
		return nil, err
	}
	listener, err := service.Listen(ctx, "--listen", options.Listen)
	if err != nil {
		return nil, err
	}
	s := &Server{service: running, options: options, listener: listener, health: health.NewServer()}
	s.health.SetServingStatus(ServiceName, grpc_health_v1.HealthCheckResponse_SERVING)
	s.grpc = NewServer(running.Engine, running.Policies, security...)
	grpc_health_v1.RegisterHealthServer(s.grpc, s.health)
	return s, nil
}

// Addr is where Envoy connects.
func (s *Server) Addr() net.Addr { return s.listener.Addr() }

// Serve takes Envoy's streams until ctx ends or a port fails, and then drains them. When it returns, no stream uses
// the service any more, and the caller closes it.
func (s *Server) Serve(ctx context.Context) error {
	served := make(chan error, 1)
	go func() { served <- s.grpc.Serve(s.listener) }()
	s.service.Ready(s.Addr().String())

	var err error
	select {
	case <-ctx.Done():
	case err = <-served:
	case err = <-s.service.Failed():
	}
	s.service.Stopping()
	s.health.Shutdown()
	time.Sleep(s.options.DrainDelay)
	s.drain()
	return err
}

// drain takes no new stream, and resets what is left when the calls have ended or their time is up.
func (s *Server) drain() {
	const lull = 500 * time.Millisecond // for the last replies to reach Envoy, and its last streams us
	drained := make(chan struct{})
	go func() {
		s.grpc.GracefulStop()
		close(drained)
	}()
	limit, tick := time.After(s.options.Drain), time.Tick(lull)
	for quiet := 0; quiet < 2; {
		select {
		case <-drained:
			return
		case <-tick:
			if quiet++; s.service.Engine.Calls() > 0 {
				quiet = 0
			}
		case <-limit:
			if calls := s.service.Engine.Calls(); calls > 0 {
				s.service.Log.Warn("calls outlasted --drain, and are reset", "calls", calls)
			}
			quiet = 2
		}
	}
	s.grpc.Stop()
	<-drained
}
