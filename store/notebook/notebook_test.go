package notebook

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"mcplimit/store"
)

// open returns a notebook, and the notes in it by the first byte of their key.
func open(t *testing.T, dir string, now time.Time) (*Notebook, map[byte]string) {
	t.Helper()
	n, notes := New(dir, func(err error) { t.Error(err) }), map[byte]string{}
	if err := n.Open(now, func(key store.Digest, note string) { notes[key[0]] = note }); err != nil {
		t.Fatal(err)
	}
	return n, notes
}

func want(t *testing.T, dir string, now time.Time, want map[byte]string) {
	t.Helper()
	n, got := open(t, dir, now)
	n.Close()
	if !maps.Equal(got, want) {
		t.Errorf("got %.200v, want %.200v", got, want)
	}
}

func TestTheLatestNoteIsRestoredUntilItExpires(t *testing.T) {
	dir := t.TempDir()
	n, _ := open(t, dir, time.Now())
	n.Remember(store.Digest{1}, "first", time.Hour)
	n.Remember(store.Digest{1}, "with spaces", time.Hour)
	n.Remember(store.Digest{2}, "longer", 3*time.Hour)
	n.Close()
	want(t, dir, time.Now(), map[byte]string{1: "with spaces", 2: "longer"})
	want(t, dir, time.Now().Add(2*time.Hour), map[byte]string{2: "longer"})
}

func TestFormat1Opens(t *testing.T) {
	want(t, "testdata/format-1", time.Unix(1_800_000_000, 0), map[byte]string{
		1: `{"t":"search","r":true,"b":[{"r":"results","o":1,"n":1000}],"w":true}`,
		2: `{"i":"7","s":12345}`,
	})
}

func TestALineThatWasCutShortSpoilsNoOther(t *testing.T) {
	dir := t.TempDir()
	cut := firstLine + "03000000000000000000000000000000 99"
	if err := os.WriteFile(filepath.Join(dir, "calls.log"), []byte(cut), 0o600); err != nil {
		t.Fatal(err)
	}
	n, _ := open(t, dir, time.Now())
	n.Remember(store.Digest{1}, "next", time.Hour)
	n.Close()
	want(t, dir, time.Now(), map[byte]string{1: "next"})
}

func TestTheFilesStayBounded(t *testing.T) {
	dir, large := t.TempDir(), strings.Repeat("x", maxFile)
	n, _ := open(t, dir, time.Now())
	for key := range byte(3) {
		n.Remember(store.Digest{key}, large, time.Hour)
	}
	n.Close()
	want(t, dir, time.Now(), map[byte]string{1: large, 2: large})
}

func TestALaterFormatIsRefused(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "calls.log"), []byte("mcplimit calls 2\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := New(dir, nil).Open(time.Now(), nil); err == nil || !strings.Contains(err.Error(), "later release") {
		t.Errorf("got %v", err)
	}
}
