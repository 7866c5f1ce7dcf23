package envoy

import (
	"embed"
	"fmt"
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
		"include":  include,
		"hang":     hang, // indents all lines but the first
		"indent":   func(columns int, text string) string { return strings.Repeat(" ", columns) + hang(columns, text) },
		"quote":    rawjson.Quote,
		"literal":  func(s string) string { return rawjson.Quote(escapeFormat(s)) },
		"portless": portless,
		"escape":   escapeFormat,
		"of":       func(c *config, part any) within { return within{c, part} },
		"list":     list,
		"seconds":  func(d time.Duration) string { return strconv.FormatInt(refusal.Seconds(d), 10) + "s" },
		// The Gateway API takes at most five digits before a unit.
		"gatewayDuration": func(d time.Duration) string { return (time.Duration(refusal.Seconds(d)) * time.Second).String() },
	}).ParseFS(templates, "templates/*"))
	return include(target+".yaml.tmpl", c)
}

// within gives a template a part of the configuration together with the whole.
type within struct {
	*config
	Part any
}

// escapeFormat returns a format string of Envoy's that gives this text.
func escapeFormat(text string) string { return strings.ReplaceAll(text, "%", "%%") }

// portless returns a format string for X-Forwarded-For without the port that some load balancers put on the
// caller's address, which is this many hops from the end. It gives nothing if the address has no port.
func portless(hops uint) string {
	pattern := fmt.Sprintf(`^(.*,)? *(?:\[([0-9A-Fa-f:.]+)\](?::\d+)?|([0-9.]+):\d+) *((?:,[^,]*){%d})$`, hops-1)
	const header = "request.headers['x-forwarded-for']"
	return fmt.Sprintf(`%%CEL(%[1]s.matches(r'%[2]s') ? re.extract(%[1]s, r'%[2]s', r'\1\2\3\4') : '')%%`, header, pattern)
}

func list(items []string) string {
	quoted := make([]string, len(items))
	for i, item := range items {
		quoted[i] = rawjson.Quote(item)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}
