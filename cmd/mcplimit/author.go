package main

import (
	"encoding/json"
	"os"

	"mcplimit/policy"
)

// authorCommands help to write and publish a policy.
type authorCommands struct {
	Init   initCommand   `cmd:"" help:"Write a first policy for the tools of a live MCP server."`
	Docs   docsCommand   `cmd:"" help:"Print the public page of a policy's limits, in Markdown."`
	Schema schemaCommand `cmd:"" help:"Print the JSON Schema of a policy, for editors."`
}

type schemaCommand struct{}

func (*schemaCommand) Help() string {
	return `An editor then completes fields and marks slips. Only check finds every error.

Example:

    mcplimit schema > policy.schema.json

Then begin the policy with this line:

    # yaml-language-server: $schema=policy.schema.json`
}

func (*schemaCommand) Run() error {
	text, err := policy.Schema()
	if err == nil {
		_, err = os.Stdout.Write(text)
	}
	return err
}

// printJSON prints a command's data on one line.
func printJSON[T any](data T) error { return json.NewEncoder(os.Stdout).Encode(data) }
