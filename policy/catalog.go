package policy

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"time"

	"mcplimit/internal/catalog"
	"mcplimit/internal/glob"
	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
	"mcplimit/policy/conf"
	"mcplimit/policy/identity"
	"mcplimit/policy/refusal"
	"mcplimit/policy/rule"
	"mcplimit/policy/schema"
)

// Catalog says what tools/list shows.
type Catalog struct {
	// AnonymousSeeAll lists the guarded tools to callers without a token, who are then expected.
	AnonymousSeeAll bool
	// Hide picks tools of the server's that are neither listed nor callable.
	Hide glob.List
	// MaxName and MaxDescription are in characters, and 0 if there is no limit.
	MaxName, MaxDescription int
	// Drop are the members that each listed tool loses.
	Drop []rawjson.Path
	TTL  time.Duration
	// Every, if not 0, is how long a kept copy is good for. The server may ask for up to AtMost.
	Every, AtMost time.Duration
}

var (
	rereadFields = schema.Fields{
		schema.Required("every", schema.Duration, "How long a kept copy is good for."),
		schema.Optional("at_most", schema.Duration, "How far the server's own ttlMs may lengthen that."),
	}
	catalogFields = schema.Fields{
		schema.Optional("anonymous", schema.Choice("all", "none"),
			"Whether anonymous callers see the tools that require guards."),
		schema.Optional("hide", schema.Texts, "Tools that are neither listed nor callable. * is any characters."),
		schema.Optional("max_name", schema.Count, "Tools with longer names are left out."),
		schema.Optional("max_description", schema.Count,
			"A description with more characters is cut at the end of a sentence."),
		schema.Optional("drop", schema.Like(schema.Texts, "outputSchema"), "Members that each listed tool loses."),
		schema.Optional("ttl", schema.Duration, "Sets the list's ttlMs, and cacheScope: private."),
		schema.Optional("reread", rereadFields.Object(), "Answers tools/list from a kept copy."),
	}
)

func readCatalog(n conf.Node) Catalog {
	f := n.Fields(catalogFields.Names()...)
	reread := f.Get("reread").Fields(rereadFields.Names()...)
	c := Catalog{
		AnonymousSeeAll: f.Get("anonymous").Choice("all", "none") == "all",
		Hide:            readGlobs(f.Get("hide")),
		MaxName:         int(conf.Positive(f.Get("max_name"), conf.ParseCount)),
		MaxDescription:  int(conf.Positive(f.Get("max_description"), conf.ParseCount)),
		Drop:            readDropped(f.Get("drop")),
		TTL:             conf.Positive(f.Get("ttl"), conf.ParseDuration),
		Every:           conf.Positive(reread.Need(f.Get("reread"), "every", "15m"), conf.ParseDuration),
	}
	c.AtMost = cmp.Or(conf.Positive(reread.Get("at_most"), conf.ParseDuration), c.Every)
	if c.AtMost < c.Every {
		reread.Get("at_most").Errorf("at_most is shorter than every; raise it or remove it")
	}
	return c
}

// toolMembers is only for spotting slips: servers may list others.
var toolMembers = []string{
	"title", "description", "inputSchema", "outputSchema", "annotations", "execution", "icons", "_meta",
}

// essentialMembers are those without which clients reject the whole list.
var essentialMembers = []string{"name", "inputSchema", "inputSchema.type", "outputSchema.type"}

func readDropped(list conf.Node) (paths []rawjson.Path) {
	for _, n := range list.List() {
		path := n.Path()
		switch {
		case path == nil:
			continue
		case len(path) == 0 || slices.Contains(essentialMembers, path.String()):
			n.Errorf("clients reject a tool without this; drop a member such as outputSchema, or hide the tool")
		case !slices.Contains(toolMembers, path[0]):
			n.Warnf("%q is no member of a tool in MCP; %s", path[0], conf.Suggest(path[0], toolMembers))
		}
		paths = append(paths, path)
	}
	return paths
}

// edits reports whether the settings change or keep a list.
func (c *Catalog) edits() bool {
	return len(c.Hide)+len(c.Drop)+c.MaxName+c.MaxDescription > 0 || c.TTL > 0 || c.Every > 0
}

// callsHidden reports whether the request calls a tool that the policy hides.
func (q *Request) callsHidden() bool {
	return q.Request.Method == mcp.ToolsCall && q.OwnTool == nil && q.Policy.Catalog.Hide.Match(q.Request.Name)
}

// hiddenRefusal does not tell a hidden tool from one that does not exist. Its status
// is not 404, which tells a client that its session has ended.
func (q *Request) hiddenRefusal() *refusal.Facts {
	return &refusal.Facts{
		Rule: "(hidden)", Kind: "hidden", Status: http.StatusForbidden, Shadow: q.Policy.Shadow,
		Message: fmt.Sprintf("There is no tool %q here. Use one of the listed tools.", rawjson.Clip(q.Request.Name)),
	}
}

// EditList makes a tools/list response this caller's, and learns from it.
func (q *Request) EditList(now time.Time, m *mcp.Reply, watcher ListWatcher) (string, error) {
	p := q.Policy
	options := catalog.Options{
		MaxName: p.Catalog.MaxName, MaxDescription: p.Catalog.MaxDescription, Drop: p.Catalog.Drop,
		TTL: p.Catalog.TTL, Private: p.PrivateList,
		TooLong: func(name string) {
			watcher.Warn("a tool is left out of the list: its name is longer than max_name", name)
		},
		Saw: func(name string, hints mcp.Hints) { q.saw(now, name, hints, watcher) },
	}
	if len(p.OwnTools) > 0 {
		options.Added = func() []string { return q.listOwnTools(now, watcher) }
	}
	return catalog.Rewrite(m, options, q.Lister())
}

// reportSchema describes what a report writes into a result's data.
const reportSchema = `{"type":"object","properties":{"limit":{"type":"integer"},"remaining":{"type":"integer"},"reset":{"type":"integer"}}}`

// Lister returns a function that says how each tool is listed for this caller.
func (q *Request) Lister() func(tool string) catalog.Edits {
	seesAll := q.Policy.Catalog.AnonymousSeeAll && q.Anonymous()
	return func(tool string) (edits catalog.Edits) {
		if q.Policy.Catalog.Hide.Match(tool) && !q.Policy.Shadow {
			return catalog.Edits{Hidden: true}
		}
		call := Request{Caller: q.Calling(tool), Policy: q.Policy, paths: q.paths}
		counted := false
		for _, r := range call.rules() {
			r.visit(&call, identity.OnArguments, func(l *rule.Limit, sure bool) {
				if sure {
					l.Show(call.Caller, &edits)
				}
			})
			// A client keeps its list when its user signs in or changes plan, so
			// the schema must admit what any caller could be sent.
			r.visit(&call, identity.OnArguments|identity.OnCaller, func(l *rule.Limit, _ bool) {
				l.Widen(&edits)
				counted = counted || l.Spends()
			})
		}
		for _, path := range q.Policy.Report.Data {
			if counted {
				edits.Members = append(edits.Members, catalog.Member{Path: path, Schema: reportSchema})
			}
		}
		edits.Hidden = edits.Hidden && !seesAll
		edits.SawDefault = func(path rawjson.Path, value string) {
			q.Policy.defaults.Set(catalog.Argument{Endpoint: q.Endpoint, Tool: tool, Path: path.String()}, value)
		}
		return edits
	}
}
