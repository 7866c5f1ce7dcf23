package storetest

import (
	"slices"
	"strings"
	"testing"
	"time"

	"mcplimit/store"
)

// KeptOf returns a result of some chunks of 1 KiB, each filled with its number.
func KeptOf(id, owner byte, chunks int) *store.Kept {
	return &store.Kept{
		ID: store.Digest{id}, Owner: store.Digest{owner}, For: time.Minute, Chunks: chunks, Bytes: int64(chunks) << 10,
		Chunk: func(i int) string { return strings.Repeat(string(rune(i%128)), 1<<10) },
	}
}

// Keeper holds an empty keeper to its contract.
func Keeper(t *testing.T, keeper store.Keeper) {
	t.Helper()
	const room = 80 << 10
	now, id := time.Now(), byte(0)
	keep := func(owner byte, chunks int, want bool) {
		t.Helper()
		id++
		got, err := keeper.Keep(t.Context(), now, KeptOf(id, owner, chunks), room)
		if got != want || err != nil {
			t.Fatalf("keeping %d KiB for owner %d gave %v (%v)", chunks, owner, got, err)
		}
	}
	firstBytes := func(id byte, first, count int) (got []byte) {
		t.Helper()
		chunks, err := keeper.Chunks(t.Context(), now, store.Digest{id}, first, count)
		if err != nil {
			t.Fatal(err)
		}
		for _, chunk := range chunks {
			got = append(got, chunk[0])
		}
		return got
	}
	// With its overhead, each result takes 1 KiB more than its chunks.
	keep(1, 19, true)
	keep(1, 20, false)
	keep(1, 19, true)
	keep(1, 1, false)
	keep(2, 20, false)
	keep(2, 19, true)
	keep(3, 9, true)
	got := firstBytes(1, 7, 12)
	if !slices.Equal(got, []byte{7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18}) {
		t.Errorf("got the chunks %v", got)
	}
	if firstBytes(1, 18, 2) != nil || firstBytes(2, 0, 1) != nil {
		t.Error("got chunks that were never kept")
	}
	now = now.Add(time.Minute)
	keep(1, 39, true)
}
