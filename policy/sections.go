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

// Catalog says what tools/list shows.
type Catalog struct {
	// AnonymousSeeAll lists the guarded tools to callers without a token, who are then expected.
	AnonymousSeeAll bool
	MaxName         int
	TTL             time.Duration
	// Every, if not 0, is how long a kept copy is good for. The server may ask for up to AtMost.
	Every, AtMost time.Duration
}

var (
	rereadFields = schema.Fields{
		schema.Required("every", schema.Duration, "How long a kept copy is good for."),
		schema.Optional("at_most", schema.Duration, "How far the server's own ttlMs may lengthen that."),
	}
	catalogFields = schema.Fields{
		schema.Optional("anonymous", schema.Choice("all", "none"), "Whether anonymous callers see the tools that require guards."),
		schema.Optional("max_name", schema.Count, "Tools with longer names are left out."),
		schema.Optional("ttl", schema.Duration, "Sets the list's ttlMs, and cacheScope: private."),
		schema.Optional("reread", rereadFields.Object(), "Answers tools/list from a kept copy."),
	}
)

func readCatalog(n conf.Node) Catalog {
	f := n.Fields(catalogFields.Names()...)
	reread := f.Get("reread").Fields(rereadFields.Names()...)
	c := Catalog{
		AnonymousSeeAll: f.Get("anonymous").Choice("all", "none") == "all",
		MaxName:         int(conf.Positive(f.Get("max_name"), conf.ParseCount)),
		TTL:             conf.Positive(f.Get("ttl"), conf.ParseDuration),
		Every:           conf.Positive(reread.Need(f.Get("reread"), "every", "15m"), conf.ParseDuration),
	}
	if c.AtMost = cmp.Or(conf.Positive(reread.Get("at_most"), conf.ParseDuration), c.Every); c.AtMost < c.Every {
		reread.Get("at_most").Errorf("at_most is shorter than every; raise it or remove it")
	}
	return c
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
