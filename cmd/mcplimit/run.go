package main

import (
	"context"
	"errors"
	"os"

	"github.com/alecthomas/kong"

	"mcplimit/cmd/internal/stack"
	"mcplimit/envoy"
	"mcplimit/service"
)

type runCommand struct {
	File     string   `arg:"" help:"The policy. It is reloaded on change and on SIGHUP, and Envoy's configuration follows it."`
	Listen   string   `required:"" placeholder:"ADDR" help:"Where clients connect."`
	Upstream []string `required:"" placeholder:"[PATH=]SERVER" help:"The MCP server, as HOST:PORT or an http or https URL. Repeat it with a PATH for each of several."`
	Module   string   `placeholder:"LIBRARY" help:"Run mcplimit inside Envoy, from this libmcplimit.so."`

	Proxy   proxyFlags    `embed:""`
	Stop    drainFlags    `embed:""`
	Service service.Flags `embed:""`
}

// Help gives the examples in --help.
func (*runCommand) Help() string {
	return `Examples:

  mcplimit run policy.yaml --listen :8080 --upstream http://127.0.0.1:3000
  mcplimit run policy.yaml --listen :8080 --upstream :3000 --resource https://mcp.example.com/mcp \
    --issuer https://auth.example.com --jwks https://auth.example.com/jwks.json`
}

// Validate implements kong's hook.
func (*runCommand) Validate(line *kong.Context) error { return refuseRepeats(line) }

func (c *runCommand) Run(ctx context.Context, line *kong.Context) error {
	config, err := c.config(line)
	if err != nil {
		return wrongCall{err}
	}
	c.Proxy.warn()
	return asDaemon(func(hangups <-chan os.Signal) error {
		running, err := stack.Start(ctx, config)
		if _, isWrong := errors.AsType[envoy.OptionsError](err); isWrong {
			return wrongCall{err}
		}
		if err != nil {
			return err
		}
		return running.Serve(ctx, hangups)
	})
}

func (c *runCommand) config(line *kong.Context) (config stack.Config, err error) {
	if len(c.Service.Policy) > 0 {
		return config, errors.New("run takes its one policy as an argument, and no --policy; for several, use serve")
	}
	if info, err := os.Stat(c.File); err == nil && info.IsDir() {
		return config, errors.New(c.File + " is a directory, and run takes one policy; for several, use serve")
	}
	config.Service, err = c.Service.Config()
	if err != nil {
		return config, err
	}
	config.Service.Policies = []string{c.File}
	config.Drain, config.DrainDelay = c.Stop.Drain, c.Stop.delay(&config.Service)
	config.Envoy = c.Proxy.options(c.Listen, c.Upstream, &c.Service)
	if c.Module != "" {
		config.Envoy.Module, config.Env, err = moduleFor(line, c.Module, c.File)
	}
	return config, err
}
