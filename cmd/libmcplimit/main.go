//go:build linux && cgo

// Command libmcplimit is mcplimit as an Envoy dynamic module. `make module` builds it as a shared library.
package main

import (
	"os/signal"
	"syscall"

	_ "mcplimit/envoy/module" // exports the hooks that Envoy calls
)

// Our own writes raise these signals, when nobody reads the log any more or a file has reached its limit. They would
// end Envoy, and the write's error is enough. All other signals are left to Envoy.
func init() { signal.Ignore(syscall.SIGPIPE, syscall.SIGXFSZ) }

// main never runs in a library.
func main() {}
