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
			s.Tools = append(s.Tools, Tool{Name: name, Effect: effect, Key: "key", Page: Page{"limit", 5, "null"}, DescriptionLength: 5000})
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

func TestTheIdempotencyRuleWorksOnceUncommented(t *testing.T) {
	s := &Server{Paths: []string{""}}
	for _, letter := range "abcdefgh" { // enough for several lines
		s.Tools = append(s.Tools, Tool{Name: strings.Repeat(string(letter), 30), Effect: Writes, Key: "key"})
	}
	text, err := s.Policy("")
	before, after, _ := strings.Cut(text, "  # - name: once")
	on := before + "  - name: once" + strings.ReplaceAll(after, "\n  # ", "\n  ")
	if last := s.Tools[7].Name; err != nil || slices.Contains(rulesFor(t, text, "/", last), "once") || !slices.Contains(rulesFor(t, on, "/", last), "once") {
		t.Errorf("%v\n%s", err, on)
	}
}
