package main

import (
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"mcplimit/engine/exchange"
	"mcplimit/service"
)

// TestOperatingCommands gives each script a running service for the policies in its folder policies.
func TestOperatingCommands(t *testing.T) {
	params := scripts("testdata/operate")
	setup := params.Setup
	params.Setup = func(env *testscript.Env) error {
		log, err := os.Create(filepath.Join(env.WorkDir, "filter.log"))
		if err != nil {
			return err
		}
		running, err := service.Open(t.Context(), service.Config{
			Policies: []string{filepath.Join(env.WorkDir, "policies")}, Admin: "127.0.0.1:0", CaptureDir: env.WorkDir,
			Limits:    exchange.DefaultLimits(),
			LogFormat: func(io.Writer) slog.Handler { return slog.NewJSONHandler(log, nil) },
		})
		if err != nil {
			return err
		}
		env.Setenv("MCPLIMIT_ADMIN", running.AdminAddr().String())
		env.Defer(func() { _, _ = running.Close(), log.Close() })
		return setup(env)
	}
	testscript.Run(t, params)
}

func TestAnExportCountsItsRowsOnOneLine(t *testing.T) {
	var terminal strings.Builder
	progress := rowCounter{terminal: &terminal}
	_, _ = progress.Write([]byte("a\nb\n" + strings.Repeat("c", 2e6)))
	progress.draw("")
	if got, want := terminal.String(), eraseLine+"Exporting: 2 rows, 2.0 MB"+eraseLine; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
