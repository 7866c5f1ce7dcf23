package main

import (
	"context"
	"fmt"
	"time"

	"mcplimit/internal/admin"
)

type syncCommand struct {
	Name       string `arg:"" optional:"" name:"policy" help:"Drop only the lists of the policy with this name."`
	Admin      string `default:"127.0.0.1:9003" help:"The filter's admin port."`
	AdminToken string `help:"The filter's --admin-token, if it runs on another machine."`
}

func (*syncCommand) Help() string {
	return `Run it when a server's tools have changed, so that catalog.reread does not answer with the old list.

Example:

    mcplimit sync tools --admin 127.0.0.1:9003`
}

func (c *syncCommand) Run(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	dropped, err := admin.Sync(ctx, c.Admin, c.AdminToken, c.Name)
	if err == nil {
		fmt.Println("kept tool lists dropped:", dropped)
	}
	return err
}
