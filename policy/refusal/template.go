package refusal

import (
	"regexp"
	"slices"
	"strings"

	"mcplimit/internal/rawjson"
	"mcplimit/policy/conf"
)

// template is text or JSON with placeholders. What a placeholder brings is
// never searched for further placeholders.
type template []func(*Facts) string

func (t template) render(f *Facts) string {
	var out strings.Builder
	for _, part := range t {
		out.WriteString(part(f))
	}
	return out.String()
}

func literal(s string) func(*Facts) string { return func(*Facts) string { return s } }

var braces = regexp.MustCompile(`\{\w+\}`)

func findPlaceholder(text string) *placeholder {
	if i := slices.IndexFunc(placeholders, func(p placeholder) bool { return text == "{"+p.name+"}" }); i >= 0 {
		return &placeholders[i]
	}
	return nil
}

// textTemplate compiles a text; it is nil if the text is absent.
func textTemplate(n conf.Node) template { return compileText(n, n.Text()) }

const structuredPlaceholder = "{structured}"

// messageTemplate is textTemplate for the text beside a refusal's data, which it may repeat as
// JSON for hosts that show the model only text. Without data of the policy's own it repeats the facts.
func messageTemplate(n conf.Node, data template) (t template) {
	asText := data.render
	if data == nil {
		asText = func(f *Facts) string { return f.Object().String() }
	}
	for i, part := range strings.Split(n.Text(), structuredPlaceholder) {
		if i > 0 {
			t = append(t, asText)
		}
		t = append(t, compileText(n, part)...)
	}
	return t
}

func compileText(n conf.Node, text string) (t template) {
	from := 0
	for _, span := range braces.FindAllStringIndex(text, -1) {
		word := text[span[0]:span[1]]
		if p := findPlaceholder(word); p != nil {
			t, from = append(t, literal(text[from:span[0]]), p.value), span[1]
			continue
		}
		if word == structuredPlaceholder {
			n.Errorf("%s belongs only in a tool error's text or a JSON-RPC error's message; remove it here", word)
			continue
		}
		names := []string{strings.Trim(structuredPlaceholder, "{}")}
		for _, p := range placeholders {
			names = append(names, p.name)
		}
		if near := conf.Nearest(strings.Trim(word, "{}"), names); near != "" {
			n.Warnf("%s is no placeholder and will be sent as it stands; did you mean {%s}?", word, near)
		}
	}
	if from < len(text) {
		t = append(t, literal(text[from:]))
	}
	return t
}

// jsonTemplate compiles a value of any shape; it is nil if the value is absent.
func jsonTemplate(n conf.Node) (t template) {
	if !n.Present() {
		return nil
	}
	n.JSON(func(json string) { t = append(t, literal(json)) }, func(at conf.Node, text string) {
		if p := findPlaceholder(text); p != nil && p.numeric {
			t = append(t, p.value)
			return
		}
		inner := compileText(at, text)
		t = append(t, func(f *Facts) string { return rawjson.Quote(inner.render(f)) })
	})
	return t
}
