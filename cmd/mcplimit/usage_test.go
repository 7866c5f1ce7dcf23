package main

import (
	"encoding/json"
	"errors"
	"log/slog"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"mcplimit/engine/blocks"
	"mcplimit/engine/observe"
	"mcplimit/engine/simulate"
	"mcplimit/policy"
	"mcplimit/service/admin"
	"mcplimit/service/usage"
	"mcplimit/store/embedded"
)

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
		stored, err3 := embedded.Open(embedded.Options{})
		server := usage.Server{
			Policies: policy.NewSet(1), Store: stored, Blocks: &blocks.List{Store: stored},
			Observer: observe.Nobody{}, Log: slog.New(slog.NewJSONHandler(log, nil)),
		}
		loader := policy.Loader{Paths: []string{filepath.Join(env.WorkDir, "policies")}, Set: server.Policies, Log: slog.New(slog.DiscardHandler), Loaded: func(error) {}}
		var calls []usage.Query
		if err := errors.Join(err1, err2, err3, loader.Load(), json.Unmarshal(text, &calls), setup(env)); err != nil {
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
