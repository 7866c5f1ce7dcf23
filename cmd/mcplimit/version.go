package main

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/alecthomas/kong"
)

// version is also read by make/ship.mk, and a test holds the Helm chart to it.
const version = "0.2.0-dev"

type versionFlag bool

// BeforeReset runs before kong asks for a command.
func (versionFlag) BeforeReset(app *kong.Kong) error {
	if _, err := fmt.Fprintf(app.Stdout, "mcplimit %s (%s%s, %s/%s)\n", version, commit(), runtime.Version(), runtime.GOOS, runtime.GOARCH); err != nil {
		return err
	}
	app.Exit(0)
	return nil
}

// commit names the source, followed by a comma, if the binary was built in a git clone.
func commit() (text string) {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return ""
	}
	for _, setting := range info.Settings {
		switch {
		case setting.Key == "vcs.revision":
			text = fmt.Sprintf("commit %.12s, %s", setting.Value, text)
		case setting.Key == "vcs.modified" && setting.Value == "true":
			text += "modified, "
		}
	}
	return text
}
