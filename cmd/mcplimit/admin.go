package main

import "time"

// adminFlags say how a command reaches a running filter.
type adminFlags struct {
	Admin      string `default:"127.0.0.1:9003" help:"The filter's admin port."`
	AdminToken string `help:"The filter's --admin-token, if it runs on another machine."`
}

// adminTimeout is how long a running filter gets to answer a command.
const adminTimeout = 10 * time.Second
