package valkey

import (
	"testing"
	"time"

	"mcplimit/store/storetest"
)

func TestAPacerMakesOnlyABusyReplicasOpsWait(t *testing.T) {
	const trip = 100 * time.Microsecond
	for name, c := range map[string]struct {
		// One op comes in each pause. If they are chained, the next comes only after the reply to the last.
		pause       time.Duration
		chained     bool
		least, most float64 // the share of batches that wait
	}{
		"a quiet replica":     {pause: 2 * time.Millisecond},
		"one caller in a row": {pause: 100 * time.Microsecond, chained: true, most: 0.005},
		"a busy replica":      {pause: 50 * time.Microsecond, least: 0.99, most: 1},
	} {
		const batches = 10_000
		var p pacer
		now, waited := storetest.Start, 0
		for range batches {
			now = now.Add(max(trip, c.pause))
			delay, ops := p.delay(now, 1), 1
			if delay > 0 {
				waited++
			}
			if !c.chained {
				ops += int(delay / c.pause)
			}
			now = now.Add(delay)
			p.sent(now, ops)
		}
		if share := float64(waited) / batches; share < c.least || share > c.most {
			t.Errorf("for %s, %.1f%% of the batches waited", name, 100*share)
		}
	}
}
