package main

import (
	"context"
	"os"

	"mcplimit/internal/demo"
)

type demoCommand struct {
	Stay bool `help:"Keep running afterwards, and print a URL for a real client."`
}

func (c *demoCommand) Run(ctx context.Context) error { return demo.Run(ctx, os.Stdout, c.Stay) }
