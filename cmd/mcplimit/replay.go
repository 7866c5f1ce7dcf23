package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"

	"golang.org/x/term"

	"mcplimit/cmd/internal/replay"
)

type replayCommand struct {
	Captures []string `arg:"" name:"capture" help:"Capture files, or directories of them, from any number of replicas."`
	Policy   string   `required:"" env:"MCPLIMIT_DRAFT" placeholder:"DRAFT" help:"The policy to try. Any shadow in it is lifted."`
	Of       string   `placeholder:"NAME" help:"The policy that captured the calls, if there are several and none has the draft's name."`
	Top      count    `default:"5" help:"How many refused callers to list for each rule."`
	JSON     bool     `help:"Print the report as JSON, with every refused caller."`
}

func (*replayCommand) Help() string {
	return `For each rule it shows who would be refused and how often, and the smallest limit that 99% and all of its callers would have passed. A rule that needs something that was not captured is left out, and the report says so.

Example:

    mcplimit replay ~/.local/state/mcplimit/captures --policy draft.yaml`
}

func (c *replayCommand) Run(ctx context.Context) error {
	ballast := make([]byte, 32<<20) // as in serve
	defer runtime.KeepAlive(ballast)
	draft, _, err := loadEnforced(c.Policy)
	if err != nil {
		return err
	}
	options := replay.Options{Paths: c.Captures, Draft: draft, Of: c.Of}
	bar := progressBar{out: os.Stderr}
	if term.IsTerminal(int(os.Stderr.Fd())) {
		options.Progress = bar.show
	}
	report, err := replay.Run(ctx, options)
	if bar.erase(); err != nil {
		return err
	}
	if c.JSON {
		return printJSON(report)
	}
	return printText(func(w io.Writer) { report.Print(w, int(c.Top)) })
}

// progressBar redraws one line of a terminal at each new percent.
type progressBar struct {
	out     io.Writer
	percent int
}

func (b *progressBar) show(share float64) {
	const width = 40
	if percent := int(share * 100); percent > b.percent {
		b.percent = percent
		fmt.Fprintf(b.out, "\r[%-*s] %3d%%", width, strings.Repeat("#", percent*width/100), percent)
	}
}

func (b *progressBar) erase() {
	if b.percent > 0 {
		fmt.Fprint(b.out, eraseLine)
	}
}
