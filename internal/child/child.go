// Package child starts a program, waits until it is ready, and stops it.
package child

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"time"
)

const (
	pollEvery  = 10 * time.Millisecond
	startLimit = time.Minute
)

// Program is one that has been started.
type Program struct {
	*exec.Cmd
	exited chan struct{}
}

// Start runs cmd, and asks ready until that says yes or fails. After an error the program no longer runs.
func Start(ctx context.Context, cmd *exec.Cmd, ready func(context.Context) (bool, error)) (*Program, error) {
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &Program{Cmd: cmd, exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // ProcessState has the status
		close(p.exited)
	}()
	if err := p.Await(ctx, ready); err != nil {
		p.Stop(os.Kill)
		return nil, err
	}
	return p, nil
}

// Await asks ready until that says yes or fails, the program ends, or a minute has passed.
func (p *Program) Await(ctx context.Context, ready func(context.Context) (bool, error)) error {
	ctx, cancel := context.WithTimeoutCause(ctx, startLimit, errors.New("it was not ready after a minute"))
	defer cancel()
	for tick := time.Tick(pollEvery); ; {
		select {
		case <-tick:
			isReady, err := ready(ctx)
			if isReady || err != nil {
				return err
			}
		case <-p.exited:
			return errors.New("it ended with " + p.ProcessState.String())
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// Exited is closed when the program has ended.
func (p *Program) Exited() <-chan struct{} { return p.exited }

// Stop sends a signal, waits for the program to end, and returns its exit status.
func (p *Program) Stop(signal os.Signal) int {
	_ = p.Process.Signal(signal) // fails only if it has ended
	<-p.exited
	return p.ProcessState.ExitCode()
}
