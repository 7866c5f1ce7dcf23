package store

import (
	"context"
	"time"

	"mcplimit/internal/rescue"
)

// Every does a store's upkeep once in each period, until ctx ends. It goes on after a panic.
func Every(ctx context.Context, period time.Duration, do func()) {
	rescue.Restart(ctx, func() {
		for tick := time.Tick(period); ; {
			select {
			case <-ctx.Done():
				return
			case <-tick:
				do()
			}
		}
	})
}
