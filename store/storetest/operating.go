package storetest

import (
	"errors"
	"slices"
	"strconv"
	"testing"
	"time"

	"mcplimit/store"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// BlockList holds an empty store to the contract of store.BlockList.
func BlockList(t *testing.T, s store.BlockList) {
	want := func(known int64, want store.Document) {
		t.Helper()
		got, err := s.LoadBlocks(t.Context(), known)
		if err != nil || got != want {
			t.Fatalf("knowing version %d, want %v, got %v (%v)", known, want, got, err)
		}
	}
	first, second := store.Document{Version: 1 << 55, Text: "first"}, store.Document{Version: 1<<55 + 1, Text: "second"}
	want(0, store.Document{})
	must(t, s.SaveBlocks(t.Context(), 0, first))
	want(0, first)
	want(first.Version, store.Document{Version: first.Version})
	if err := s.SaveBlocks(t.Context(), 0, second); !errors.Is(err, store.ErrChanged) {
		t.Fatalf("a list that was made from an older one was saved: %v", err)
	}
	want(0, first)
	must(t, s.SaveBlocks(t.Context(), first.Version, second))
	want(first.Version, second)
}

// Outbox holds an empty store to the contract of store.Outbox.
func Outbox(t *testing.T, s store.Outbox) {
	at := func(seconds time.Duration) time.Time { return Start.Add(seconds * time.Second) }
	add := func(now time.Time, want int, events ...string) {
		t.Helper()
		taken, err := s.AddEvents(t.Context(), now, events)
		if err != nil || taken != want {
			t.Fatalf("want room for %d events, got %d (%v)", want, taken, err)
		}
	}
	take := func(now time.Time, most int, want ...string) {
		t.Helper()
		got, err := s.TakeEvents(t.Context(), now, now.Add(time.Minute), most)
		if err != nil || !slices.Equal(got, want) {
			t.Fatalf("at %v, want %q, got %q (%v)", now, want, got, err)
		}
	}
	add(at(2), 1, "late")
	add(at(0), 1, "early")
	add(at(1), 1, "middle")
	take(at(3), 2, "early", "middle")
	take(at(4), 2, "late")
	take(at(5), 2)

	must(t, s.PostponeEvent(t.Context(), "middle", at(10)))
	must(t, s.RemoveEvent(t.Context(), "early"))
	must(t, s.PostponeEvent(t.Context(), "early", at(10))) // as by a replica that was slow to deliver it
	take(at(9), 5)
	take(at(64), 5, "middle", "late")

	many := make([]string, store.MaxEvents)
	for i := range many {
		many[i] = strconv.Itoa(i)
	}
	add(at(1000), store.MaxEvents-2, many...)
	add(at(1000), 0, "one too many")
}
