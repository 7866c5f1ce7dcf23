// Package catalog edits tools/list results, so that a client is shown the tools
// it may call, the bounds on their arguments, and output schemas that admit
// whatever it will be sent. It also keeps copies of lists.
package catalog

import (
	"cmp"
	"strconv"
	"time"
	"unicode/utf8"

	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
)

// Edits says what the policy does to one tool.
type Edits struct {
	Hidden bool
	// Bounds are shown on the arguments that the tool declares.
	Bounds []Bound
	// SawDefault, if not nil, is told the server's own default for each bounded argument: JSON, or "" for none.
	SawDefault func(path rawjson.Path, value string)
	// Arguments are accepted although the server does not know them.
	Arguments []Member

	// Members may be added to the data of a result.
	Members []Member
	// Dropped may be missing from the data, and Shortened may be cut.
	Dropped, Shortened []rawjson.Path
	// AnyShortened is set if every large value may be cut. Notice is then the member that says so.
	AnyShortened bool
	Notice       rawjson.Path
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
	// MaxDescription is the most characters of a tool's description, if it is not 0.
	MaxDescription int
	// Drop is what every tool of the server's loses.
	Drop []rawjson.Path
	// Saw, if not nil, is told of each of the server's tools before it is edited.
	Saw func(name string, hints mcp.Hints)
	// Added, if not nil, returns the tools that follow the server's own on the last page.
	Added func() []string
}

// Rewrite edits a tools/list response. Whatever needs no edit keeps its bytes.
// It fails if the message is not valid JSON, or if clients could read other tools from it than we do.
func Rewrite(m *mcp.Reply, o Options, editsFor func(tool string) Edits) (string, error) {
	if err := cmp.Or(rawjson.Check(m.Raw, mcp.ReplyDepth), m.Ambiguous); err != nil || !m.Result.IsObject() {
		return m.Raw, err
	}
	list := m.Tools()
	tools, changed, err := o.rewriteTools(list.Raw, editsFor)
	if o.Added != nil && list.Opens('[') && m.IsLastPage() {
		added := o.Added()
		tools, changed = append(tools, added...), changed || len(added) > 0
	}
	if err != nil || !changed && !o.Private && o.TTL == 0 {
		return m.Raw, err
	}
	result := rawjson.Path{"result"}
	if !list.Opens('[') {
		return rawjson.Rewrite(m.Raw, result, o.mark), nil
	}
	// The rest is edited around an empty list, so that the tools are not scanned again.
	rest := rawjson.Rewrite(rawjson.Splice(m.Raw, rawjson.Edit{Old: list, New: "[]"}), result, o.mark)
	if changed {
		list.Raw = rawjson.Array(tools)
	}
	return rawjson.Splice(rest, rawjson.Edit{Old: rawjson.First(rest, result.Join("tools")), New: list.Raw}), nil
}

// mark says in a result how it may be cached.
func (o *Options) mark(raw string) string {
	return editObject(raw, func(result *rawjson.Object) {
		if o.TTL > 0 {
			result.Set("ttlMs", strconv.FormatInt(o.TTL.Milliseconds(), 10))
		}
		if o.Private || o.TTL > 0 {
			result.Set("cacheScope", `"private"`)
		}
	})
}

func (o *Options) rewriteTools(list string, editsFor func(string) Edits) (kept []string, changed bool, _ error) {
	s := rawjson.Scan(list)
	for range s.Elements {
		start := s.At()
		var members [2]string
		for i := range s.Pick("name", "annotations") {
			members[i] = s.Skip().Raw
		}
		raw, name, tool := s.Since(start).Raw, rawjson.Unquote(members[0]), ""
		if o.Saw != nil {
			o.Saw(name, mcp.ReadHints(members[1]))
		}
		if o.MaxName > 0 && utf8.RuneCountInString(name) > o.MaxName {
			o.TooLong(name)
		} else if edits := editsFor(name); !edits.Hidden {
			tool = o.trim(edits.apply(raw))
			kept = append(kept, tool)
		}
		changed = changed || tool != raw
	}
	return kept, changed, s.Err
}

// trim takes from a tool what is not worth its tokens.
func (o *Options) trim(tool string) string {
	for _, path := range o.Drop {
		tool = rawjson.Drop(tool, path)
	}
	if o.MaxDescription == 0 {
		return tool
	}
	return rawjson.Rewrite(tool, rawjson.Path{"description"}, func(raw string) string {
		text := rawjson.Unquote(raw)
		if utf8.RuneCountInString(text) <= o.MaxDescription {
			return raw
		}
		return rawjson.Quote(shortDescription(text, o.MaxDescription))
	})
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
