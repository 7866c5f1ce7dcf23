// Package catalog edits tools/list results, so that a client is shown the tools
// it may call, the bounds on their arguments, and output schemas that admit
// whatever it will be sent. It also keeps copies of lists.
package catalog

import (
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
)

// Edits says what the policy does to one tool.
type Edits struct {
	Hidden bool
	// Bounds are shown on the arguments that the tool declares.
	Bounds []Bound
	// Arguments are accepted although the server does not know them.
	Arguments []Member

	// Members may be added to the data of a result.
	Members []Member
	// Dropped may be missing from the data, and Shortened may be cut.
	Dropped, Shortened []rawjson.Path
	// Refusals lists the members of each structured refusal that may replace the data.
	Refusals [][]string
}

// Member is a member of an object, with its JSON Schema.
type Member struct {
	Path   rawjson.Path
	Schema string
}

// Options apply to the list as a whole.
type Options struct {
	// MaxName leaves out tools with longer names, if not 0, and tells TooLong of each.
	MaxName int
	TooLong func(name string)
	// TTL replaces the server's ttlMs, if not 0.
	TTL time.Duration
	// Private marks the list as one caller's.
	Private bool
}

// Rewrite edits a tools/list response. Whatever needs no edit keeps its bytes.
// It fails if the message is not valid JSON.
func Rewrite(message string, o Options, editsFor func(tool string) Edits) (string, error) {
	if err := rawjson.Check(message, mcp.ReplyDepth); err != nil {
		return "", err
	}
	return rawjson.Rewrite(message, rawjson.Path{"result"}, func(raw gjson.Result) string {
		result := rawjson.Open(raw.Raw)
		tools, changed := o.rewriteTools(rawjson.Elements(result.Get("tools")), editsFor)
		if changed {
			result.Set("tools", rawjson.Array(tools))
		}
		if o.TTL > 0 {
			result.Set("ttlMs", strconv.FormatInt(o.TTL.Milliseconds(), 10))
		}
		if o.Private || o.TTL > 0 {
			result.Set("cacheScope", `"private"`)
		} else if !changed {
			return raw.Raw
		}
		return result.String()
	}), nil
}

func (o *Options) rewriteTools(tools []string, editsFor func(string) Edits) (kept []string, changed bool) {
	for _, raw := range tools {
		name := rawjson.Member(gjson.Parse(raw), "name").Str
		if o.MaxName > 0 && utf8.RuneCountInString(name) > o.MaxName {
			o.TooLong(name)
		} else if edits := editsFor(name); !edits.Hidden {
			tool := edits.apply(raw)
			kept, changed = append(kept, tool), changed || tool != raw
		}
	}
	return kept, changed || len(kept) < len(tools)
}

func (e *Edits) apply(raw string) string {
	input := len(e.Bounds)+len(e.Arguments) > 0
	output := len(e.Members)+len(e.Dropped)+len(e.Shortened)+len(e.Refusals) > 0
	if !input && !output {
		return raw
	}
	return editObject(raw, func(tool *rawjson.Object) {
		if schema := tool.Get("inputSchema"); input && schema != "" {
			tool.Set("inputSchema", e.inputSchema(schema))
		}
		if schema := tool.Get("outputSchema"); output && schema != "" {
			tool.Set("outputSchema", e.outputSchema(schema))
		}
	})
}
