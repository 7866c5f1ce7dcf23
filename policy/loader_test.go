package policy

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAPolicyFromAPipeIsReadOnce(t *testing.T) {
	readEnd, writeEnd, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer readEnd.Close()
	fmt.Fprint(writeEnd, "name: piped")
	if err := writeEnd.Close(); err != nil {
		t.Fatal(err)
	}

	path := fmt.Sprint("/dev/fd/", readEnd.Fd())
	loader := &Loader{Paths: []string{path}, Set: NewSet(1), Log: slog.New(slog.DiscardHandler), Loaded: func(error) {}}
	for range 2 {
		if err := loader.Load(); err != nil || len(loader.Set.Loaded()) != 1 {
			t.Fatalf("loaded %d policies: %v", len(loader.Set.Loaded()), err)
		}
	}
}

func TestTheLogSaysLoadedOnlyIfSomethingWas(t *testing.T) {
	var log strings.Builder
	dir := t.TempDir()
	write := func(name, text string) {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	loader := &Loader{Paths: []string{dir}, Set: NewSet(1), Log: slog.New(slog.NewTextHandler(&log, nil)), Loaded: func(error) {}}
	write("a.yaml", "name: a")
	write("b.yaml", "rules: 7")
	if err := loader.Load(); err == nil || strings.Contains(log.String(), "policies loaded") {
		t.Errorf("a start that fails with %v logs %s", err, &log)
	}
	write("a.yaml", "name: c")
	if loader.Refresh(); !strings.Contains(log.String(), `"policies loaded" policies=[c]`) {
		t.Errorf("a reload of one file beside a broken one logs %s", &log)
	}
}
