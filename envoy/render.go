package envoy

import (
	"embed"
	"strconv"
	"strings"
	"text/template"
	"time"

	"mcplimit/internal/rawjson"
	"mcplimit/policy/refusal"
)

//go:embed templates
var templates embed.FS

func render(target string, c *config) (string, error) {
	t := template.New("")
	include := func(name string, data any) (string, error) {
		var out strings.Builder
		err := t.ExecuteTemplate(&out, name, data)
		return out.String(), err
	}
	hang := func(columns int, text string) string {
		return strings.ReplaceAll(text, "\n", "\n"+strings.Repeat(" ", columns))
	}
	template.Must(t.Funcs(template.FuncMap{
		"include": include,
		"hang":    hang, // indents all lines but the first
		"indent":  func(columns int, text string) string { return strings.Repeat(" ", columns) + hang(columns, text) },
		"quote":   rawjson.Quote,
		"literal": func(s string) string { return rawjson.Quote(strings.ReplaceAll(s, "%", "%%")) }, // for fields that Envoy formats
		"list":    list,
		"seconds": func(d time.Duration) string { return strconv.FormatInt(refusal.Seconds(d), 10) + "s" },
		// The Gateway API takes at most five digits before a unit.
		"gatewayDuration": func(d time.Duration) string { return (time.Duration(refusal.Seconds(d)) * time.Second).String() },
	}).ParseFS(templates, "templates/*"))
	return include(target+".yaml.tmpl", c)
}

func list(items []string) string {
	quoted := make([]string, len(items))
	for i, item := range items {
		quoted[i] = rawjson.Quote(item)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}
