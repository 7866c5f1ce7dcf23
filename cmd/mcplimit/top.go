package main

import (
	"context"

	"mcplimit/service/reports"
)

// periodFlags pick usage in a running filter. Each command has its own since, for their defaults differ.
type periodFlags struct {
	Until  string     `placeholder:"WHEN" help:"The first moment that is left out. Default: now."`
	Policy string     `env:"MCPLIMIT_POLICY_NAME" placeholder:"NAME" help:"The policy's name, if several have a meter."`
	Filter adminFlags `embed:""`
}

func (f *periodFlags) period(since string) reports.Period {
	return reports.Period{Policy: f.Policy, Since: since, Until: f.Until}
}

type topCommand struct {
	By    string      `default:"calls" help:"calls, refusals, failures, bytes, or a rule's name for what it charged."`
	Per   []string    `placeholder:"IDENTITY" help:"Total by these of the meter's identities. Default: those that name a caller."`
	Limit count       `default:"20" help:"How many rows."`
	Since string      `placeholder:"WHEN" help:"A duration before now, a date in UTC, or a time in RFC 3339. Default: 24h."`
	Flags periodFlags `embed:""`
	JSON  bool        `help:"Print the rows as JSON."`
}

func (*topCommand) Help() string {
	return `It reads the policy's meter, which keeps whole hours, for all replicas.

Examples:

    mcplimit top --by calls --since 24h
    mcplimit top --by credits --per org,tool --since 2027-01-01`
}

func (c *topCommand) Run(ctx context.Context) error {
	query := reports.TopQuery{Period: c.Flags.period(c.Since), By: c.By, Per: c.Per, Limit: int(c.Limit)}
	top, err := get[reports.Top](ctx, c.Flags.Filter, reports.TopPath+"?"+query.Values().Encode())
	if err != nil {
		return err
	}
	if c.JSON {
		return printJSON(top)
	}
	return printText(top.Print)
}
