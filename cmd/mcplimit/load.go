package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"mcplimit/policy"
)

// load reads a policy, and prints every error and warning.
func load(file string) (*policy.Policy, error) {
	p, problems, err := policy.ReadFile(file)
	if err != nil {
		return nil, wrongCall{err}
	}
	for _, problem := range problems {
		fmt.Fprintln(os.Stderr, problem)
	}
	if p == nil {
		return nil, errReported
	}
	return p, nil
}

// loadQuietly reads a policy, and leaves its warnings for check to give.
func loadQuietly(file string) (*policy.Policy, error) {
	p, problems, err := policy.ReadFile(file)
	if err != nil {
		return nil, wrongCall{err}
	}
	return p, problems.Err()
}

// loadEnforced is loadQuietly for the policy as it would be without any shadow.
func loadEnforced(file string) (p *policy.Policy, shadowed bool, err error) {
	p, shadowed, problems, err := policy.ReadEnforced(file)
	if err != nil {
		return nil, false, wrongCall{err}
	}
	return p, shadowed, problems.Err()
}

// filesAt returns the file at a path or, if that is a directory, the one or more in it.
func filesAt(path string) ([]string, error) {
	files, err := policy.Files(path)
	if err == nil && len(files) == 0 {
		err = fmt.Errorf("%s holds no .yaml, .yml or .json file", path)
	}
	return files, err
}

// readInput reads a file of at most so many bytes. Naming one that cannot be read is a wrong call.
func readInput(path string, most int) ([]byte, error) {
	text, err := policy.ReadText(path, most)
	if _, unreadable := errors.AsType[*fs.PathError](err); unreadable {
		return nil, wrongCall{err}
	}
	return text, err
}
