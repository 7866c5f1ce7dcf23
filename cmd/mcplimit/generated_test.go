package main

import (
	"flag"
	"fmt"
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

// reference returns the page of all commands.
func reference(app *kong.Application) string {
	var index [][]string
	var pages []string
	for _, command := range app.Leaves(true) {
		name := command.Path()
		index = append(index, []string{fmt.Sprintf("[`%s`](#%s)", name, strings.ReplaceAll(name, " ", "-")), command.Help})
		pages = append(pages, "## "+name, markdown.Block("", app.Name+" "+command.Summary()), command.Help, command.Detail, flagTable(command))
	}
	var page strings.Builder
	for _, block := range append([]string{
		"# Commands",
		"This page is made from the program's own help by `make generate`. The exit status is 0 for success, 1 for a failure\nand 2 for a wrong command line.",
		markdown.Table([]string{"Command", "Does"}, index), flagTable(app.Node),
	}, pages...) {
		if block = strings.Trim(block, "\n"); block != "" {
			page.WriteString("\n" + block + "\n")
		}
	}
	return page.String()[1:]
}

// flagTable returns the table of a command's arguments and flags, or "".
func flagTable(command *kong.Node) string {
	var rows [][]string
	prose := strings.NewReplacer("*", `\*`, "<", `\<`)
	row := func(form string, v *kong.Value, variables []string) {
		fallback := ""
		if v.Default != "" {
			fallback = markdown.Code(v.Default)
		}
		rows = append(rows, []string{markdown.Code(form), prose.Replace(v.Help), fallback, strings.Join(markdown.Codes(variables), ", ")})
	}
	for _, argument := range command.Positional {
		row(argument.Summary(), argument, nil)
	}
	for _, f := range command.Flags {
		if !f.Hidden {
			row(f.String(), f.Value, f.Envs)
		}
	}
	if rows == nil {
		return ""
	}
	return markdown.Table([]string{"Argument", "Meaning", "Default", "Variable"}, rows)
}
