package main

import (
	"context"
	"io"

	"mcplimit/service/usage"
)

// adjustFlags describe a grant or a charge.
type adjustFlags struct {
	Call   callFlags  `embed:""`
	Rule   string     `required:"" env:"-" placeholder:"NAME" help:"A rule with a balance or a quota."`
	Amount count      `required:"" env:"-" placeholder:"N" help:"A whole number, in the rule's own unit."`
	ID     string     `env:"-" help:"Makes it count once, however often it is repeated. Use the number of the invoice or the job."`
	Policy string     `env:"MCPLIMIT_POLICY_NAME" placeholder:"NAME" help:"The policy's name, if the filter has several."`
	Filter adminFlags `embed:""`
	JSON   bool       `help:"Print the result as JSON."`
}

func (f *adjustFlags) send(ctx context.Context, route, done string) error {
	call, err := f.Call.call()
	if err != nil {
		return err
	}
	query := usage.AdjustQuery{Policy: f.Policy, Call: call, Rule: f.Rule, Amount: int64(f.Amount), ID: f.ID}
	report, err := post[usage.AdjustReport](ctx, f.Filter, route, query)
	if err != nil {
		return err
	}
	if f.JSON {
		return printJSON(report)
	}
	return printText(func(w io.Writer) { report.Print(w, done, query.Amount) })
}

type grantCommand struct {
	Flags adjustFlags `embed:""`
}

func (*grantCommand) Help() string {
	return `It adds to a balance for good, or to this period of a quota. It acts on every replica, and the filter logs it.

Example:

    mcplimit grant org=acme --rule credits --amount 500 --id invoice-17`
}

func (c *grantCommand) Run(ctx context.Context) error {
	return c.Flags.send(ctx, usage.GrantPath, "Granted")
}

type chargeCommand struct {
	Flags adjustFlags `embed:""`
}

func (*chargeCommand) Help() string {
	return `It takes from a balance or a quota, even past its limit, and the meter counts it. It acts on every replica, and the filter logs it.

Example:

    mcplimit charge org=acme --rule month --amount 2 --id job-991`
}

func (c *chargeCommand) Run(ctx context.Context) error {
	return c.Flags.send(ctx, usage.ChargePath, "Charged")
}
