// Package timeline reads and runs a policy's tests: who calls what and when,
// how the server answers, and what should come of it. docs/authoring.md is its contract.
package timeline

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"mcplimit/engine/simulate"
	"mcplimit/policy"
	"mcplimit/policy/conf"
)

// mostCalls bounds one test.
const mostCalls = 1_000_000

// File is a test file that has been read.
type File struct{ tests []test }

type test struct {
	file, name string
	start      time.Time
	steps      []*step
}

// Loader returns the policy in a file, without any shadow if enforced is set.
type Loader func(path string, enforced bool) (*policy.Policy, error)

// reader holds what the tests of one file share.
type reader struct {
	file    string
	policy  *policy.Policy // nil if it could not be loaded
	callers map[string]simulate.Values
}

// IsTests reports whether a document is a test file.
func IsTests(root conf.Node) bool {
	for key := range root.Pairs() {
		if key.Scalar() == "tests" {
			return true
		}
	}
	return false
}

// Parse reads a test file, and loads the policy that it names. The file is nil if there is an error.
func Parse(file string, text []byte, load Loader) (*File, error) {
	doc, root := conf.ReadAs("set of tests", "policy: ../policy.yaml", file, text)
	if all := root.Entries(); all.Has("rules") && !all.Has("tests") {
		root.Errorf("this is a policy, not a test; a test file has policy: FILE and tests: […]")
		return nil, doc.Problems()
	}
	f := root.Fields("policy", "enforce", "start", "callers", "tests")
	r := reader{file: file, callers: map[string]simulate.Values{"anonymous": {}}}
	if path := f.Need(root, "policy", "../policy.yaml").Text(); path != "" {
		if !filepath.IsAbs(path) {
			path = filepath.Join(filepath.Dir(file), path)
		}
		var err error
		if r.policy, err = load(path, f.Get("enforce").Bool()); err != nil {
			f.Get("policy").Errorf("the policy cannot be loaded: %v", err)
		}
	}
	for _, e := range f.Get("callers").Entries() {
		r.callers[e.Name] = r.readIdentities(e.Value)
	}
	// The first of June 2026 is a Monday, so every calendar period begins then.
	start := readStart(f, time.Date(2026, time.June, 1, 0, 0, 0, 0, time.UTC))
	out := &File{}
	for _, n := range f.Need(root, "tests", "[{name: a call passes, steps: [{tool: search}]}]").List() {
		out.tests = append(out.tests, r.readTest(n, start))
	}
	if err := doc.Problems().Err(); err != nil {
		return nil, err
	}
	return out, nil
}

func readStart(f conf.Fields, otherwise time.Time) time.Time {
	start, _ := conf.Parse(f.Get("start"), simulate.ParseTime)
	return cmp.Or(start, otherwise)
}

func (r *reader) readTest(n conf.Node, start time.Time) test {
	f := n.Fields("name", "start", "as", "steps")
	t := test{file: r.file, name: f.Need(n, "name", "thirty a minute").Text(), start: readStart(f, start)}
	caller, last, calls := r.readCaller(f.Get("as"), nil), t.start, 0
	for _, item := range f.Need(n, "steps", "[{tool: search}]").List() {
		s := r.readStep(item, caller, t.start, last)
		if calls += s.times; calls > mostCalls {
			item.Errorf("a test makes at most %d calls; lower times, or split the test", mostCalls)
			break
		}
		t.steps, last = append(t.steps, s), s.timeOf(s.times)
	}
	return t
}

// readCaller reads a caller's name or their identities.
func (r *reader) readCaller(n conf.Node, otherwise simulate.Values) simulate.Values {
	if n.IsMap() {
		return r.readIdentities(n)
	}
	name := n.Text()
	if name == "" {
		return otherwise
	}
	caller, known := r.callers[name]
	if !known {
		n.Errorf("the caller %q is not defined; add them under callers, or %s", name, conf.Suggest(name, slices.Sorted(maps.Keys(r.callers))))
	}
	return caller
}

// readIdentities leaves out those that the policy does not take, so that each mistake is reported once.
func (r *reader) readIdentities(n conf.Node) simulate.Values {
	values := readValues(n)
	for _, e := range n.Entries() {
		if r.policy == nil {
			break
		}
		if _, err := r.policy.Identities.Describe(e.Name, numberAll(values[e.Name], 1)); err != nil {
			e.Key.Errorf("%v", err)
			delete(values, e.Name)
		}
	}
	return values
}

func readValues(n conf.Node) simulate.Values {
	values := simulate.Values{}
	for _, e := range n.Entries() {
		for _, value := range e.Value.List() {
			values[e.Name] = append(values[e.Name], value.Text())
		}
	}
	return values
}
