package body

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/gzip"
)

func TestABufferGivesBackWhatWasAddedInChunksOfAnySize(t *testing.T) {
	var b Buffer
	var want strings.Builder
	for i, size := range []int{1, 0, 2, 5000, 3, 1000, 30, 1} {
		chunk := strings.Repeat(string(rune('a'+i)), size)
		b.Add(chunk)
		want.WriteString(chunk)
		if i%3 == 0 && b.String() != want.String() {
			t.Fatalf("after chunk %d it has other bytes", i)
		}
	}
	if b.Len() != want.Len() || b.Take() != want.String() || b.Len() != 0 || b.String() != "" {
		t.Error("Take did not return all, and leave nothing")
	}
}

func gzipped(t *testing.T, text string) []byte {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	if _, err := w.Write([]byte(text)); err != nil || w.Close() != nil {
		t.Fatal("cannot compress", err)
	}
	return packed.Bytes()
}

// decode feeds a decoder seven bytes at a time.
func decode(t *testing.T, packed []byte) (string, error) {
	d, err := NewDecoder("GZip")
	if err != nil {
		t.Fatal(err)
	}
	defer d.Close()
	var out strings.Builder
	take := func(piece string) bool {
		out.WriteString(piece)
		return true
	}
	for chunk := range slices.Chunk(packed, 7) {
		if err := d.Feed(string(chunk), false, take); err != nil {
			return out.String(), err
		}
	}
	err = d.Feed("", true, take)
	return out.String(), err
}

func TestADecoderTakesChunksOfAnySizeAndNoticesDamage(t *testing.T) {
	text := strings.Repeat("one line of a large result\n", 10_000)
	packed := gzipped(t, text)
	if got, err := decode(t, packed); got != text || err != nil {
		t.Errorf("got %d of %d bytes, and %v", len(got), len(text), err)
	}
	if _, err := decode(t, packed[:len(packed)/2]); err == nil {
		t.Error("half a body is taken for a whole one")
	}
	if _, err := NewDecoder("br"); err == nil {
		t.Error("an unknown coding is accepted")
	}
}
