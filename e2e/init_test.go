package e2e

import (
	"context"
	"os"
	"regexp"
	"strings"
	"testing"

	"mcplimit/e2e/launch"
)

func TestInitsPolicyForAPythonServerChangesNothingUntilItIsEnforced(t *testing.T) {
	t.Parallel()
	server, err := launch.Start(python(context.WithoutCancel(t.Context()), "2", "clients/server.py"), t.TempDir(), regexp.MustCompile(`running on http://(\S+)`))
	must(t, err)
	t.Cleanup(func() { server.Stop(os.Kill) })
	first, err := away(t, "", "init", "http://"+server.Ready[0]+"/mcp").Output()
	if must(t, err); !strings.Contains(string(first), "Today: [items, note, search, story]") {
		t.Fatalf("the tools are missing from\n%s", first)
	}
	for name, c := range map[string]struct{ policy, want string }{
		"shadow":   {string(first), "é0"},
		"enforced": {strings.Replace(string(first), "\nshadow: true\n", "\n", 1), "read_more"},
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t, setup{policy: c.policy, upstream: server.Ready[0]})
			sdk{"go", "1", "modern"}.run(r, expected{"search", `{"size":1}`, "content.0.text", "é0"}, expected{"search", `{"size":10000}`, "content.0.text", c.want})
		})
	}
}
