package main

// versionFlags are the flags that need no command.
type versionFlags struct{}
