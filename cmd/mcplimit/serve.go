package main

import (
	"context"
	"errors"
	"os"

	"mcplimit/extproc"
	"mcplimit/service"
)

type serveCommand struct {
	Listen string `default:"127.0.0.1:9002" help:"Where Envoy connects: HOST:PORT or unix:PATH."`

	Stop    drainFlags    `embed:""`
	Service service.Flags `embed:""`

	TLSCert     string `group:"TLS on the gRPC port" placeholder:"FILE" help:"The certificate, in PEM."`
	TLSKey      string `group:"TLS on the gRPC port" placeholder:"FILE" help:"Its key."`
	TLSClientCA string `group:"TLS on the gRPC port" name:"tls-client-ca" placeholder:"FILE" help:"Admit only clients with a certificate from this CA."`
}

func (c *serveCommand) Run(ctx context.Context) error {
	return asDaemon(func(hangups <-chan os.Signal) error { return c.serve(ctx, hangups) })
}

func (c *serveCommand) serve(ctx context.Context, hangups <-chan os.Signal) error {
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
	server, err := extproc.Listen(ctx, running, extproc.Options{
		Listen:     c.Listen,
		TLS:        extproc.TLS{Cert: c.TLSCert, Key: c.TLSKey, ClientCA: c.TLSClientCA},
		Drain:      c.Stop.Drain,
		DrainDelay: c.Stop.delay(&config),
	})
	if err == nil {
		err = server.Serve(ctx)
	}
	return errors.Join(err, running.Close())
}
