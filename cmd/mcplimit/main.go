// Command mcplimit puts limits on MCP traffic in Envoy, as an ext_proc filter or a module.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"

	"mcplimit/policy/conf"
	"mcplimit/service"
)

// Exit statuses.
const (
	exitFailed    = 1
	exitWrongCall = 2
)

type commands struct {
	Run   runCommand   `cmd:"" help:"Run the filter and an Envoy from PATH in front of a server."`
	Serve serveCommand `cmd:"" help:"Run the filter."`
	Check checkCommand `cmd:"" help:"Validate policies, and warn of what is probably not meant."`
	Envoy envoyCommand `cmd:"" help:"Print the Envoy configuration that fits a policy."`
	Demo  demoCommand  `cmd:"" help:"Show each limit at work, behind a real Envoy."`
	Sync  syncCommand  `cmd:"" help:"Make a running filter drop its kept tool lists."`

	Init   initCommand   `cmd:"" help:"Write a first policy for the tools of a live MCP server."`
	Docs   docsCommand   `cmd:"" help:"Print the public page of a policy's limits, in Markdown."`
	Schema schemaCommand `cmd:"" help:"Print the JSON Schema of a policy, for editors."`

	Test    testCommand    `cmd:"" help:"Run a policy's tests on simulated time."`
	Explain explainCommand `cmd:"" help:"Say which rules apply to a call, why, and how each would refuse it."`
	Replay  replayCommand  `cmd:"" help:"Run captured calls against a draft policy, and show whom it would refuse."`
	Usage   usageCommand   `cmd:"" help:"Show what one caller has used, and when it comes back."`
	Reset   resetCommand   `cmd:"" help:"Give one caller back what they have used."`

	Grant   grantCommand   `cmd:"" help:"Give one caller credit."`
	Charge  chargeCommand  `cmd:"" help:"Charge one caller for use that did not pass the proxy."`
	Block   blockCommand   `cmd:"" help:"Refuse one caller's calls, and cancel those that are running."`
	Unblock unblockCommand `cmd:"" help:"Lift a block."`
	Top     topCommand     `cmd:"" help:"Show who uses most."`
	Export  exportCommand  `cmd:"" help:"Print the usage for invoices, as CSV or CloudEvents."`

	// It has no variable, since install scripts use MCPLIMIT_VERSION for the version that they want.
	Version versionFlag `env:"-" help:"Print the version."`
}

// wrongCall is an error in the command line.
type wrongCall struct{ error }

// errReported ends a command that has said what failed.
var errReported = errors.New("reported")

func main() { os.Exit(run()) }

func newParser(ctx context.Context) *kong.Kong {
	return kong.Must(&commands{}, kong.Name("mcplimit"),
		kong.Description("Limits on MCP traffic in Envoy, as an ext_proc filter or a module."),
		kong.DefaultEnvars("MCPLIMIT"), kong.BindTo(ctx, (*context.Context)(nil)), kong.Vars(service.FlagDefaults()),
		kong.PostBuild(hideModuleFlags))
}

func run() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	arguments := os.Args[1:]
	if len(arguments) > 0 && (arguments[0] == "help" || arguments[0] == "version") {
		arguments = append(arguments[1:], "--"+arguments[0])
	}
	command, err := newParser(ctx).Parse(arguments)
	if err != nil {
		err = explainParseError(err)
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

// explainParseError adds to the parser's complaint how the command is called.
func explainParseError(err error) wrongCall {
	// The parser repeats a misplaced argument, which may be a store's URL.
	cause := regexp.MustCompile(`://.*@`).ReplaceAllString(err.Error(), "://***@")
	failed, isParseError := errors.AsType[*kong.ParseError](err)
	if !isParseError || failed.Context == nil || failed.Context.Selected() == nil {
		return wrongCall{errors.New(cause + "\nRun mcplimit --help for the commands and their flags")}
	}
	command := failed.Context.Selected()
	if command.Name == "serve" && strings.HasPrefix(cause, "unexpected argument") {
		cause += "; serve takes a policy as --policy FILE"
	}
	return wrongCall{fmt.Errorf("%s\nUsage: mcplimit %s\nRun mcplimit %s --help for more", cause, command.Summary(), command.Path())}
}
