package embedded

import (
	"flag"
	"os"
	"testing"
)

var newFormat = flag.String("new-format", "", "write a filled store into this directory")

// The store in testdata is as a kill has left it. It must never be written again: a new format gets a new one.
func TestFormat3StillOpensWhole(t *testing.T) {
	written := t.TempDir()
	s, l := open(t, Options{Dir: written})
	shrinkLog(t, s)
	l.Fill(func() { must(t, s.Flush()) })
	if *newFormat != "" {
		must(t, os.CopyFS(*newFormat, os.DirFS(written)))
	}
	for _, dir := range []string{written, "testdata/format-3"} {
		_, after := crashed(t, dir)
		after.WantFilled()
	}
}
