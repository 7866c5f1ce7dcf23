package policy

import (
	"cmp"
	"time"

	"mcplimit/internal/rawjson"
	"mcplimit/policy/conf"
	"mcplimit/policy/identity"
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
}

// InResults reports whether results are changed.
func (r *Report) InResults() bool { return len(r.Meta)+len(r.Data) > 0 }

var reportFields = schema.Fields{
	schema.Optional("result", schema.Like(schema.Texts, "_meta.rateLimit"), "Where every tool result says {limit, remaining, reset}. A path outside _meta is in the data."),
	schema.Optional("headers", schema.Choice(Draft06, Draft10), "The form of the RateLimit headers on every counted reply."),
}

func readReport(n conf.Node) (r Report) {
	f := n.Fields(reportFields.Names()...)
	r.Headers = f.Get("headers").Choice(Draft06, Draft10)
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
