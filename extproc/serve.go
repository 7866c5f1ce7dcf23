package extproc

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/grpclog"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	"mcplimit/service"
)

// Options are the settings of the gRPC port.
type Options struct {
	// Listen is HOST:PORT or unix:PATH.
	Listen string
	TLS    TLS
	// At shutdown the health checks fail for DrainDelay, and then running calls get Drain to finish.
	DrainDelay, Drain time.Duration
}

// Server offers a service to Envoy over gRPC.
type Server struct {
	service  *service.Service
	options  Options
	security []grpc.ServerOption
	health   *health.Server
	// port is never accepted from. Each gRPC server has a duplicate of it, which that server closes when it stops.
	port    net.Listener
	servers []*grpc.Server
	// stopping has a task for each server that has been told to stop and still has streams.
	stopping sync.WaitGroup
	failed   chan error
}

// LogTransportErrors sends the gRPC library's errors to log. By itself the library writes them to standard error, and
// its connections then wait for the reader. The setting is the whole process's, so make it before Listen.
func LogTransportErrors(log *slog.Logger) {
	errorLog := slog.NewLogLogger(log.Handler(), slog.LevelError)
	grpclog.SetLoggerV2(grpclog.NewLoggerV2(io.Discard, io.Discard, errorLog.Writer()))
}

// Listen opens the gRPC port. Serve or Start must follow.
func Listen(ctx context.Context, running *service.Service, options Options) (*Server, error) {
	security, err := options.TLS.serverOptions(running.Log)
	if err != nil {
		return nil, err
	}
	port, err := service.Listen(ctx, "--listen", options.Listen)
	if err != nil {
		return nil, err
	}
	s := &Server{
		service:  running,
		options:  options,
		security: security,
		health:   health.NewServer(),
		port:     port,
		failed:   make(chan error, 2), // one for each gRPC server
	}
	s.health.SetServingStatus(ServiceName, grpc_health_v1.HealthCheckResponse_SERVING)
	return s, nil
}

// Addr is where Envoy connects.
func (s *Server) Addr() net.Addr { return s.port.Addr() }

// Serve takes Envoy's streams until ctx ends or a port fails, and then drains them. When it returns, no stream uses
// the service any more, and the caller closes it.
func (s *Server) Serve(ctx context.Context) error {
	err := s.Start()
	if err != nil {
		return err
	}
	s.service.Ready(s.Addr().String())
	select {
	case <-ctx.Done():
	case err = <-s.failed:
	case err = <-s.service.Failed():
	}
	s.service.Stopping()
	s.health.Shutdown()
	time.Sleep(s.options.DrainDelay)
	return errors.Join(err, s.Stop())
}

// Start takes Envoy's streams until Stop. The two replace Serve for a caller that says itself when the service is ready.
func (s *Server) Start() error {
	if err := s.startServer(); err != nil {
		return errors.Join(err, s.port.Close())
	}
	return nil
}

// Stop drains the streams, and closes the port.
func (s *Server) Stop() error { return s.drain() }

// startServer has a new gRPC server accept connections on the port.
func (s *Server) startServer() error {
	listener, err := duplicate(s.port)
	if err != nil {
		return err
	}
	server := NewServer(s.service, s.security...)
	grpc_health_v1.RegisterHealthServer(server, s.health)
	s.servers = append(s.servers, server)
	go func() { s.failed <- server.Serve(listener) }()
	return nil
}

// duplicate returns another listener on the same socket, which stays open until all of its listeners are closed.
func duplicate(listener net.Listener) (net.Listener, error) {
	socket, ok := listener.(interface{ File() (*os.File, error) })
	if !ok {
		return nil, errors.New("--listen: the address is neither a TCP nor a Unix socket")
	}
	file, err := socket.File()
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return net.FileListener(file)
}
