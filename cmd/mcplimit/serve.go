package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"mcplimit/extproc"
	"mcplimit/service"
)

type serveCommand struct {
	Listen     string         `default:"127.0.0.1:9002" help:"Where Envoy connects: HOST:PORT or unix:PATH."`
	Drain      time.Duration  `default:"60s" help:"How long running calls get to finish at shutdown. New calls are taken meanwhile."`
	DrainDelay *time.Duration `placeholder:"DURATION" help:"How long the health checks fail at shutdown before the drain begins, so that proxies turn to other replicas. Default: 2s with a shared store, else none."`

	Service service.Flags `embed:""`

	TLSCert     string `group:"TLS on the gRPC port" placeholder:"FILE" help:"The certificate, in PEM."`
	TLSKey      string `group:"TLS on the gRPC port" placeholder:"FILE" help:"Its key."`
	TLSClientCA string `group:"TLS on the gRPC port" name:"tls-client-ca" placeholder:"FILE" help:"Admit only clients with a certificate from this CA."`
}

func (c *serveCommand) Run(ctx context.Context) error {
	// The collector runs when the heap has doubled. This block, which is never
	// touched and so takes no memory, keeps it from running every few thousand
	// calls while the heap is small, and unlike GOGC costs no more when it is large.
	ballast := make([]byte, 16<<20)
	defer runtime.KeepAlive(ballast)

	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	signal.Ignore(syscall.SIGPIPE) // or the next line of the log would end the process once its reader has gone

	config, err := c.Service.Config()
	if err != nil {
		return wrongCall{err}
	}
	running, err := service.Open(ctx, config)
	if err != nil {
		return err
	}
	extproc.LogTransportErrors(running.Log)
	go func() {
		for range hangups {
			running.Reload()
		}
	}()
	server, err := extproc.Listen(ctx, running, c.serverOptions(config.Shared.Server != nil))
	if err == nil {
		err = server.Serve(ctx)
	}
	return errors.Join(err, running.Close())
}

func (c *serveCommand) serverOptions(sharedStore bool) extproc.Options {
	options := extproc.Options{
		Listen: c.Listen,
		TLS:    extproc.TLS{Cert: c.TLSCert, Key: c.TLSKey, ClientCA: c.TLSClientCA},
		Drain:  c.Drain,
	}
	if sharedStore {
		options.DrainDelay = 2 * time.Second // for Envoy, which checks every second, to turn to the other replicas
	}
	if c.DrainDelay != nil {
		options.DrainDelay = *c.DrainDelay
	}
	return options
}
