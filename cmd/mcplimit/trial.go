package main

// trialCommands show what a policy does to callers.
type trialCommands struct{}
