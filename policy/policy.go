// Package policy reads the policy language, matches requests against it, and
// keeps the loaded policies up to date. docs/policy.md is its contract.
package policy

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"mcplimit/internal/catalog"
	"mcplimit/internal/glob"
	"mcplimit/policy/conf"
	"mcplimit/policy/identity"
	"mcplimit/policy/refusal"
	"mcplimit/policy/rule"
	"mcplimit/store"
)

// Policy is a compiled policy. It never changes, so a request can keep the one
// that it began with across a reload.
type Policy struct {
	Name       string
	Shadow     bool
	Identities *identity.Table
	Rules      []*Rule
	Report     Report
	Catalog    Catalog
	Capture    Capture
	More       More
	// Meter is nil unless usage is kept.
	Meter *Meter
	// OwnTools are listed after the server's tools, and answered by mcplimit.
	OwnTools []OwnTool
	// Ceiling holds the largest result budget, if there is any. It applies to a
	// result whose call is no longer known.
	Ceiling []rule.Budget
	// EditsList is set if tools/list may be changed, and PrivateList if it may differ by caller.
	EditsList, PrivateList bool
	// AnswersItself is set if a request may get a kept list, a stored answer or that of an own tool.
	AnswersItself bool
	Calls
	// FitsSlowly is set if a result may have to be tokenized or kept.
	FitsSlowly bool
	// OnStoreError says what becomes of a call without an idempotency key when the store fails.
	OnStoreError Fallback

	readsHints bool
	index      *index
	shard      identity.Ref
	endpoints  []endpoint
	exempt     []exemption
	// These are learnt from the tool lists that pass. No other part changes, but for the index's cache.
	defaults *catalog.Defaults
	tools    *catalog.Tools
	routes   glob.List
}

// Fallback is a way to do without the store.
type Fallback string

// The fallbacks.
const (
	Local  Fallback = "local" // each replica enforces on its own counts
	Allow  Fallback = "allow"
	Refuse Fallback = "refuse"
)

// Parse reads a policy that is named after its file unless it names itself. The
// policy is nil if any of the problems is an error.
func Parse(file string, text []byte) (*Policy, conf.Problems) {
	doc, root := conf.Read(file, text)
	return compile(file, doc, root)
}

// compile reads the policy at a node of a document.
func compile(file string, doc *conf.Document, root conf.Node) (*Policy, conf.Problems) {
	f := root.Fields(policyFields.Names()...)
	p := &Policy{
		Name:         cmp.Or(readName(f.Get("name")), strings.ToValidUTF8(strings.TrimSuffix(filepath.Base(file), filepath.Ext(file)), "_")),
		Shadow:       f.Get("shadow").Bool(),
		Identities:   identity.NewTable(),
		Report:       readReport(f.Get("report")),
		Catalog:      readCatalog(f.Get("catalog")),
		OnStoreError: cmp.Or(Fallback(f.Get("on_store_error").Choice(string(Local), string(Allow), string(Refuse))), Local),
		defaults:     &catalog.Defaults{},
		tools:        &catalog.Tools{},
		routes:       readGlobs(f.Get("routes")),
	}
	p.Calls = readCalls(f.Get("on_disconnect"), p.Shadow)
	f.Get("$schema").Text() // for editors; it only has to be text
	for _, n := range f.Get("endpoints").List() {
		p.endpoints = append(p.endpoints, readEndpoint(n, p.Identities))
	}
	for _, n := range f.Get("exempt").List() {
		p.exempt = append(p.exempt, readExemption(n, p.endpoints))
	}
	p.Identities.Define(f.Get("identity"))
	p.Capture = readCapture(f.Get("capture"), p.Identities)
	p.Meter = readMeter(f.Get("meter"), p.Identities)
	p.readRules(f)
	p.readMore(f.Get("more"))
	p.addUsageTool(f.Get("report"))
	if len(f) > 0 && !f.Has("endpoints") {
		root.Warnf("without endpoints every path must speak MCP, so a form posted to any path is refused; add endpoints: [/mcp], or [/*] if the server answers MCP on every path")
	}
	if len(f) > 0 && !slices.ContainsFunc([]string{"rules", "catalog", "capture", "meter"}, f.Has) {
		root.Warnf("the policy has no rules, so it limits nothing; add rules: [{name: calls, rate: 30/minute}]")
	}
	problems := doc.Problems()
	if problems.Err() != nil {
		// A value that could not be read counts as zero or absent, so the warnings may be about what nobody wrote.
		return nil, problems.WithoutWarnings()
	}
	p.summarize()
	return p, problems
}

