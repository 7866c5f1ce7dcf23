// Package launch runs programs for the end-to-end tests and the benchmark.
package launch

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"time"
)

// Process is a running program.
type Process struct {
	*exec.Cmd
	// Ready holds the groups of the pattern that announced it.
	Ready []string

	log    string
	exited chan struct{}
}

// Serving matches what `mcplimit serve` logs when ready: its gRPC and admin addresses.
var Serving = regexp.MustCompile(`"msg":"serving","listen":"([^"]+)","admin":"([^"]+)"`)

// Start runs cmd with its output in a new file in dir, and waits until that matches ready.
func Start(cmd *exec.Cmd, dir string, ready *regexp.Regexp) (*Process, error) {
	log, err := os.CreateTemp(dir, "log-")
	if err != nil {
		return nil, err
	}
	p := &Process{Cmd: cmd, log: log.Name(), exited: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = log, log
	if err := errors.Join(cmd.Start(), log.Close()); err != nil {
		return nil, err
	}
	go func() {
		_ = cmd.Wait() // ProcessState has the status
		close(p.exited)
	}()
	for tick, limit := time.Tick(10*time.Millisecond), time.After(time.Minute); ; {
		select {
		case <-tick:
			if m := ready.FindStringSubmatch(p.Output()); m != nil {
				p.Ready = m[1:]
				return p, nil
			}
			continue
		case <-p.exited:
		case <-limit:
		}
		p.Stop(os.Kill)
		return nil, fmt.Errorf("%s did not become ready:\n%s", cmd, p.Output())
	}
}

// Output returns what the program has printed.
func (p *Process) Output() string {
	output, _ := os.ReadFile(p.log) // "" will do if it is gone
	return string(output)
}

// Stop sends a signal, waits for the program to end, and returns its exit status.
func (p *Process) Stop(signal os.Signal) int {
	_ = p.Process.Signal(signal) // fails only if it has ended
	<-p.exited
	return p.ProcessState.ExitCode()
}
