package clock

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"mcplimit/internal/seeded"
)

func TestATimerFiresOnTimeUnlessItIsStoppedFirst(t *testing.T) {
	type use struct{ Begins, Lasts, StoppedAfter time.Duration }
	step := func(t *rapid.T, odd time.Duration) time.Duration {
		return time.Duration(rapid.IntRange(0, 12).Draw(t, "quarters"))*time.Second/4 + odd
	}
	uses := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) use { return use{step(t, 0), step(t, 1), step(t, 2)} }), 1, 20)
	seeded.Check(t, func(r *rapid.T) {
		all := uses.Draw(r, "uses")
		firedAfter := make([]atomic.Int64, len(all))
		synctest.Test(t, func(*testing.T) {
			var clock Real
			for i, u := range all {
				time.AfterFunc(u.Begins, func() {
					began := clock.Now()
					stop := clock.After(u.Lasts, func() { firedAfter[i].Add(int64(time.Since(began))) })
					time.Sleep(u.StoppedAfter)
					stop()
					stop()
				})
			}
			time.Sleep(time.Minute)
		})
		for i, u := range all {
			want := u.Lasts
			if u.StoppedAfter < u.Lasts {
				want = 0
			}
			if got := time.Duration(firedAfter[i].Load()); got != want {
				r.Fatalf("%+v fired after %v", u, got)
			}
		}
	})
}
