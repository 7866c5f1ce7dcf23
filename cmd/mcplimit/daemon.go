package main

import (
	"os"
	"os/signal"
	"syscall"
	"time"

	"mcplimit/service"
)

// drainFlags say how a command that serves calls stops.
type drainFlags struct {
	Drain      time.Duration  `default:"60s" help:"How long running calls get to finish at shutdown. New calls are taken meanwhile."`
	DrainDelay *time.Duration `placeholder:"DURATION" help:"How long the health checks fail at shutdown before the drain begins, so that proxies turn to other replicas. Default: 2s with a shared store, else none."`
}

func (f *drainFlags) delay(config *service.Config) time.Duration {
	switch {
	case f.DrainDelay != nil:
		return *f.DrainDelay
	case config.Shared.Server != nil:
		return 2 * time.Second // for Envoy, which checks every second, to turn to the other replicas
	default:
		return 0
	}
}

// asDaemon prepares the process to serve calls, and runs serve with the channel on which SIGHUP arrives.
func asDaemon(serve func(hangups <-chan os.Signal) error) error {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	signal.Ignore(syscall.SIGPIPE) // or the next line of the log would end the process once its reader has gone
	return serve(hangups)
}
