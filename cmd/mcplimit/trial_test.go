package main

import (
	"encoding/json"
	"errors"
	"log/slog"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"mcplimit/internal/admin"
	"mcplimit/internal/simulate"
	"mcplimit/internal/timeline"
	"mcplimit/internal/usage"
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
		name := filepath.Join(filepath.Dir(p), "tests", "limits.yaml")
		text, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		passes(t, name, text, loadTested)
	}
	if len(policies) < 4 {
		t.Errorf("found only %v", policies)
	}
}

func TestTheManualsTestsPassUnderItsPolicy(t *testing.T) {
	t.Parallel()
	text, err := os.ReadFile("../../docs/tools.md")
	blocks := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllSubmatch(text, -1)
	if len(blocks) < 2 {
		t.Fatal("the page lacks a policy and a test", err)
	}
	for _, block := range blocks[1:] {
		passes(t, "tools.md", block[1], func(string, bool) (*policy.Policy, error) {
			p, problems := policy.Parse("policy.yaml", blocks[0][1])
			return p, problems.Err()
		})
	}
}

func TestTheProgressBarDrawsEachPercentOnceAndLeavesNothing(t *testing.T) {
	var out strings.Builder
	bar := progressBar{out: &out}
	for _, share := range []float64{0, 0.5, 0.501, 1} {
		bar.show(share)
	}
	bar.erase()
	half := strings.Repeat("#", 20)
	if want := "\r[" + half + strings.Repeat(" ", 20) + "]  50%\r[" + half + half + "] 100%\r\x1b[K"; out.String() != want {
		t.Errorf("got %q", out.String())
	}
}

type success struct{}

func (success) Answer(*simulate.Run) simulate.Reply { return simulate.Sized(0, "") }
func (success) Ended(*simulate.Run)                 {}

// TestCounterCommands gives each script an admin port for the policies in its
// folder policies, which have served the calls in its calls.json. The log is filter.log.
func TestCounterCommands(t *testing.T) {
	params := scripts("testdata/usage")
	setup := params.Setup
	params.Setup = func(env *testscript.Env) error {
		log, err1 := os.Create(filepath.Join(env.WorkDir, "filter.log"))
		text, err2 := os.ReadFile(filepath.Join(env.WorkDir, "calls.json"))
		server := usage.Server{Policies: policy.NewSet(1), Store: simulate.NewStore(), Log: slog.New(slog.NewJSONHandler(log, nil))}
		loader := policy.Loader{Paths: []string{filepath.Join(env.WorkDir, "policies")}, Set: server.Policies, Log: slog.New(slog.DiscardHandler), Loaded: func(error) {}}
		var calls []usage.Query
		if err := errors.Join(err1, err2, loader.Load(), json.Unmarshal(text, &calls), setup(env)); err != nil {
			return err
		}
		world := simulate.NewWorld(time.Now(), server.Store)
		for _, call := range calls {
			p, err := server.Policies.Pick(call.Policy, nil)
			if err != nil {
				return err
			}
			request, err := call.Under(p)
			if err != nil {
				return err
			}
			world.Start(request, &simulate.Run{Script: success{}, Takes: time.Hour})
		}
		web := httptest.NewServer((&admin.Server{Guarded: server.Routes()}).Handler())
		env.Setenv("MCPLIMIT_ADMIN", web.URL)
		env.Defer(func() { web.Close(); _ = log.Close() })
		return nil
	}
	testscript.Run(t, params)
}