func (p *Policy) readRules(f conf.Fields) {
	p.shard = p.Identities.Lookup(f.Get("shard"))
	reader := ruleReader{
		env: rule.Env{
			Policy: p.Name, Shadow: p.Shadow, Identities: p.Identities, Reported: p.Report.Data, Defaults: p.defaults,
			Unnamed:  !f.Has("name"),
			Refusals: refusal.ReadShapes(f.Get("refusals")), Prompts: rule.ReadPrompts(f.Get("prompts"), p.Identities),
		},
		endpoints: p.endpoints, shard: p.shard,
		lines: map[string]int{}, warned: map[*refusal.Shape]bool{}, spellings: map[foldedValue]conf.Node{},
	}
	var places []conf.Node
	for _, n := range f.Get("rules").List() {
		if r := reader.read(n); r != nil {
			p.Rules = append(p.Rules, r)
			places = append(places, n)
		}
	}
	p.checkPlans(places)
	reader.env.Scopes = p.collectScopes(true)
}

// WithRules returns a copy of the policy that matches only some of its rules.
func (p Policy) WithRules(rules []*Rule) *Policy {
	p.Rules, p.index = rules, newIndex(rules)
	return &p
}

func (p *Policy) summarize() {
	p.index = newIndex(p.Rules)
	if p.Shadow {
		p.Report, p.OwnTools = Report{}, nil
		p.Catalog = Catalog{AnonymousSeeAll: p.Catalog.AnonymousSeeAll, Hide: p.Catalog.Hide}
	}
	p.EditsList = !p.Shadow && p.Catalog.edits() || len(p.Report.Data)+len(p.OwnTools) > 0
	p.AnswersItself = p.Catalog.Every > 0 || len(p.OwnTools) > 0
	for _, r := range p.Rules {
		p.readsHints = p.readsHints || r.ReadsHints()
		p.EditsList = p.EditsList || p.readsHints // They are learnt as a list is edited.
		for _, l := range r.Limits() {
			p.AnswersItself = p.AnswersItself || !l.Shadow && l.Has(rule.KeepsAnswer)
			p.EditsList = p.EditsList || l.EditsList()
			p.watch(l)
			p.FitsSlowly = p.FitsSlowly || l.FitsSlowly()
			p.PrivateList = p.PrivateList || l.Shows() && (l.Has(rule.GuardsAccess) || r.inputs&identity.OnCaller != 0)
			if b, ok := l.Ceiling(); ok && (p.Ceiling == nil || b.RoughBytes() > p.Ceiling[0].RoughBytes()) {
				p.Ceiling = []rule.Budget{b}
			}
		}
	}
}

// Settle is rule.Plan.Settle for a call whose plan is not at hand, because
// another request or another replica admitted it. Every rule sees the result.
func (p *Policy) Settle(r *rule.Result, s *store.Settlement) {
	for _, each := range p.Rules {
		each.limit.Settle(r, s)
	}
}

// Extremes are what a proxy's own limits must leave room for.
type Extremes struct {
	// Body is the largest body that the rules let through to an endpoint, or rule.Unlimited.
	Body int64
	// Wait is the longest time in a queue, and Timeout the longest time limit.
	Wait, Timeout time.Duration
}

// Extremes returns the policy's extremes.
func (p *Policy) Extremes() Extremes {
	e := Extremes{Body: rule.Unlimited}
	for _, r := range p.Rules {
		var most int64
		for _, l := range r.Limits() {
			most = max(most, l.Most())
			if l.Shadow {
				most = rule.Unlimited
				continue
			}
			e.Wait = max(e.Wait, l.Wait)
			if l.Has(rule.LimitsTime) && l.Largest() != rule.Unlimited {
				e.Timeout = max(e.Timeout, time.Duration(l.Largest()))
			}
		}
		if r.everywhere && r.selector.when == nil && r.selector.except == nil {
			e.Body = min(e.Body, most)
		}
	}
	return e
}
