package main

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"mcplimit/cmd/internal/timeline"
	"mcplimit/policy"
)

// passes fails unless a file has tests, and all of them pass.
func passes(t *testing.T, name string, text []byte, load timeline.Loader) {
	t.Helper()
	file, err := timeline.Parse(name, text, load)
	if err != nil {
		t.Fatal(err)
	}
	results, err := file.Run(t.Context(), "")
	if err != nil || len(results) == 0 {
		t.Fatalf("%s has no tests (%v)", name, err)
	}
	for _, r := range results {
		if !r.Passed {
			t.Errorf("%+v", r)
		}
	}
}

func TestEveryExampleHasTestsThatPass(t *testing.T) {
	t.Parallel()
	policies, _ := filepath.Glob("../../examples/*/policy.yaml")
	for _, p := range policies {
		names, _ := filepath.Glob(filepath.Join(filepath.Dir(p), "tests", "*.yaml"))
		if names == nil {
			t.Errorf("%s has no tests", p)
		}
		for _, name := range names {
			text, err := os.ReadFile(name)
			if err != nil {
				t.Fatal(err)
			}
			passes(t, name, text, loadTested)
		}
	}
	if len(policies) < 4 {
		t.Errorf("found only %v", policies)
	}
}

func TestTheManualsTestsPassUnderItsPolicy(t *testing.T) {
	t.Parallel()
	text, err := os.ReadFile("../../docs/authoring.md")
	blocks := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllSubmatch(text, -1)
	if len(blocks) < 2 {
		t.Fatal("the page lacks a policy and a test", err)
	}
	for _, block := range blocks[1:] {
		passes(t, "authoring.md", block[1], func(string, bool) (*policy.Policy, error) {
			p, problems := policy.Parse("policy.yaml", blocks[0][1])
			return p, problems.Err()
		})
	}
}
