// Package monitoring tests the alert rules. The end-to-end tests run them and the dashboard against the binary.
package monitoring

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

func TestEveryAlertFiresWhenItShouldAndOnlyThen(t *testing.T) {
	if os.Getenv("ONLY_GO") != "" {
		t.Skip("this test needs promtool")
	}
	if out, err := exec.CommandContext(t.Context(), "../.tools/bin/promtool", "test", "rules", "alerts_test.yaml").CombinedOutput(); err != nil {
		t.Errorf("promtool, which make tools fetches: %v\n%s", err, out)
	}
	tests, manual := read(t, "alerts_test.yaml"), read(t, "../docs/monitoring.md")
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(read(t, "alerts.yaml"), -1) {
		if name := alert[1]; !strings.Contains(tests, "alertname: "+name+"\n") || !strings.Contains(manual, "`"+name+"`") {
			t.Errorf("%s needs a test, and a line in the manual", name)
		}
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}
