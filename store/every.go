package store

import (
	"context"
	"time"
)

// Every does a store's upkeep once in each period, until ctx ends.
func Every(ctx context.Context, period time.Duration, do func()) {
	for tick := time.Tick(period); ; do() {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
	}
}
