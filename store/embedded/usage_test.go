package embedded

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"mcplimit/store/meter"
	"mcplimit/store/storetest"
)

func TestTheMeterKeepsItsContract(t *testing.T) {
	onDiskAndInMemory(t, func(t *testing.T, s *Store) { storetest.Meter(t, s) })
}

// killed returns a copy of a running store's directory, which is what a kill would leave of it.
func killed(t *testing.T, dir string) string { return spoilt(t, contents(t, dir), "", nil) }

func TestAKillLeavesEveryCallInTheUsageExactlyOnce(t *testing.T) {
	dir := t.TempDir()
	s, l := open(t, Options{Dir: dir})
	calls := func(n int) {
		for range n {
			l.Want(true, storetest.Metered("ann", l.Now, storetest.Priced("month", 20, 2)))
		}
	}
	calls(3)
	must(t, s.Flush())
	calls(3)
	must(t, s.flushUsage()) // The kill comes between the writes of the two files.
	calls(4)

	for range 2 { // The next process is killed too, before it has done anything.
		dir = killed(t, dir)
		s, l = open(t, Options{Dir: dir})
		storetest.WantUsage(t, s, l.Now, "0 ann calls=10 month=20")
		l.Want(false, storetest.Call(storetest.Priced("month", 20, 1)))
	}

	// The usage stays exact after the operator has removed the counters.
	dir = killed(t, dir)
	must(t, os.Remove(filepath.Join(dir, "counters.db")))
	_, l = open(t, Options{Dir: dir})
	calls(1)
	s, _ = open(t, Options{Dir: killed(t, dir)})
	storetest.WantUsage(t, s, l.Now, "0 ann calls=11 month=22")
}

func TestASweepMergesAnHourAndDeletesItWhenItHasBeenKeptLongEnough(t *testing.T) {
	onDiskAndInMemory(t, func(t *testing.T, s *Store) {
		l := storetest.Timeline{T: t, Store: s, Now: storetest.Start.Truncate(time.Hour)}
		sweep := func(after time.Duration, want int) {
			t.Helper()
			must(t, s.Sweep(l.Now.Add(after)))
			got := 0
			must(t, s.Usage(t.Context(), "p", 0, meter.HourOf(l.Now)+1, func(_ meter.Hour, chunks []meter.Chunk) error {
				got += len(chunks)
				return nil
			}))
			if got != want {
				t.Fatalf("after %v there are %d chunks, want %d", after, got, want)
			}
		}
		flushedCalls := func(n int) {
			for range n {
				l.Want(true, storetest.Metered("ann", l.Now))
				must(t, s.Flush())
			}
		}
		flushedCalls(mergeAt)
		sweep(0, 1)
		flushedCalls(1)
		sweep(0, 2)
		sweep(49*time.Hour-time.Second, 1)
		storetest.WantUsage(t, s, l.Now, "0 ann calls=33")
		sweep(49*time.Hour, 0)
	})
}

func TestAnEventOutlivesAKillThatComesBeforeItIsStored(t *testing.T) {
	dir := t.TempDir()
	s, l := open(t, Options{Dir: dir})
	s.LogEvent("raised")
	l.Want(true, storetest.Call(storetest.Priced("month", 1, 1)))
	s, l = open(t, Options{Dir: killed(t, dir)})
	if events, err := s.TakeEvents(t.Context(), l.Now, l.Now, 9); len(events) != 1 || events[0] != "raised" {
		t.Errorf("the outbox has %q (%v)", events, err)
	}
	l.Want(false, storetest.Call(storetest.Priced("month", 1, 1)))
}

// The change log outlives a process, so the next release may have to read these records.
func TestTheChangeLogsRecordsOfUsageAndEventsStillOpen(t *testing.T) {
	var book usageBook
	tallies := book.replay(0, []byte("u\xa4\xff\x3c\x02\x02\x1apr\x09\x04user\x03annc\x02\x00tallies"))
	book.replay(0, []byte("e{}"))
	batch := book.pending.Take()[meter.Page{Policy: "p", Hour: 499666, Keep: 1}]
	if batch == nil || string(batch.Entries) != "r\x09\x04user\x03annc\x02" || string(tallies) != "\x00tallies" || book.replayed[0] != "{}" {
		t.Errorf("got %v, %q and %q", batch, tallies, book.replayed)
	}
}
