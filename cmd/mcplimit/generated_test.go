package main

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/alecthomas/kong"

	"mcplimit/cmd/internal/publish"
	"mcplimit/internal/markdown"
	"mcplimit/policy"
)

var update = flag.Bool("update", false, "write the generated files again")

func TestGeneratedFilesAreCurrent(t *testing.T) {
	schema, err := policy.Schema()
	examples, _ := filepath.Glob("../../examples/*/policy.yaml")
	if err != nil || len(examples) == 0 {
		t.Fatal(err, examples)
	}
	files := map[string]string{"../../docs/policy.schema.json": string(schema), "../../docs/commands.md": reference(newParser(t.Context()).Model)}
	for _, file := range examples {
		p, problems, err := policy.ReadFile(file)
		if p == nil {
			t.Fatal(problems, err)
		}
		page, err := publish.Describe(p, publish.Options{Title: "Limits", Captures: true})
		if err != nil {
			t.Fatal(err)
		}
		files[filepath.Join(filepath.Dir(file), "limits.md")] = page.Markdown()
	}
	for file, want := range files {
		if *update {
			if err := os.WriteFile(file, []byte(want), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		if got, err := os.ReadFile(file); string(got) != want {
			t.Errorf("%s is stale; run make generate (%v)", file, err)
		}
	}
}

// reference returns the page that lists the commands.
func reference(app *kong.Application) string {
	var rows [][]string
	for _, command := range app.Leaves(true) {
		rows = append(rows, []string{markdown.Code(strings.TrimSuffix(command.Summary(), " [flags]")), command.Help})
	}
	return `# Commands

` + "`mcplimit COMMAND --help`" + ` has each command's flags, with their defaults and examples. It also names the
environment variable that can stand for a flag. The exit status is 0 for success, 1 for a failure and 2 for a wrong
command line.

` + strings.Trim(markdown.Table([]string{"Command", "Does"}, rows), "\n") + "\n"
}
