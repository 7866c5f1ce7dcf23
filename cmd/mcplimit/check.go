package main

import (
	"errors"
	"fmt"
	"os"

	"mcplimit/policy"
)

type checkCommand struct {
	Files []string `arg:"" name:"file" help:"Policy files, or directories of them."`
}

func (c *checkCommand) Run() (failure error) {
	for _, path := range c.Files {
		files, err := policy.Files(path)
		if err == nil && len(files) == 0 {
			err = fmt.Errorf("%s holds no .yaml, .yml or .json file", path)
		}
		if err != nil {
			fmt.Fprintln(os.Stderr, "mcplimit:", err)
			failure = wrongCall{errReported}
			continue
		}
		for _, file := range files {
			p, err := load(file)
			if err != nil {
				failure = errors.Join(failure, err)
				continue
			}
			fmt.Printf("%s: ok, policy %q\n", file, p.Name)
		}
	}
	return failure
}

// load reads a policy, and prints every error and warning.
func load(file string) (*policy.Policy, error) {
	p, problems, err := policy.ReadFile(file)
	if err != nil {
		fmt.Fprintln(os.Stderr, "mcplimit:", err)
		return nil, wrongCall{errReported}
	}
	for _, problem := range problems {
		fmt.Fprintln(os.Stderr, problem)
	}
	if p == nil {
		return nil, errReported
	}
	return p, nil
}
