//go:build linux && cgo

// Command libmcplimit is mcplimit as an Envoy dynamic module. `make module` builds it as a shared library.
package main

import (
	"os/signal"
	"syscall"

	_ "mcplimit/envoy/module" // exports the hooks that Envoy calls
)

// Envoy ignores this signal, but Go would end the process when it writes a log line that nobody reads any more.
// All other signals are left to Envoy.
func init() { signal.Ignore(syscall.SIGPIPE) }

// main never runs in a library.
func main() {}
