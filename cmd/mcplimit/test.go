package main

import (
	"context"
	"errors"
	"fmt"

	"mcplimit/cmd/internal/timeline"
	"mcplimit/policy"
)

type testCommand struct {
	Files []string `arg:"" name:"file" help:"Test files, or directories of them."`
	Only  string   `placeholder:"WORDS" help:"Run only the tests whose names hold these words."`
	JSON  bool     `help:"Print the results as JSON."`
}

func (*testCommand) Help() string {
	return `A test says who calls what and when, how the server answers, and what should come of it. Keep tests out of the directory that serve reads policies from; a folder inside it will do.

Example:

    cat > tests/calls.yaml <<END
    policy: ../policy.yaml
    tests:
      - name: thirty calls a minute
        as: {user: ann}
        steps:
          - {tool: search, times: 30}
          - {tool: search, expect: {refused: calls, retry_after: 60s}}
          - {tool: search, after: 1m}
    END
    mcplimit test tests`
}

func (c *testCommand) Run(ctx context.Context) error {
	files, err := c.read()
	if err != nil {
		return err
	}
	var summary struct {
		Passed int               `json:"passed"`
		Failed int               `json:"failed"`
		Tests  []timeline.Result `json:"tests"`
	}
	for _, file := range files {
		results, err := file.Run(ctx, c.Only)
		if err != nil {
			return err
		}
		for _, r := range results {
			if summary.Tests = append(summary.Tests, r); r.Passed {
				summary.Passed++
			} else {
				summary.Failed++
			}
			if c.JSON {
				continue
			}
			if err := printText(r.Print); err != nil {
				return err
			}
		}
	}
	switch {
	case summary.Tests == nil:
		return wrongCall{fmt.Errorf("no test has %q in its name", c.Only)}
	case c.JSON:
		err = printJSON(summary)
	default:
		fmt.Printf("%d passed, %d failed\n", summary.Passed, summary.Failed)
	}
	if err == nil && summary.Failed > 0 {
		return errReported
	}
	return err
}

// read reads every file before any runs, so that all their errors are listed at once.
func (c *testCommand) read() (files []*timeline.File, failure error) {
	for _, path := range c.Files {
		names, err := filesAt(path)
		if err != nil {
			return nil, wrongCall{err}
		}
		for _, name := range names {
			text, err := readInput(name, policy.MaxFileBytes)
			if err != nil {
				return nil, err
			}
			file, err := timeline.Parse(name, text, loadTested)
			files, failure = append(files, file), errors.Join(failure, err)
		}
	}
	return files, failure
}

func loadTested(path string, enforced bool) (p *policy.Policy, err error) {
	if enforced {
		p, _, err = loadEnforced(path)
		return p, err
	}
	return loadQuietly(path)
}
