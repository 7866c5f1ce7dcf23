package main

import (
	"fmt"
	"os"

	"mcplimit/cmd/internal/publish"
)

type docsCommand struct {
	File     string   `arg:"" help:"The policy."`
	Title    string   `default:"Limits" help:"The page's heading."`
	Show     []string `sep:"none" placeholder:"IDENTITY[=VALUE]" help:"Also publish the limits that depend on this identity, with its values. Repeatable."`
	Hide     []string `sep:"none" placeholder:"RULE|IDENTITY=VALUE" help:"Leave out the rules that match this glob, or one value such as plan=staff. Repeatable."`
	Captures bool     `help:"Say that calls are recorded, if the policy has capture."`
	JSON     bool     `help:"Print the page's data as JSON."`
}

func (*docsCommand) Help() string {
	return `The page has the limits by plan and tool, and each refusal as it is sent. It leaves out rules in shadow, and whatever depends on the value of an identity other than plan, tier or scopes, since that may name a customer. What was left out is said on standard error.

Examples:

    mcplimit docs policy.yaml > limits.md
    mcplimit docs policy.yaml --show region --hide plan=staff --hide 'admin-*'`
}

func (c *docsCommand) Run() error {
	p, err := loadQuietly(c.File)
	if err != nil {
		return err
	}
	page, err := publish.Describe(p, publish.Options{Title: c.Title, Show: c.Show, Hide: c.Hide, Captures: c.Captures})
	if err != nil {
		return wrongCall{err}
	}
	for _, remark := range page.Remarks {
		fmt.Fprintln(os.Stderr, "note:", remark)
	}
	if c.JSON {
		return printJSON(page)
	}
	_, err = fmt.Print(page.Markdown())
	return err
}
