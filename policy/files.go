package policy

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"mcplimit/policy/conf"
)

// MaxFileBytes is the size of the largest policy file.
const MaxFileBytes = 4 << 20

// ReadFile reads and parses one policy file. The error is about reading.
func ReadFile(path string) (*Policy, conf.Problems, error) {
	text, err := readText(path)
	if err != nil {
		return nil, nil, err
	}
	p, problems := Parse(path, text)
	return p, problems, nil
}

// ReadEnforced is ReadFile for the policy as it would be without any shadow.
// shadowed reports whether it has some.
func ReadEnforced(path string) (p *Policy, shadowed bool, problems conf.Problems, err error) {
	text, err := readText(path)
	if err != nil {
		return nil, false, nil, err
	}
	if p, problems = Parse(path, text); p == nil {
		return nil, false, problems, nil
	}
	if shadowed = p.Shadow; shadowed { // it has turned these sections off
		_, root := conf.Read(path, text)
		f := root.Entries()
		p.Shadow, p.Report, p.Catalog = false, readReport(f.Get("report")), readCatalog(f.Get("catalog"))
	}
	for _, r := range p.Rules {
		for _, l := range r.Limits() {
			shadowed, l.Shadow = shadowed || l.Shadow, false
		}
	}
	p.summarize()
	return p, shadowed, problems, nil
}

func readText(path string) ([]byte, error) { return ReadText(path, MaxFileBytes) }

// ReadText reads a file of at most so many bytes.
func ReadText(path string, most int) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	text, err := io.ReadAll(io.LimitReader(file, int64(most)+1))
	if len(text) > most {
		err = fmt.Errorf("%s is larger than the %d MiB that it may be", path, most>>20)
	}
	return text, errors.Join(err, file.Close())
}

// Files lists the policy files at a path: itself, or those in the directory.
func Files(path string) ([]string, error) {
	info, err := os.Stat(path)
	if err != nil || !info.IsDir() {
		return []string{path}, err
	}
	entries, err := os.ReadDir(path)
	var files []string
	for _, e := range entries {
		if slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(e.Name()))) && !strings.HasPrefix(e.Name(), ".") && !e.IsDir() {
			files = append(files, filepath.Join(path, e.Name()))
		}
	}
	return files, err
}
