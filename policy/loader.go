package policy

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"sync"
	"time"
)

// pollEvery is half the time that a change takes to be noticed. It must be seen twice, so that files which are
// changed one after the other are loaded together.
const pollEvery = 500 * time.Millisecond

// Loader keeps a Set in step with files. It compares contents, since a watch on
// a file is lost when Kubernetes swaps a ConfigMap.
type Loader struct {
	Paths []string
	Set   *Set
	Log   *slog.Logger
	// Loaded is told after each load what was wrong with the files, or nil.
	Loaded func(error)
	// Accept, if set, can hold a valid policy back by saying why. It is then asked again at each poll.
	Accept func(*Policy) error
	// Follow, if set, is given each policy that is in force after a load. Its error counts as the load's.
	Follow func(*Policy) error
	// HasGrants, if set, reports whether credit has been granted in a counter's scope. No load may strand that.
	HasGrants func(scope string) (bool, error)

	mu      sync.Mutex
	files   map[string][]string // by path, as last listed
	good    map[string]*Policy  // by file: its last valid policy
	held    []*Policy           // those that Accept refused at the last load
	applied [sha256.Size]byte
	writers *writers // nil unless Watch runs
}

// snapshot is the files' contents at one moment.
type snapshot struct {
	texts map[string][]byte // nil for a file that keeps the policy that it has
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
		if err != nil {
			s.err = errors.Join(s.err, err)
			for _, file := range l.files[path] {
				s.texts[file] = nil
			}
			continue
		}
		l.files[path] = files
		for _, file := range files {
			text, err := l.readFinished(file)
			s.texts[file] = text
			s.err = errors.Join(s.err, err)
			all = fmt.Appendf(all, "%q %d %s", file, len(text), text)
		}
	}
	s.sum = sha256.Sum256(fmt.Append(all, s.err))
	return s
}

// readFinished returns a file's text, or nil if there is no whole new text to be had.
func (l *Loader) readFinished(file string) ([]byte, error) {
	if info, err := os.Stat(file); err == nil && !info.Mode().IsRegular() && l.good[file] != nil {
		return nil, nil // a pipe has given all that it had, and opening it again could block
	}
	busyBefore := l.isBeingWritten(file)
	text, err := readText(file)
	if err != nil {
		return nil, err
	}
	if busyBefore || l.isBeingWritten(file) {
		return nil, fmt.Errorf("%s is still being written, and will be loaded when its writer closes it", file)
	}
	return text, nil
}

func (l *Loader) isBeingWritten(path string) bool { return l.writers != nil && l.writers.busy(path) }

// Load reads every file. One that is not valid keeps the policy that it last
// had; the error then says what is wrong.
func (l *Loader) Load() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.apply(l.read())
}

// Refresh loads the files if they have changed or a policy that was held back can now be loaded, and logs any error.
func (l *Loader) Refresh() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.applyIfDue(l.read())
}

func (l *Loader) applyIfDue(s snapshot) {
	if s.sum != l.applied || l.acceptsHeld() {
		l.logFailure(l.apply(s))
	}
}

func (l *Loader) logFailure(err error) {
	if err != nil {
		l.Log.Error("a policy was not reloaded, and its last valid form stays in force", "error", err.Error())
	}
}

func (l *Loader) apply(s snapshot) error {
	err, good, owners := s.err, map[string]*Policy{}, map[string]string{}
	l.applied, l.held = s.sum, nil
	for _, file := range slices.Sorted(maps.Keys(s.texts)) {
		p := l.good[file]
		if text := s.texts[file]; text != nil {
			parsed, problem := l.parse(file, text)
			p, err = cmp.Or(parsed, p), errors.Join(err, problem)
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
	next := slices.Collect(maps.Values(good))
	if stranded := l.checkCredit(next); stranded != nil {
		err = errors.Join(err, stranded)
		l.Loaded(err)
		return err
	}
	// One file can be reloaded while another fails. At the start any failure is fatal, so nothing counts as loaded.
	changed := l.good != nil && !maps.Equal(l.good, good)
	l.good = good
	l.Set.Replace(next)
	if l.Follow != nil {
		for _, p := range l.Set.Loaded() {
			err = errors.Join(err, l.Follow(p))
		}
	}
	l.Loaded(err)
	if err == nil || changed {
		l.Log.Info("policies loaded", "policies", append([]string{}, slices.Sorted(maps.Keys(owners))...))
	}
	return err
}

func (l *Loader) checkCredit(next []*Policy) error {
	if l.HasGrants == nil {
		return nil
	}
	return checkStranded(l.Set.Loaded(), next, l.HasGrants)
}

// parse returns the policy in a file's text, or else the reason why it cannot be loaded.
func (l *Loader) parse(file string, text []byte) (*Policy, error) {
	p, problems := Parse(file, text)
	if p == nil {
		return nil, problems.Err()
	}
	if l.Accept != nil {
		if err := l.Accept(p); err != nil {
			l.held = append(l.held, p)
			return nil, err
		}
	}
	for _, warning := range problems {
		l.Log.Warn("policy warning", "problem", warning.String())
	}
	return p, nil
}

// acceptsHeld reports whether a policy that was held back could be loaded now.
func (l *Loader) acceptsHeld() bool {
	return slices.ContainsFunc(l.held, func(p *Policy) bool { return l.Accept(p) == nil })
}

// Watch loads the files again when they change, and at each value from now,
// until ctx ends.
func (l *Loader) Watch(ctx context.Context, now <-chan struct{}) {
	writers, err := watchWriters()
	if err != nil {
		l.Log.Warn("a policy file that is half written could be loaded; replace files by renaming", "error", err.Error())
	} else {
		defer writers.close()
		l.useWriters(writers)
		defer l.useWriters(nil)
	}
	seen := l.poll([sha256.Size]byte{})
	for tick := time.Tick(pollEvery); ; {
		select {
		case <-ctx.Done():
			return
		case <-now:
			l.logFailure(l.Load())
		case <-tick:
			seen = l.poll(seen)
		}
	}
}

func (l *Loader) useWriters(w *writers) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.writers = w
	for _, path := range l.Paths {
		l.isBeingWritten(path) // this starts the watch, also on a directory that is still empty
	}
}

// poll returns the digest of the files, and loads them if the poll before saw the same.
func (l *Loader) poll(before [sha256.Size]byte) [sha256.Size]byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := l.read()
	if s.sum == before {
		l.applyIfDue(s)
	}
	return s.sum
}
