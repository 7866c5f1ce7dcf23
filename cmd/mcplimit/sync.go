package main

import (
	"context"
	"fmt"

	"mcplimit/service/admin"
)

type syncCommand struct {
	Name   string     `arg:"" optional:"" name:"policy" help:"Drop only the lists of the policy with this name."`
	Filter adminFlags `embed:""`
}

func (*syncCommand) Help() string {
	return `Run it when a server's tools have changed, so that catalog.reread does not answer with the old list.

Example:

    mcplimit sync tools --admin 127.0.0.1:9003`
}

func (c *syncCommand) Run(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	dropped, err := admin.Sync(ctx, c.Filter.client(), c.Name)
	if err == nil {
		fmt.Println("kept tool lists dropped:", dropped)
	}
	return err
}
