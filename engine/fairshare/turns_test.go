package fairshare

import (
	"runtime"
	"sync"
	"testing"

	"mcplimit/store"
)

func TestACallerWorksOnOneThingAtATimeAndHoldsUpNobodyElse(t *testing.T) {
	var turns Turns
	var requests sync.WaitGroup
	ann, bob := store.Digest{1}, store.Digest{2}
	finish, refused := make(chan struct{}), make(chan struct{})
	working, done := false, 0
	for range MaxTurns + 1 {
		requests.Go(func() {
			hadTurn := turns.Do(ann, func() {
				if working {
					t.Error("two of ann's requests work at once")
				}
				working = true
				<-finish
				runtime.Gosched()
				working = false
				done++
			})
			if !hadTurn {
				close(refused)
			}
		})
	}
	<-refused
	if !turns.Do(bob, func() {}) {
		t.Error("bob is refused")
	}
	close(finish)
	requests.Wait()
	if done != MaxTurns || len(turns.lines) > 0 {
		t.Errorf("%d requests have worked, and %d lines are left", done, len(turns.lines))
	}
}
