package policy

import (
	"cmp"
	"slices"
	"strings"
	"time"
	"unicode"

	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
	"mcplimit/policy/conf"
	"mcplimit/policy/identity"
	"mcplimit/policy/refusal"
	"mcplimit/policy/schema"
)

// The forms of RateLimit headers.
const (
	Draft06 = "draft-06"
	Draft10 = "draft-10"
)

// Report says where callers are told what they have left.
type Report struct {
	// Meta are paths in a tool result, and Data paths in its data.
	Meta, Data []rawjson.Path
	Headers    string
	// Extra are fixed headers for every counted reply.
	Extra mcp.Headers
	// Tool is the name of the tool that shows callers their allowances, or "".
	Tool string
}

// InHeaders reports whether replies get headers.
func (r *Report) InHeaders() bool { return r.Headers != "" || r.Extra != nil }

// InResults reports whether results are changed.
func (r *Report) InResults() bool { return len(r.Meta)+len(r.Data) > 0 }

var reportFields = schema.Fields{
	schema.Optional("result", schema.Like(schema.Texts, "_meta.rateLimit"), "Where every tool result says {limit, remaining, reset}. A path outside _meta is in the data."),
	schema.Optional("headers", schema.Choice(Draft06, Draft10), "The form of the RateLimit headers on every counted reply."),
	schema.Optional("extra_headers", schema.Map(schema.Text), "Fixed headers on every counted reply."),
	schema.Optional("tool", schema.Like(schema.Text, "get_usage"),
		"Lists and answers a tool that shows callers their allowances."),
}

func readReport(n conf.Node) (r Report) {
	f := n.Fields(reportFields.Names()...)
	r.Headers = f.Get("headers").Choice(Draft06, Draft10)
	r.Tool, _ = conf.Parse(f.Get("tool"), parseToolName)
	for _, e := range f.Get("extra_headers").Entries() {
		r.Extra = append(r.Extra, readExtraHeader(e))
	}
	for _, item := range f.Get("result").List() {
		switch path := item.Member(); {
		case path == nil:
		case path[0] != "_meta":
			r.Data = append(r.Data, path)
		case len(path) == 1:
			item.Errorf("this would replace the server's _meta; name a member of it, as in _meta.rateLimit")
		default:
			r.Meta = append(r.Meta, path)
		}
	}
	return r
}

func readExtraHeader(e conf.Entry) mcp.Header {
	h := mcp.Header{Name: refusal.ReadHeaderName(e.Key), Value: strings.TrimSpace(e.Value.Text())}
	if slices.Contains([]string{"content-type", "content-encoding", "mcp-session-id"}, h.Name) {
		e.Key.Errorf("clients need this header as the server sends it; remove it")
	}
	if strings.ContainsFunc(h.Value, unicode.IsControl) {
		e.Value.Errorf("a header's value is one line; write it without line breaks")
	}
	return h
}

// Capture says whose calls are written down. Max is 0 if nobody's are.
type Capture struct {
	Max  int
	Keep time.Duration
	When identity.Condition
}

var captureFields = schema.Fields{
	schema.Optional("max", schema.Size, "How much of a call's arguments and result is kept. The default is 256KiB."),
	schema.Optional("keep", schema.Duration, "How long it is kept. The default is 7d."),
	schema.Optional("when", schema.Condition, "Only the calls of these callers."),
}

func readCapture(n conf.Node, identities *identity.Table) Capture {
	if !n.Present() {
		return Capture{}
	}
	f := n.Fields(captureFields.Names()...)
	return Capture{
		Max:  int(cmp.Or(conf.Positive(f.Get("max"), conf.ParseSize), 256<<10)),
		Keep: cmp.Or(conf.Positive(f.Get("keep"), conf.ParseDuration), 7*conf.Day),
		When: identities.Condition(f.Get("when")),
	}
}
