package policy

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"mcplimit/policy/conf"
)

const (
	// MaxFileBytes is the size of the largest policy file.
	MaxFileBytes = 4 << 20
	// pollEvery is half the time that a change takes to be noticed: it must be
	// seen twice, so that a file is not loaded while it is being written.
	pollEvery = 500 * time.Millisecond
)

// ReadFile reads and parses one policy file. The error is about reading.
func ReadFile(path string) (*Policy, conf.Problems, error) {
	text, err := readText(path)
	if err != nil {
		return nil, nil, err
	}
	p, problems := Parse(path, text)
	return p, problems, nil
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

// Loader keeps a Set in step with files. It compares contents, since a watch on
// a file is lost when Kubernetes swaps a ConfigMap.
type Loader struct {
	Paths []string
	Set   *Set
	Log   *slog.Logger
	// Loaded is told after each load what was wrong with the files, or nil.
	Loaded func(error)

	files   map[string][]string // by path, as last listed
	good    map[string]*Policy  // by file: its last valid policy
	applied [sha256.Size]byte
}

// snapshot is the files' contents at one moment.
type snapshot struct {
	texts map[string][]byte // nil for a file that could not be read
	err   error
	sum   [sha256.Size]byte
}

func (l *Loader) read() snapshot {
	s := snapshot{texts: map[string][]byte{}}
	if l.files == nil {
		l.files = map[string][]string{}
	}
	var all []byte
	for _, path := range l.Paths {
		files, err := Files(path)
		if s.err = errors.Join(s.err, err); err == nil {
			l.files[path] = files
		}
		for _, file := range l.files[path] {
			if s.texts[file] = nil; err != nil {
				continue
			}
			text, err := readText(file)
			if s.err = errors.Join(s.err, err); err == nil {
				s.texts[file] = text
			}
			all = fmt.Appendf(all, "%q %d %s", file, len(text), text)
		}
	}
	s.sum = sha256.Sum256(fmt.Append(all, s.err))
	return s
}

// Load reads every file. One that is not valid keeps the policy that it last
// had; the error then says what is wrong.
func (l *Loader) Load() error { return l.apply(l.read()) }

func (l *Loader) apply(s snapshot) error {
	err, good, owners := s.err, map[string]*Policy{}, map[string]string{}
	l.applied = s.sum
	for _, file := range slices.Sorted(maps.Keys(s.texts)) {
		p := l.good[file]
		if text := s.texts[file]; text != nil {
			parsed, problems := Parse(file, text)
			if err = errors.Join(err, problems.Err()); parsed != nil {
				p = parsed
				for _, warning := range problems {
					l.Log.Warn("policy warning", "problem", warning.String())
				}
			}
		}
		if p == nil {
			continue
		}
		if other, taken := owners[p.Name]; taken {
			err = errors.Join(err, fmt.Errorf("%s and %s both hold a policy named %q; rename one", other, file, p.Name))
			l.Loaded(err)
			return err
		}
		good[file], owners[p.Name] = p, file
	}
	l.good = good
	l.Set.Replace(slices.Collect(maps.Values(good)))
	l.Loaded(err)
	l.Log.Info("policies loaded", "policies", slices.Sorted(maps.Keys(owners)))
	return err
}

// Watch loads the files again when they change, and at each value from now,
// until ctx ends.
func (l *Loader) Watch(ctx context.Context, now <-chan os.Signal) {
	var seen snapshot
	for tick := time.Tick(pollEvery); ; {
		var err error
		select {
		case <-ctx.Done():
			return
		case <-now:
			err = l.Load()
		case <-tick:
			last := seen.sum
			if seen = l.read(); seen.sum == last && seen.sum != l.applied {
				err = l.apply(seen)
			}
		}
		if err != nil {
			l.Log.Error("a policy was not reloaded, and its last valid form stays in force", "error", err.Error())
		}
	}
}
