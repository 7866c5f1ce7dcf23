package catalog

import "testing"

func TestAFullTableMakesRoomForTheLatestEntry(t *testing.T) {
	var learnt table[int, bool]
	for key := range 100 {
		learnt.set(key, true, maxTableBytes/10)
	}
	latest, _ := learnt.get(99)
	if !latest || len(learnt.entries) != 9 {
		t.Errorf("it has %d entries, and the latest is %v", len(learnt.entries), latest)
	}
}
