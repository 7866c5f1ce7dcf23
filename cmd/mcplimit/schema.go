package main

import (
	"os"

	"mcplimit/policy"
)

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
