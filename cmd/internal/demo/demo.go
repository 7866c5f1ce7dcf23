// Package demo runs the filter, Envoy, a sample MCP server and an agent on
// loopback, and prints what the agent is told at each limit.
package demo

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"

	"mcplimit/cmd/internal/stack"
	"mcplimit/engine/exchange"
	"mcplimit/envoy"
	"mcplimit/service"
)

//go:embed policy.yaml
var policyText []byte

const freePort = "127.0.0.1:0"

// Run shows the demo on out. With stay it then keeps serving until ctx ends.
func Run(ctx context.Context, out io.Writer, stay bool) (err error) {
	dir, err := os.MkdirTemp("", "mcplimit-demo-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	policyFile := filepath.Join(dir, "demo.yaml")
	server, err := startServer(ctx, freePort)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Close()) }()

	running, err := startStack(ctx, policyFile, server.Addr)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	ended := make(chan error, 1)
	go func() {
		defer stop()
		ended <- running.Serve(ctx, nil)
	}()
	defer func() {
		stop()
		err = errors.Join(err, <-ended)
	}()

	url := "http://" + running.Addr() + "/mcp"
	if err := Tour(ctx, out, url, 0); err != nil {
		return err
	}
	if !stay {
		_, err = fmt.Fprintln(out, "To try your own client: mcplimit demo --stay")
		return err
	}
	_, err = fmt.Fprintf(out, "\nConnect a client to %s (Streamable HTTP; send X-User to have a name).\nEdit the policy while it runs: %s\nStatus page: http://%s/\nPress Ctrl-C to stop.\n",
		url, policyFile, running.Admin)
	<-ctx.Done()
	return err
}

func startStack(ctx context.Context, policyFile, upstream string) (*stack.Stack, error) {
	if err := os.WriteFile(policyFile, policyText, 0o600); err != nil {
		return nil, err
	}
	return stack.Start(ctx, stack.Config{
		Envoy: envoy.Options{Listen: freePort, Upstream: upstream},
		Service: service.Config{
			Policies:      []string{policyFile},
			Admin:         freePort,
			CaptureDir:    filepath.Join(filepath.Dir(policyFile), "captures"),
			Limits:        exchange.DefaultLimits(),
			MaxToolLabels: service.DefaultMaxToolLabels,
			MaxInline:     service.DefaultMaxInline,
			LogFormat: func(output io.Writer) slog.Handler {
				return slog.NewTextHandler(output, &slog.HandlerOptions{Level: slog.LevelError})
			},
		},
	})
}
