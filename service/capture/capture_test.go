package capture

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidwall/gjson"
	"pgregory.net/rapid"

	"mcplimit/internal/seeded"
)

func TestALineIsOneLineOfJSONWithinItsCap(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		content := rapid.OneOf(seeded.JSON(3), seeded.Text(200), rapid.Just("\xff"))
		q := queued{Call: Call{Max: rapid.IntRange(4, 300).Draw(t, "max"), Tool: seeded.Text(9).Draw(t, "tool"), Arguments: content.Draw(t, "arguments"), Result: content.Draw(t, "result")}}
		want := len(q.Arguments)
		q.argumentsSize, q.sentSize = q.clip()
		line := q.line()
		if size := len(gjson.Get(line, "arguments").Raw + gjson.Get(line, "result").Raw); !json.Valid([]byte(line)) || strings.Count(line, "\n") != 1 ||
			size > q.Max || int(gjson.Get(line, "arguments_size").Int()) != want {
			t.Fatalf("%d bytes of contents in %s", size, line)
		}
	})
}

func TestAFullQueueLosesCallsAndBlocksNobody(t *testing.T) {
	lost := 0
	w := NewWriter(t.TempDir(), func(err error) {
		if errors.Is(err, ErrBehind) {
			lost++
		}
	})
	for range queueCalls + 3 {
		w.Add(Call{})
	}
	if lost != 3 {
		t.Errorf("%d calls were lost", lost)
	}
}

func TestFilesExpireOnTimeAndOthersStay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		files := func() int { entries, _ := os.ReadDir(dir); return len(entries) }
		if err := os.WriteFile(filepath.Join(dir, "notes.jsonl"), nil, 0o600); err != nil {
			t.Fatal(err)
		}
		run := func(d time.Duration, calls ...Call) {
			w := NewWriter(dir, func(err error) { t.Error(err) })
			for _, c := range calls {
				w.Add(c)
			}
			ctx, stop := context.WithTimeout(t.Context(), d)
			defer stop()
			w.Run(ctx)
		}
		run(time.Hour, Call{Policy: "../up", Time: time.Now(), Keep: time.Hour})
		kept := files()
		if run(37 * time.Second); kept != 2 || files() != 1 { // by another process, which has no policy
			t.Errorf("%d files after the hour, and %d a hundredth of it later", kept, files())
		}
	})
}

func TestCapturesLeaveRoomOnTheDisk(t *testing.T) {
	const gib = 1 << 20 // in blocks
	for _, c := range []struct {
		total, free uint64
		written     bool
	}{{100 * gib, gib, true}, {100 * gib, gib - 1, false}, {gib, gib / 4, true}, {gib, gib/4 - 1, false}} {
		dir, lost := t.TempDir(), false
		w := NewWriter(dir, func(error) { lost = true })
		w.statfs = func(_ string, disk *syscall.Statfs_t) error {
			disk.Bsize, disk.Blocks, disk.Bavail = 1024, c.total, c.free
			return nil
		}
		w.Add(Call{Time: time.Now(), Keep: time.Hour})
		ended, end := context.WithCancel(t.Context())
		end()
		w.Run(ended)
		if files, _ := os.ReadDir(dir); lost == c.written || c.written != (len(files) == 1) {
			t.Errorf("%+v: %d files were written, and lost is %v", c, len(files), lost)
		}
	}
}
