package rescue

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestWorkThatPanicsIsLoggedAndRunAgainUntilItReturnsOrIsStopped(t *testing.T) {
	var log strings.Builder
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))
	synctest.Test(t, func(t *testing.T) {
		runs := 0
		Restart(t.Context(), func() {
			runs++
			if runs < 3 {
				panic("on purpose")
			}
		})
		if logged := strings.Count(log.String(), "on purpose"); runs != 3 || logged != 2 {
			t.Errorf("it ran %d times, and %d panics were logged", runs, logged)
		}

		ctx, cancel := context.WithTimeout(t.Context(), 1500*time.Millisecond)
		defer cancel()
		runs = 0
		Restart(ctx, func() {
			runs++
			panic("always")
		})
		if runs != 2 {
			t.Errorf("it ran %d times in 1.5 s", runs)
		}
	})
}
