package embedded

import (
	"bytes"
	"errors"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	bolt "go.etcd.io/bbolt"

	"mcplimit/store"
	"mcplimit/store/storetest"
)

const callers = 2000

func caller(i int, limit int64) *store.Admission {
	c := rate("r", limit)
	c.Key.ID, c.Window.Span = store.Digest{byte(i), byte(i >> 8), byte(i >> 16), byte(i >> 24)}, time.Hour //nolint:gosec // its bytes
	return call(c)
}

// filled returns a directory with counts and records on many pages.
func filled(t *testing.T) string {
	dir := t.TempDir()
	s, l := open(t, Options{Dir: dir})
	for i := range callers {
		l.Want(true, caller(i, 1))
	}
	for i := range 20 {
		l.Settle(l.Want(true, keyed(strconv.Itoa(i), 1)), store.Settlement{Answer: strings.Repeat("x", 1000)})
	}
	must(t, s.Close())
	return dir
}

func contents(t *testing.T, dir string) map[string][]byte {
	files := map[string][]byte{}
	entries, err := os.ReadDir(dir)
	must(t, err)
	for _, entry := range entries {
		files[entry.Name()], err = os.ReadFile(filepath.Join(dir, entry.Name()))
		must(t, err)
	}
	return files
}

func spoilt(t *testing.T, files map[string][]byte, name string, spoil func([]byte) []byte) string {
	dir := t.TempDir()
	for each, content := range files {
		if each == name {
			content = spoil(bytes.Clone(content))
		}
		must(t, os.WriteFile(filepath.Join(dir, each), content, 0o600))
	}
	return dir
}

func wantRefusal(t *testing.T, dir, file, words string) {
	t.Helper()
	before := contents(t, dir)
	if _, err := Open(Options{Dir: dir}); err == nil || !strings.Contains(err.Error(), words) || !strings.Contains(err.Error(), filepath.Join(dir, file)) {
		t.Errorf("got %v, want %s and %s", err, file, words)
	}
	if !maps.EqualFunc(before, contents(t, dir), bytes.Equal) {
		t.Errorf("after %q the files were changed", words)
	}
}

func TestFilesThatCannotBeUsedAreLeftAlone(t *testing.T) {
	files := contents(t, filled(t))
	for name := range files {
		for _, spoil := range []func([]byte) []byte{
			func([]byte) []byte { return nil },
			func([]byte) []byte { return []byte("text") },
			func(b []byte) []byte { return b[:3*os.Getpagesize()] },
			func(b []byte) []byte { return b[:os.Getpagesize()+100] },
			func(b []byte) []byte { return bytes.Repeat([]byte{7}, len(b)) },
			func(b []byte) []byte { clear(b[2*os.Getpagesize():]); return b },
		} {
			wantRefusal(t, spoilt(t, files, name, spoil), name, "is damaged")
		}
		dir := spoilt(t, files, "", nil)
		db, err := bolt.Open(filepath.Join(dir, name), 0o600, nil)
		must(t, err)
		must(t, errors.Join(db.Update(format{version: "99"}.make), db.Close()))
		wantRefusal(t, dir, name, `format "99"`)
	}
}

func TestAStoreWithASpoiltPageOpensWholeOrNotAtAll(t *testing.T) {
	files, size, refused := contents(t, filled(t)), os.Getpagesize(), 0
	for name, content := range files {
		for page := 2; page < len(content)/size; page++ {
			s, err := Open(Options{Dir: spoilt(t, files, name, func(b []byte) []byte {
				copy(b[page*size:], bytes.Repeat([]byte{0xa5}, 64))
				return b
			})})
			if err != nil {
				if refused++; !strings.Contains(err.Error(), "is damaged") {
					t.Errorf("page %d of %s: %v", page, name, err)
				}
				continue
			}
			l := &storetest.Timeline{T: t, Store: s, Now: storetest.Start}
			for i := range 20 {
				l.WantState(store.Done, keyed(strconv.Itoa(i), 1))
			}
			if n := keys(s); n != callers {
				t.Errorf("with page %d of %s spoilt, %d counters were read", page, name, n)
			}
			must(t, s.Close())
		}
	}
	if refused < 10 {
		t.Errorf("only %d pages mattered", refused)
	}
}

