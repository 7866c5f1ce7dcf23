package main

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"time"

	"mcplimit/cmd/internal/demo"
)

type demoCommand struct {
	All    demoAllCommand    `cmd:"" default:"withargs" help:"Show each limit at work, behind a real Envoy. Plain \"demo\" does the same; --stay keeps it up."`
	Server demoServerCommand `cmd:"" help:"Run only the demo's MCP server."`
	Agent  demoAgentCommand  `cmd:"" help:"Run only the demo's agent."`
}

type demoAllCommand struct {
	Stay bool `help:"Keep running afterwards, and print a URL for a real client and one for the console."`
}

func (c *demoAllCommand) Run(ctx context.Context) error { return demo.Run(ctx, os.Stdout, c.Stay) }

type demoServerCommand struct {
	Listen string `default:"127.0.0.1:3000" help:"Where it serves: HOST:PORT."`
}

func (c *demoServerCommand) Run(ctx context.Context) error {
	return demo.Serve(ctx, os.Stdout, c.Listen)
}

type demoAgentCommand struct {
	URL  string        `arg:"" help:"The demo's server behind the demo's policy, such as http://127.0.0.1:8080/mcp."`
	Wait time.Duration `default:"0s" help:"How long to keep trying to connect."`
}

func (c *demoAgentCommand) Run(ctx context.Context) error {
	if u, err := url.Parse(c.URL); err != nil || u.Host == "" {
		return wrongCall{fmt.Errorf("%q is no URL; write one such as http://127.0.0.1:8080/mcp", c.URL)}
	}
	return demo.Tour(ctx, os.Stdout, c.URL, c.Wait)
}
