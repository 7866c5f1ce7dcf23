package starter

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"mcplimit/internal/mcp"
	"mcplimit/policy"
	"mcplimit/policy/rule"
)

type noProxy struct{}

func (noProxy) Attribute(string) []string          { return nil }
func (noProxy) Metadata(string, []string) []string { return nil }
func (noProxy) Claim(string) []string              { return nil }

// rulesFor returns the rules of a policy that apply to a call.
func rulesFor(t *testing.T, text, path, tool string) (names []string) {
	t.Helper()
	p, problems := policy.Parse("p.yaml", []byte(text))
	if p == nil {
		t.Fatalf("%v\n%s", problems, text)
	}
	q := p.Begin(mcp.Headers{{Name: ":path", Value: path}}, noProxy{})
	q.Request = mcp.Request{Method: mcp.ToolsCall, Name: tool}
	var plan rule.Plan
	if err := q.Plan(&plan); err != nil {
		t.Fatal(err)
	}
	for _, l := range plan.Matched {
		if l.Written() != rule.Unlimited {
			names = append(names, l.Rule)
		}
	}
	return names
}

func TestWhatAServerSentStaysText(t *testing.T) {
	const path = "/a%20b/*,%7Bc%7D"
	exact := []string{
		`say "hi"`, "it's", "a\nshadow: false", "a\r\u2028\u0085b", "#c", "a: b", "[a]", "{{.Claim}}", "&a", "!a", "null", "~", "true", "007",
		"“a”", "\x1b[2J\x00\x7f", "é😀", `\ud83d`, " a ", "-", "<<", "get.it",
	}
	unnameable := []string{"*", "get*", "a,b", "", strings.Repeat("n", 129)}
	for _, effect := range []Effect{Reads, Destroys} {
		s := &Server{Name: "a\nb", Paths: []string{path}}
		for _, name := range slices.Concat(exact, unnameable) {
			s.Tools = append(s.Tools, Tool{Name: name, Effect: effect, Key: "key", Page: Page{Argument: "limit", Max: 5}, DescriptionLength: 5000, Bytes: 5000, Deprecated: true})
		}
		text, err := s.Policy("")
		if err != nil || regexp.MustCompile(`[^\n -~]`).MatchString(text+strings.Join(s.Warnings(), "")) {
			t.Fatalf("%v, or more than printable ASCII in\n%s", err, text)
		}
		own := map[Effect]string{Reads: "reads", Destroys: "destructive"}[effect]
		for _, name := range slices.Concat(exact, unnameable, []string{"get_later"}) {
			got := rulesFor(t, text, path, name)
			if slices.Contains(got, own) != slices.Contains(exact, name) || !slices.Contains(got, "results") {
				t.Errorf("%q gets the rules %v", name, got)
			}
		}
		if got := rulesFor(t, text, "/a%20b/other,%7Bc%7D", "get.it"); got != nil {
			t.Errorf("the path became a pattern: %v", got)
		}
	}
}

func TestTheSuggestedCatalogWorksOnceUncommented(t *testing.T) {
	s := &Server{Paths: []string{""}}
	for _, letter := range "abcdefgh" { // These are enough for several lines.
		name := strings.Repeat(string(letter), 30)
		s.Tools = append(s.Tools, Tool{
			Name: name, Effect: Writes, Bytes: 9000, OutputSchemaBytes: 6000, DescriptionLength: 900, Deprecated: letter > 'a',
		})
	}
	text, err := s.Policy("")
	if err != nil || !strings.Contains(text, "drop: [outputSchema]  # saves about 12000 tokens") {
		t.Fatalf("%v\n%s", err, text)
	}
	before, after, _ := strings.Cut(strings.Replace(text, "shadow: true", "", 1), "# catalog:")
	p, problems := policy.Parse("p.yaml", []byte(before+"catalog:"+strings.ReplaceAll(after, "\n#   ", "\n  ")))
	if p == nil || len(p.Catalog.Hide) != 7 || p.Catalog.MaxDescription != 500 || len(p.Catalog.Drop) != 1 {
		t.Errorf("%v\n%s", problems, text)
	}
}
