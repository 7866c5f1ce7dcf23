package policy

import (
	"fmt"
	"log/slog"
	"os"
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
