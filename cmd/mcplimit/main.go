// Command mcplimit puts limits on MCP traffic, as an Envoy ext_proc filter.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"syscall"

	"github.com/alecthomas/kong"

	"mcplimit/policy/conf"
)

// Exit statuses.
const (
	exitFailed    = 1
	exitWrongCall = 2
)

type commands struct {
	Serve serveCommand `cmd:"" help:"Run the filter."`
	Check checkCommand `cmd:"" help:"Validate policies, and warn of what is probably not meant."`
	Envoy envoyCommand `cmd:"" help:"Print the Envoy configuration that fits a policy."`
	Demo  demoCommand  `cmd:"" help:"Show each limit at work, behind a real Envoy."`
	Sync  syncCommand  `cmd:"" help:"Make a running filter drop its kept tool lists."`

	Author  authorCommands `embed:""`
	Trial   trialCommands  `embed:""`
	Version versionFlags   `embed:""`
}

// wrongCall is an error in the command line.
type wrongCall struct{ error }

// errReported ends a command that has said what failed.
var errReported = errors.New("reported")

func main() { os.Exit(run()) }

func newParser(ctx context.Context) *kong.Kong {
	return kong.Must(&commands{}, kong.Name("mcplimit"), kong.Description("Limits on MCP traffic, as an Envoy ext_proc filter."),
		kong.DefaultEnvars("MCPLIMIT"), kong.BindTo(ctx, (*context.Context)(nil)), builtInDefaults())
}

func run() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	command, err := newParser(ctx).Parse(os.Args[1:])
	if err != nil {
		// The parser repeats a misplaced argument, which may be a store's URL.
		cause := regexp.MustCompile(`://.*@`).ReplaceAllString(err.Error(), "://***@")
		err = wrongCall{errors.New(cause + "\nRun mcplimit --help for the commands and their flags")}
	} else if err = command.Run(); err == nil {
		return 0
	}
	if _, isProblems := errors.AsType[conf.Problems](err); isProblems {
		fmt.Fprintln(os.Stderr, err)
	} else if !errors.Is(err, errReported) {
		fmt.Fprintln(os.Stderr, "mcplimit:", err)
	}
	if _, wrong := errors.AsType[wrongCall](err); wrong {
		return exitWrongCall
	}
	return exitFailed
}
