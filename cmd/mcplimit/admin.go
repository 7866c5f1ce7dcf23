package main

import (
	"context"
	"errors"
	"time"

	"mcplimit/service/admin"
)

// adminFlags say how a command reaches a running filter.
type adminFlags struct {
	Admin      string `default:"127.0.0.1:9003" help:"The filter's admin port."`
	AdminToken string `help:"The filter's --admin-token, if it runs on another machine."`
}

// adminTimeout is how long a running filter gets to answer a command.
const adminTimeout = 10 * time.Second

func (f adminFlags) client() admin.Client { return admin.Client{Addr: f.Admin, Token: f.AdminToken} }

// post sends a query to the filter.
func post[Answer, Query any](ctx context.Context, f adminFlags, route string, query Query) (Answer, error) {
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	answer, err := admin.Post[Answer](ctx, f.client(), route, query)
	return answer, blame(err)
}

// get reads from the filter. It has no time limit, since a report over a long period takes its time.
func get[Answer any](ctx context.Context, f adminFlags, route string) (Answer, error) {
	answer, err := admin.Get[Answer](ctx, f.client(), route)
	return answer, blame(err)
}

// blame makes what the filter rejects an error in the command line.
func blame(err error) error {
	if errors.Is(err, admin.ErrRejected) {
		return wrongCall{err}
	}
	return err
}
