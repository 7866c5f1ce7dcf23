package main

// authorCommands help to write and publish a policy.
type authorCommands struct{}
