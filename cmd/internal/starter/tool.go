package starter

import (
	"encoding/json"
	"math"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"
)

// Effect is what a tool's annotations say that it does.
type Effect string

// The effects. A tool that says nothing is taken to write.
const (
	Reads    Effect = "reads"
	Writes   Effect = "writes"
	Destroys Effect = "destroys"
)

// Tool is what a tool's definition tells about its limits.
type Tool struct {
	Name   string `json:"name"`
	Effect Effect `json:"effect"`
	Page   Page   `json:"page,omitzero"`
	// Key is the argument that holds an idempotency key.
	Key string `json:"idempotency_argument,omitempty"`
	// Bytes is the size of the definition, as compact JSON.
	Bytes             int `json:"bytes"`
	DescriptionLength int `json:"description_length"`
	OutputSchemaBytes int `json:"output_schema_bytes,omitempty"`
	// Deprecated is set if the description says so.
	Deprecated bool `json:"deprecated,omitempty"`
}

// Page says how a tool pages its results.
type Page struct {
	// Argument sets the length of a page, which should be from Min to Max.
	Argument string `json:"argument"`
	Max      int64  `json:"max"`
	Min      int64  `json:"min"`
	// Unbounded is set if the server's default is below 1, which stands for all that there is.
	Unbounded bool `json:"unbounded,omitempty"`
}

var (
	pageSize    = regexp.MustCompile(`(?i)^(limit|(page|batch)[_-]?(size|limit)|per[_-]?page|(max|num)[_-]?(results|items|records|rows|count)|top[_-]?k|top|first|take|count)$`)
	pageStart   = regexp.MustCompile(`(?i)^((next|start|page)?[_-]?cursor|(next|page|next[_-]?page)[_-]?token|offset|page|after|skip)$`)
	listing     = regexp.MustCompile(`(?i)list|search|find|query`)
	keyArgument = regexp.MustCompile(`(?i)^(idempotency[_-]?(key|token|id)|dedup(e|lication)?[_-]?(key|id)|client[_-]?request[_-]?(token|id))$`)
	deprecation = regexp.MustCompile(`(?i)^\W*deprecated\b|(?-i:\bDEPRECATED:)|\b(tool|endpoint|operation) is deprecated`)
)

func study(listed *mcp.Tool) (Tool, error) {
	definition, err := json.Marshal(listed)
	if err != nil {
		return Tool{}, err
	}
	t := Tool{Name: listed.Name, Effect: Writes, Bytes: len(definition), DescriptionLength: utf8.RuneCountInString(listed.Description)}
	t.OutputSchemaBytes = len(gjson.GetBytes(definition, "outputSchema").Raw)
	t.Deprecated = deprecation.MatchString(listed.Description)
	switch a := listed.Annotations; {
	case a == nil:
	case a.ReadOnlyHint:
		t.Effect = Reads
	case a.DestructiveHint != nil && *a.DestructiveHint:
		t.Effect = Destroys
	}
	arguments := gjson.GetBytes(definition, "inputSchema.properties")
	if keys := members(arguments, keyArgument, ""); len(keys) > 0 && t.Effect != Reads {
		t.Key = keys[0]
	}
	// Elsewhere a limit or a count may be what the tool changes, such as a credit limit.
	pages := t.Effect == Reads || len(members(arguments, pageStart, "")) > 0 || listed.Annotations == nil && listing.MatchString(t.Name)
	if sizes := members(arguments, pageSize, "integer number"); len(sizes) > 0 && pages {
		t.Page = readPage(sizes[0], arguments.Get(sizes[0]))
	}
	return t, nil
}

// members returns the properties that have such a name and, unless types is "", one of those types.
func members(properties gjson.Result, name *regexp.Regexp, types string) (found []string) {
	properties.ForEach(func(key, schema gjson.Result) bool {
		wanted := func(t gjson.Result) bool { return slices.Contains(strings.Fields(types), t.Str) }
		if name.MatchString(key.Str) && (types == "" || slices.ContainsFunc(keyword(schema, "type"), wanted)) {
			found = append(found, key.Str)
		}
		return true
	})
	return found
}

// keyword returns a keyword's values in a schema and in its anyOf, where optional arguments often have them.
func keyword(schema gjson.Result, name string) []gjson.Result {
	return slices.Concat(schema.Get(name).Array(), schema.Get("anyOf.#."+name).Array())
}

// readPage returns the bounds for a page-size argument. Many servers take -1 or 0
// for no limit, so the least is 1 unless the schema says that it is 0.
func readPage(name string, argument gjson.Result) Page {
	page := Page{Argument: name, Min: 1, Max: largestPage(argument)}
	belowOne := func(v gjson.Result) bool { return v.Type == gjson.Number && v.Num < 1 }
	page.Unbounded = slices.ContainsFunc(keyword(argument, "default"), belowOne)
	isZero := func(v gjson.Result) bool { return v.Type == gjson.Number && v.Num == 0 }
	if !page.Unbounded && slices.ContainsFunc(keyword(argument, "minimum"), isZero) {
		page.Min = 0
	}
	return page
}

// largestPage keeps to the server's maximum, unless that is no real one.
func largestPage(argument gjson.Result) int64 {
	const usual, beyondReason = 100, 10_000
	if stated := keyword(argument, "maximum"); len(stated) > 0 && stated[0].Num >= 1 && stated[0].Num <= beyondReason {
		return int64(stated[0].Num)
	}
	most := float64(usual)
	for _, floor := range append(keyword(argument, "default"), keyword(argument, "minimum")...) {
		most = max(most, min(math.Ceil(floor.Num), math.MaxInt32))
	}
	return int64(most)
}

// nameable reports whether a policy can pick this tool and no other by its name.
func (t Tool) nameable() bool {
	const longest = 128 // that MCP recommends
	return t.Name != "" && len(t.Name) <= longest && !strings.ContainsAny(t.Name, "*,")
}
