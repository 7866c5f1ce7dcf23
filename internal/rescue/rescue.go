// Package rescue keeps a panic on one goroutine from ending the process, which may be Envoy's.
//
// Every goroutine of a running service, and every function that a timer calls, begins with `defer rescue.Recover()`
// or runs under Restart.
package rescue

import (
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"
	"time"
)

// pause keeps work that always panics from filling the log.
const pause = time.Second

// Recover stops a panic and logs it to the default logger. It must be deferred directly.
func Recover() {
	cause := recover()
	if cause != nil {
		slog.Error("internal error", "error", fmt.Sprint(cause), "stack", string(debug.Stack()))
	}
}

// Restart runs work, and runs it again after each panic until it returns or ctx ends. It is for the loops without
// which a service would go wrong silently, such as the one that writes the counts to disk.
func Restart(ctx context.Context, work func()) {
	for !completes(work) {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

func completes(work func()) (completed bool) {
	defer Recover()
	work()
	return true
}
