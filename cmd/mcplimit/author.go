package main

// authorCommands help to write and publish a policy.
type authorCommands struct {
	Init initCommand `cmd:"" help:"Write a first policy for the tools of a live MCP server."`
}
