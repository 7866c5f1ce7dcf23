package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"

	"golang.org/x/term"

	"mcplimit/service/reports"
)

type exportCommand struct {
	Format string      `env:"MCPLIMIT_EXPORT_FORMAT" enum:"csv,cloudevents" default:"csv" help:"csv, or cloudevents with one event on each line."`
	Source string      `env:"MCPLIMIT_EXPORT_SOURCE" placeholder:"URI" help:"The source of the CloudEvents, on which their ids depend. Give each store its own, and never change it. Default: /mcplimit/POLICY."`
	Since  string      `placeholder:"WHEN" help:"A date in UTC, a time in RFC 3339, or a duration before now. Default: all that is kept."`
	Flags  periodFlags `embed:""`
}

func (*exportCommand) Help() string {
	return `It prints one row for each hour and each combination of the meter's identities, for all replicas. Both ends are rounded down to the hour, so periods that meet share no row.

Example:

    mcplimit export --since 2027-01-01 --until 2027-02-01 --format csv > january.csv`
}

func (c *exportCommand) Run(ctx context.Context) error {
	query := c.Flags.period(c.Since).Values()
	query.Set("format", c.Format)
	query.Set("source", c.Source)
	// Rows that go to the terminal show the progress themselves.
	progress := &rowCounter{terminal: io.Discard}
	if term.IsTerminal(int(os.Stderr.Fd())) && !term.IsTerminal(int(os.Stdout.Fd())) {
		progress.terminal = os.Stderr
	}
	progress.draw("Reading the usage")
	defer progress.draw("")
	rows, err := c.Flags.Filter.client().Open(ctx, http.MethodGet, reports.ExportPath+"?"+query.Encode(), nil)
	if err != nil {
		return blame(err)
	}
	defer rows.Close()
	if _, err := io.Copy(io.MultiWriter(os.Stdout, progress), rows); err != nil {
		return fmt.Errorf("the export is incomplete, so do not use it; run it again: %w", err)
	}
	return nil
}