func TestASecondProcessIsTurnedAway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		open(t, Options{Dir: dir})
		if _, err := Open(Options{Dir: dir}); err == nil || !strings.Contains(err.Error(), dir+" is in use by another mcplimit") {
			t.Errorf("got %v", err)
		}
	})
}

func TestADirectoryThatCannotBeWrittenIsNamed(t *testing.T) {
	if !inOwnProcess(t) {
		return
	}
	dir, err := os.MkdirTemp("", "store-")          //nolint:usetesting // another user must be able to reach it
	must(t, errors.Join(err, os.Chmod(dir, 0o555))) //nolint:gosec // as above
	defer os.RemoveAll(dir)
	if os.Geteuid() == 0 { // root may write anywhere
		const nobody = 65534
		must(t, syscall.Seteuid(nobody))
		defer func() { must(t, syscall.Seteuid(0)) }()
	}
	if _, err := Open(Options{Dir: dir}); err == nil || !strings.Contains(err.Error(), "cannot be written") || !strings.Contains(err.Error(), dir) {
		t.Errorf("got %v", err)
	}
}

// inOwnProcess runs the rest of a test that changes the whole process in a new one, which has
// no other test and none of the files that `go test` keeps writing. It is true in that process.
func inOwnProcess(t *testing.T) bool {
	const mark = "STORE_TEST_OWN_PROCESS"
	if os.Getenv(mark) != "" {
		return true
	}
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$") //nolint:gosec // this binary
	child.Env = append(os.Environ(), mark+"=1")
	if out, err := child.CombinedOutput(); err != nil || !bytes.Contains(out, []byte("--- PASS: "+t.Name())) {
		t.Errorf("%v\n%s", err, out)
	}
	return false
}

// fillDisk lets no file be written beyond its first bytes, until room is called.
func fillDisk(t *testing.T) (room func()) {
	var before syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &before))
	must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 100, Max: before.Max}))
	return func() { must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &before)) }
}

func TestAFullDiskLosesNoCountAndRunsNoUnrecordedKey(t *testing.T) {
	if !inOwnProcess(t) {
		return
	}
	dir, empty := t.TempDir(), t.TempDir()
	s, l := open(t, Options{Dir: dir})
	l.Want(true, caller(1, 1))
	room := fillDisk(t)
	_, opening := Open(Options{Dir: empty})
	flushing, claiming := s.Flush(), s.Admit(l.Now, keyed("key", 1))
	room()
	if opening == nil || !strings.Contains(opening.Error(), "disk is full") || flushing == nil || claiming == nil || len(contents(t, empty)) > 0 {
		t.Fatalf("got %v, %v and %v", opening, flushing, claiming)
	}
	must(t, s.Flush())
	_, l = crashed(t, dir)
	l.Want(false, caller(1, 1))
	l.WantState(store.Fresh, keyed("key", 1))
}

func TestTheJournalStaysSmallAndWholeThroughRewrites(t *testing.T) {
	dir := t.TempDir()
	s, l := open(t, Options{Dir: dir})
	l.Want(true, caller(callers, 1)) // and never again
	l.Want(true, caller(callers+1, 1))
	must(t, errors.Join(s.Flush(), s.Reset(l.Now, caller(callers+1, 1))))
	s.journal.base = -minGrowth / 2 // as if it had grown
	for round := range int64(2 + shards/shardsAtFlush) {
		for i := range callers {
			l.Want(true, caller(i, 100))
		}
		must(t, s.Flush())
		_, after := crashed(t, dir)
		after.Want(false, caller(callers, 1))
		after.Want(true, caller(callers+1, 1))
		if used := after.Want(true, caller(7, 100)).Counters[0].Used; used != round+2 {
			t.Fatalf("after %d rounds the file has %d", round+1, used-1)
		}
	}
	must(t, s.journal.db.View(func(tx *bolt.Tx) error {
		if first, _ := tx.Bucket(journalBucket).Cursor().First(); first[7] <= 2 || s.journal.base <= 0 {
			t.Errorf("the journal begins at %v, and has %d bytes", first, s.journal.size)
		}
		return nil
	}))
}
