package catalog

import "testing"

func TestADescriptionIsCutAtTheEndOfASentence(t *testing.T) {
	for _, c := range []struct {
		text  string
		limit int
		want  string
	}{
		{"Reads a file. Fails if it is missing.", 37, "Reads a file. Fails if it is missing."},
		{"Reads a file. Fails if it is missing.", 36, "Reads a file."},
		{"Reads a file. Fails if it is missing.", 13, "Reads a file."},
		{"Reads a file. Fails if it is missing.", 12, "Reads a…"},
		{"Reads it. Takes a path, e.g. a.txt or v1.2 of it.", 45, "Reads it."},
		{"Lists pets\n\nResponses:\n\n200 means that it worked", 30, "Lists pets"},
		{"Do this.\n1. Open it\n2. Close it again", 25, "Do this."},
		{"ファイルを読む。無ければ失敗する。", 12, "ファイルを読む。"},
		{"ééééééé", 4, "ééé…"},
		{"Long", 1, "…"},
	} {
		got := shortDescription(c.text, c.limit)
		if got != c.want {
			t.Errorf("%q in %d characters is %q, want %q", c.text, c.limit, got, c.want)
		}
	}
}
