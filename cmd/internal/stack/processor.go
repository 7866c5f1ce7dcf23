package stack

import (
	"context"
	"errors"
	"log/slog"
	"strings"

	"mcplimit/envoy"
	"mcplimit/extproc"
	"mcplimit/service"
)

// processor is the filter in this process, which Envoy reaches by ext_proc.
type processor struct {
	service *service.Service
	server  *extproc.Server
}

func startProcessor(ctx context.Context, config service.Config, proxy *envoy.Supervisor) (*processor, error) {
	config.Follower = proxy
	running, err := service.Open(ctx, config)
	if err != nil {
		return nil, err
	}
	extproc.LogTransportErrors(running.Log)
	server, err := extproc.Listen(ctx, running, extproc.Options{Listen: proxy.FilterAddr()})
	if err == nil {
		err = server.Start()
	}
	if err != nil {
		return nil, errors.Join(err, running.Close())
	}
	return &processor{service: running, server: server}, nil
}

func (p *processor) log() *slog.Logger    { return p.service.Log }
func (p *processor) ready(listen string)  { p.service.Ready(listen) }
func (p *processor) reload()              { p.service.Reload() }
func (p *processor) failed() <-chan error { return p.service.Failed() }
func (p *processor) stopping()            { p.service.Stopping() }

// command has Envoy print to the filter's log, which never makes a writer wait.
func (p *processor) command() envoy.Command {
	return envoy.Command{Output: &envoyLog{log: p.service.Log}, Args: []string{"--log-format", "%l %v"}}
}

func (p *processor) close() error {
	err := p.server.Stop()
	return errors.Join(err, p.service.Close())
}

// envoyLog turns lines that begin with one of Envoy's levels into entries of the log.
type envoyLog struct {
	log *slog.Logger
	// partial is the beginning of a line.
	partial string
}

func (e *envoyLog) Write(text []byte) (int, error) {
	lines := strings.Split(e.partial+string(text), "\n")
	e.partial = lines[len(lines)-1]
	for _, line := range lines[:len(lines)-1] {
		message, isWarning := strings.CutPrefix(line, "warning ")
		switch {
		case line == "" || strings.HasPrefix(message, "caught SIG"):
		case isWarning:
			e.log.Warn("Envoy", "says", message)
		default:
			e.log.Error("Envoy", "says", line)
		}
	}
	return len(text), nil
}
