package main

import (
	"fmt"
	"time"

	"mcplimit/cmd/internal/explain"
	"mcplimit/engine/simulate"
)

type explainCommand struct {
	File  string    `arg:"" help:"The policy."`
	Call  callFlags `embed:""`
	Tools string    `placeholder:"FILE" help:"The server's reply to tools/list. Shows how many tools and bytes this caller's list has."`
	At    string    `placeholder:"TIME" help:"When the call is made, in RFC 3339. Default: now."`
	JSON  bool      `help:"Print the explanation as JSON."`
}

func (*explainCommand) Help() string {
	return `It needs no running filter: the call meets empty counters, and any shadow is lifted.

Examples:

    mcplimit explain policy.yaml user=ann plan=free --tool search --arguments '{"limit": 900}'
    mcplimit explain policy.yaml address=192.0.2.1 --path 'POST /auth/email' --body email=ann@example.com
    mcplimit explain policy.yaml scopes=contacts:read scopes=orders:read --tools tools.json`
}

func (c *explainCommand) Run() error {
	call, err := c.Call.call()
	if err != nil {
		return err
	}
	now := time.Now().UTC().Truncate(time.Second)
	if c.At != "" {
		if now, err = simulate.ParseTime(c.At); err != nil {
			return wrongCall{fmt.Errorf("--at: %w", err)}
		}
	}
	tools, err := c.readTools()
	if err != nil {
		return err
	}
	p, shadowed, err := loadEnforced(c.File)
	if err != nil {
		return err
	}
	e, err := explain.Explain(p, call, tools, now)
	if err != nil {
		return wrongCall{err}
	}
	if e.Shadow = shadowed; c.JSON {
		return printJSON(e)
	}
	return printText(e.Print)
}

func (c *explainCommand) readTools() (string, error) {
	if c.Tools == "" {
		return "", nil
	}
	text, err := readInput(c.Tools, 64<<20)
	if err != nil {
		return "", err
	}
	tools, err := explain.ReadTools(string(text))
	if err != nil {
		return "", fmt.Errorf("%s: %w", c.Tools, err)
	}
	return tools, nil
}
