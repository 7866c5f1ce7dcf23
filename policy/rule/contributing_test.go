package rule

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
)

func TestTheKindInContributingCompiles(t *testing.T) {
	guide, err := os.ReadFile("../../CONTRIBUTING.md")
	code := regexp.MustCompile("(?s)```go\n(.*?)```").FindSubmatch(guide)
	if code == nil {
		t.Fatalf("no Go block was found: %v", err)
	}
	dir := t.TempDir()
	source, overlay := filepath.Join(dir, "fields.go"), filepath.Join(dir, "overlay.json")
	if err := errors.Join(os.WriteFile(source, code[1], 0o600), os.WriteFile(overlay, fmt.Appendf(nil, `{"Replace": {"fields.go": %q}}`, source), 0o600)); err != nil { //nolint:gosec // both are in the test's own folder
		t.Fatal(err)
	}
	if out, err := exec.CommandContext(t.Context(), "go", "build", "-overlay", overlay, ".").CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}
