package main

import (
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"mcplimit": main}) }

// scripts returns the settings for the scripts in a folder, to which $ROOT is the repository.
func scripts(dir string) testscript.Params {
	return testscript.Params{Dir: dir, RequireExplicitExec: true, Setup: func(env *testscript.Env) error {
		root, err := filepath.Abs("../..")
		env.Setenv("ROOT", root)
		env.Setenv("GORACE", "atexit_sleep_ms=0")
		return err
	}}
}

func TestCommands(t *testing.T) { testscript.Run(t, scripts("testdata")) }
