package policy

import (
	"cmp"
	"time"

	"mcplimit/internal/rawjson"
	"mcplimit/policy/conf"
	"mcplimit/policy/identity"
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

func readReport(n conf.Node) (r Report) {
	f := n.Fields("result", "headers")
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

func readCatalog(n conf.Node) Catalog {
	f := n.Fields("anonymous", "max_name", "ttl", "reread")
	reread := f.Get("reread").Fields("every", "at_most")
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

func readCapture(n conf.Node, identities *identity.Table) Capture {
	if !n.Present() {
		return Capture{}
	}
	f := n.Fields("max", "keep", "when")
	return Capture{
		Max:  int(cmp.Or(conf.Positive(f.Get("max"), conf.ParseSize), 256<<10)),
		Keep: cmp.Or(conf.Positive(f.Get("keep"), conf.ParseDuration), 7*conf.Day),
		When: identities.Condition(f.Get("when")),
	}
}
