package policy

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"mcplimit/internal/glob"
	"mcplimit/internal/mcp"
	"mcplimit/policy/conf"
	"mcplimit/policy/identity"
	"mcplimit/policy/refusal"
	"mcplimit/policy/rule"
)

// validName keeps names usable in headers, keys and labels.
var validName = regexp.MustCompile(`^[\pL\pN_][\pL\pM\pN_ .:@+-]*$`)

func readName(n conf.Node) string {
	name := n.Text()
	if name != "" && (!validName.MatchString(name) || utf8.RuneCountInString(name) > 128) {
		n.Errorf("%q cannot be a name; use up to 128 letters, digits, spaces and . _ - : @ +", name)
	}
	return name
}

// ruleReader reads the rules of one policy.
type ruleReader struct {
	env       rule.Env
	endpoints []endpoint
	shard     identity.Ref
	lines     map[string]int // of the names so far
	warned    map[*refusal.Shape]bool
	spellings map[foldedValue]conf.Node // the first of each identity's values, by its folded form
}

// foldedValue is a value of an identity, in lower case.
type foldedValue struct {
	ref  identity.Ref
	text string
}

// read returns nil for a rule whose kind is not known.
func (rr *ruleReader) read(n conf.Node) *Rule {
	frame := slices.Concat(selectorNames, []string{"name", "overrides"})
	f := n.Fields(language.inRule...)
	nameNode := f.Need(n, "name", "calls")
	name := readName(nameNode)
	if line, taken := rr.lines[name]; taken {
		nameNode.Errorf("the rule on line %d has this name too, and names tell counters apart; rename one", line)
	} else if name != "" {
		rr.lines[name] = nameNode.Line()
	}
	r := &Rule{selector: readSelector(f, rr.env.Identities)}
	r.selector.picksUnlisted = true
	i := slices.Index(language.kindNames, f.OneOf(n, language.kindNames...).Name)
	if i < 0 {
		rr.env.Identities.LookupAll(f.Get("per"))
		rr.env.Refusals.Lookup(f.Get("refusal"))
		return nil
	}
	kind := language.kinds[i]
	r.everywhere = r.selector.open() && kind.Has(rule.LimitsBody)
	if r.selector.open() && !r.everywhere {
		r.selector.methods = glob.List{glob.New(mcp.ToolsCall)}
	}
	if kind.Has(rule.Counts) {
		frame = append(frame, "per")
	}
	f = rr.keep(f, kind, frame, language.kindNames)
	rr.checkPaths(f, kind, &r.selector)
	rr.readLimits(r, kind, name, f)
	rr.checkPer(r.limit, f.Get("per"))
	if kind.Has(rule.Counts) && rr.shard != identity.None && !slices.Contains(r.limit.Per, rr.shard) {
		f.Key(kind.Name).Errorf("the policy's shard is %[1]q, so every counting rule needs it in per; add %[1]s", rr.env.Identities.Name(rr.shard))
	}
	return r
}

// keep returns the fields that belong to the frame or the kind, and complains
// of the others, except for those that have been reported already.
func (rr *ruleReader) keep(f conf.Fields, kind *rule.Kind, frame, reported []string) conf.Fields {
	return slices.DeleteFunc(f, func(e conf.Entry) bool {
		if slices.Contains(frame, e.Name) || slices.Contains(language.options[kind], e.Name) {
			return false
		}
		switch {
		case slices.Contains(reported, e.Name):
		case e.Name == "per" && kind.Has(rule.Counts):
			e.Key.Errorf("an override cannot change per, because the counter stays the rule's; make it a rule of its own")
		default:
			e.Key.Errorf("%q is not an option of %s; remove it, or use one of: %s", e.Name, kind.Name, strings.Join(language.options[kind][1:], ", "))
		}
		return true
	})
}

func (rr *ruleReader) checkPaths(f conf.Fields, kind *rule.Kind, s *selector) {
	switch at := f.Key("paths"); {
	case s.paths == nil:
	case !kind.Has(rule.Plain):
		at.Errorf("%s reads MCP messages, which a plain HTTP request does not have; select by tools or methods", kind.Name)
	case rr.endpoints == nil:
		at.Errorf("paths needs endpoints, to tell plain requests from MCP; add it at the top level, as in endpoints: [/mcp]")
	case all(s.paths, rr.endpoints, func(e endpoint, p pathPattern) bool { return e.text == p.path.String() }):
		at.Warnf("paths matches only plain HTTP requests, and this is an MCP endpoint; select by tools or methods")
	}
}

func (rr *ruleReader) readLimits(r *Rule, kind *rule.Kind, name string, f conf.Fields) {
	nodes := f.Get("overrides").List()
	layers := make([]conf.Fields, len(nodes))
	for i, n := range nodes {
		layers[i] = rr.keep(n.Fields(language.inOverride...), kind, selectorNames, nil)
	}
	limits := kind.Read(&rr.env, name, f, layers)
	r.limit = limits[0]
	reads := r.selector.reads()
	var earlier earlierOverrides
	for i, layer := range layers {
		o := override{readSelector(layer, rr.env.Identities), limits[i+1]}
		if len(layer) > 0 && len(layer) == len(nodes[i].Entries()) { // else the cause has been reported
			r.checkOverride(nodes[i], layer, &o, &earlier, rr.env.Identities)
		}
		r.overrides = append(r.overrides, o)
		earlier.add(&o.selector)
		reads = append(reads, o.selector.reads()...)
	}
	for i, layer := range append([]conf.Fields{nil}, layers...) {
		l, own := limits[i], f.Overlay(layer)
		reads = append(reads, l.Reads()...)
		if r.selector.toolGlobs() != nil && (i == 0 || r.overrides[i-1].selector.toolGlobs() != nil) {
			rr.checkRefusal(l, cmp.Or(own.Get("refusal"), own.Key(kind.Name)))
		}
		rr.checkFrom(l, own.Get("from"))
		if i == 0 || layer.Has(kind.Name) {
			checkNumber(l, own.Get(kind.Name))
		}
		rr.checkSpelling(own.Get("when"))
		if l.Requirement() != nil {
			rr.checkSpelling(own.Get(kind.Name))
		}
	}
	r.inputs = rr.env.Identities.Inputs(reads...)
	rr.checkForgery(reads, f.Key(kind.Name))
}

func (r *Rule) checkOverride(at conf.Node, f conf.Fields, o *override, earlier *earlierOverrides, identities *identity.Table) {
	kind := r.limit.Kind
	if o.selector.open() && o.selector.when == nil && o.selector.except == nil {
		at.Errorf("an override needs a selector, or it replaces its rule; add tools, hints, methods, paths or when")
		return
	}
	if !slices.ContainsFunc(language.options[kind], f.Has) {
		at.Warnf("this override sets nothing; give it a new %s or new options", kind.Name)
	}
	if o.limit.Shadow && !r.limit.Shadow && f.Has(kind.Name) {
		f.Key("shadow").Warnf("the rule then refuses nothing that this override picks, not even past its own %s; to try a value beside it, add a rule of its own with shadow: true", kind.Name)
	}
	r.checkReach(at, &o.selector, earlier, identities)
	n := o.limit.Written()
	renumbers := n != 0 && n != rule.Unlimited && (n != r.limit.Written() || o.limit.From() != r.limit.From())
	if kind.Has(rule.Counts) && kind.Numeric() && renumbers && o.selector.byTool() && !slices.Contains(r.limit.Per, identity.Tool) {
		at.Errorf("the rule's tools share one counter, so its number cannot differ by tool; add tool to per, or make this a rule of its own")
	}
}
