package main

import (
	"context"
	"io"

	"mcplimit/service/usage"
)

// counterFlags pick a caller's counters in a running filter.
type counterFlags struct {
	Call   callFlags  `embed:""`
	Policy string     `env:"MCPLIMIT_POLICY_NAME" placeholder:"NAME" help:"The policy's name, if the filter has several."`
	Rule   []string   `placeholder:"NAME" help:"Only this rule. Repeatable."`
	Filter adminFlags `embed:""`
	JSON   bool       `help:"Print the counters as JSON."`
}

func (f *counterFlags) ask(ctx context.Context, route string) error {
	call, err := f.Call.call()
	if err != nil {
		return err
	}
	report, err := post[usage.Report](ctx, f.Filter, route, usage.Query{Policy: f.Policy, Rules: f.Rule, Call: call})
	switch {
	case err != nil:
		return err
	case f.JSON:
		err = printJSON(report)
	default:
		err = printText(func(w io.Writer) { report.Print(w, route == usage.ResetPath) })
	}
	if err == nil && len(report.Counters)+len(report.Blocks) == 0 {
		return errReported
	}
	return err
}

type usageCommand struct {
	Flags counterFlags `embed:""`
}

func (*usageCommand) Help() string {
	return `It charges nothing. A rule that counts per an identity which is not given is left out, and named.

Examples:

    mcplimit usage user=ann plan=pro
    mcplimit usage token=- --tool search < token.txt`
}

func (c *usageCommand) Run(ctx context.Context) error { return c.Flags.ask(ctx, usage.UsagePath) }

type resetCommand struct {
	Flags counterFlags `embed:""`
}

func (*resetCommand) Help() string {
	return `It empties the counters that the given identities pick, and the filter logs it. A counter that every caller shares is reset only if --rule names it. Running calls keep their slots, and idempotency keys stay used.

Examples:

    mcplimit reset user=ann
    mcplimit reset org=acme --rule prompts-month`
}

func (c *resetCommand) Run(ctx context.Context) error { return c.Flags.ask(ctx, usage.ResetPath) }
