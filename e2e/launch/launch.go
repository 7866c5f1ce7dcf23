// Package launch runs programs for the end-to-end tests and the benchmark.
package launch

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"

	"mcplimit/internal/child"
)

// Process is a running program.
type Process struct {
	*child.Program
	// Ready holds the groups of the pattern that announced it.
	Ready []string

	log string
}

// Serving matches what `mcplimit serve` logs when ready: its gRPC and admin addresses.
var Serving = regexp.MustCompile(`"msg":"serving","listen":"([^"]+)","admin":"([^"]+)"`)

// Start runs cmd with its output in a new file in dir, and waits until that matches ready.
func Start(cmd *exec.Cmd, dir string, ready *regexp.Regexp) (*Process, error) {
	log, err := os.CreateTemp(dir, "log-")
	if err != nil {
		return nil, err
	}
	defer log.Close()
	p := &Process{log: log.Name()}
	cmd.Stdout, cmd.Stderr = log, log
	p.Program, err = child.Start(context.Background(), cmd, func(context.Context) (bool, error) {
		groups := ready.FindStringSubmatch(p.Output())
		if groups != nil {
			p.Ready = groups[1:]
		}
		return groups != nil, nil
	})
	if err != nil {
		return nil, fmt.Errorf("%s did not become ready: %w\n%s", cmd, err, p.Output())
	}
	return p, nil
}

// Adopt returns a program that was started elsewhere, and whose log already matches ready.
func Adopt(program *child.Program, log string, ready *regexp.Regexp) *Process {
	p := &Process{Program: program, log: log}
	p.Ready = ready.FindStringSubmatch(p.Output())[1:]
	return p
}

// Output returns what the program has printed.
func (p *Process) Output() string {
	output, _ := os.ReadFile(p.log) // "" will do if it is gone
	return string(output)
}
