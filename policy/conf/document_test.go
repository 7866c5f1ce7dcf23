package conf

import (
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

func TestAVersionDirectiveIsReadInEveryEncoding(t *testing.T) {
	for name, saved := range map[string]encoding.Encoding{
		"UTF-8": unicode.UTF8, "UTF-8 with a mark": unicode.UTF8BOM, "UTF-16": unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
	} {
		text, err := saved.NewEncoder().Bytes([]byte("# Ours\r\n%YAML 1.2\r\n---\r\nname: Zoë\r\n"))
		doc, root := Read("p.yaml", text)
		if got := root.Entries().Get("name").Text(); err != nil || got != "Zoë" {
			t.Errorf("%s gives %q: %v %v", name, got, err, doc.Problems())
		}
	}
}

func TestACommentAboveJSONIsNamedAsTheCause(t *testing.T) {
	doc, _ := Read("p.json", []byte("// exported\n{\n  \"name\": \"shop\"\n}\n"))
	if err := doc.Problems().Err(); err == nil || !strings.Contains(err.Error(), "start a comment with #") {
		t.Error(err)
	}
}
