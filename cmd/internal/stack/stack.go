// Package stack runs the filter and an Envoy together, for `mcplimit run` and the demo.
package stack

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/exec"
	"runtime"
	"time"

	"mcplimit/envoy"
	"mcplimit/service"
)

// Config says what to run.
type Config struct {
	// Service names exactly one policy file.
	Service service.Config
	Envoy   envoy.Options
	// Env is added to Envoy's environment. It carries a module's passwords.
	Env []string
	// At shutdown the health checks fail for DrainDelay, and then running calls get Drain to finish.
	DrainDelay, Drain time.Duration
}

// filter is mcplimit, either in this process or inside Envoy.
type filter interface {
	// log is where this process reports.
	log() *slog.Logger
	// command returns how to run Envoy, but for its binary.
	command() envoy.Command
	ready(listen string)
	reload()
	// failed delivers an error if the filter cannot go on.
	failed() <-chan error
	stopping()
	// close comes after Envoy has ended.
	close() error
}

// Stack is a running filter and its Envoy.
type Stack struct {
	// Admin is the address of the admin port, unless a module serves that.
	Admin string

	config Config
	proxy  *envoy.Supervisor
	filter filter
}

// Start returns once clients can connect. ctx bounds only the start, and Serve must follow.
func Start(ctx context.Context, config Config) (*Stack, error) {
	binary, err := exec.LookPath("envoy")
	if err != nil {
		return nil, envoy.ErrNotInstalled
	}
	s := &Stack{config: config}
	s.proxy, err = envoy.NewSupervisor(config.Envoy)
	if err != nil {
		return nil, err
	}
	if err := s.startFilter(ctx); err != nil {
		return nil, errors.Join(err, s.proxy.Close())
	}
	command := s.filter.command()
	command.Binary, command.Env, command.Workers = binary, config.Env, runtime.GOMAXPROCS(0)
	if err := s.proxy.Start(ctx, command); err != nil {
		return nil, errors.Join(err, s.close())
	}
	s.filter.ready(s.proxy.Addr)
	return s, nil
}

func (s *Stack) startFilter(ctx context.Context) (err error) {
	if s.config.Envoy.Module != nil {
		s.filter, err = startModule(ctx, s.config.Service, s.proxy)
		return err
	}
	started, err := startProcessor(ctx, s.config.Service, s.proxy)
	if err == nil {
		s.filter, s.Admin = started, started.service.AdminAddr().String()
	}
	return err
}

// Addr is where clients connect.
func (s *Stack) Addr() string { return s.proxy.Addr }

// Serve runs until ctx ends or either part fails, and then stops both. Each value from reloads has the policy read again.
func (s *Stack) Serve(ctx context.Context, reloads <-chan os.Signal) error {
	for {
		select {
		case <-reloads:
			s.filter.reload()
		case <-s.proxy.Exited():
			return s.close()
		case err := <-s.filter.failed():
			return errors.Join(err, s.drain(ctx), s.close())
		case <-ctx.Done():
			return errors.Join(s.drain(ctx), s.close())
		}
	}
}

func (s *Stack) drain(ctx context.Context) error {
	s.filter.stopping()
	time.Sleep(s.config.DrainDelay)
	left, err := s.proxy.Drain(context.WithoutCancel(ctx), s.config.Drain)
	if left > 0 {
		s.filter.log().Warn("calls outlasted --drain, and are reset", "calls", left)
	}
	return err
}

func (s *Stack) close() error {
	// Envoy goes first, or it would answer 500 for a filter that has gone.
	err := s.proxy.Close()
	return errors.Join(err, s.filter.close())
}
