package policy

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"mcplimit/internal/fit"
	"mcplimit/internal/mcp"
	"mcplimit/policy/conf"
	"mcplimit/policy/identity"
	"mcplimit/policy/refusal"
	"mcplimit/policy/rule"
	"mcplimit/policy/schema"
)

// This file says what is kept of results that are cut, and who may read on in them.

// ReadMore is the purpose of the tool that reads on in a kept result.
const ReadMore Purpose = "read_more"

// More says how what is cut from a result is kept.
type More struct {
	Tool string
	// Keep is 0 if nothing is kept.
	Keep time.Duration
}

var moreFields = schema.Fields{
	schema.Optional("tool", schema.Text, "The name of the tool that reads on. The default is read_more."),
	schema.Optional("keep", schema.Duration, "How long a result is kept. The default is 15m."),
}

var moreDefinition = `{"description":"Reads on in a result that was shortened to fit a size limit. ` +
	`Give the cursor from its notice to get the next part. Add find to get, in place of that, the lines or items ` +
	`of the whole result that contain a text. The call that had the result is not made again.",` +
	`"inputSchema":{"type":"object","properties":{` +
	`"cursor":{"type":"string","description":"The cursor from the notice of a result or of a part."},` +
	`"find":{"type":"string","maxLength":` + strconv.Itoa(fit.MaxFind) +
	`,"description":"A literal text to look for, in any letter case."}},"required":["cursor"]},` +
	`"annotations":{"readOnlyHint":true,"idempotentHint":true,"openWorldHint":false}}`

// readMore follows the rules, since the tool is listed only if one of them can need it.
func (p *Policy) readMore(n conf.Node) {
	var f conf.Fields
	if n.IsMap() {
		f = n.Fields(moreFields.Names()...)
	} else if n.Present() && !n.Bool() {
		return
	}
	tool, _ := conf.Parse(f.Get("tool"), parseToolName)
	p.More = More{
		Tool: cmp.Or(tool, string(ReadMore)),
		Keep: cmp.Or(conf.Positive(f.Get("keep"), conf.ParseDuration), 15*time.Minute),
	}
	readsOn := func(r *Rule) bool { return slices.ContainsFunc(r.Limits(), (*rule.Limit).ReadsOn) }
	if slices.ContainsFunc(p.Rules, readsOn) {
		p.OwnTools = append(p.OwnTools, OwnTool{Name: p.More.Tool, Purpose: ReadMore, Definition: moreDefinition})
	}
}

// Holder returns who may read on in the results of this request: a digest of the endpoint and of what names
// the caller, and then one of what names them in the call's _meta, if anything does. named is false if
// nothing names them. The address is no part of it, since hosted clients change theirs.
func (q *Request) Holder() (holder string, named bool) {
	lasting, inMeta := q.Naming()
	subject := q.Proxy.Claim("sub")
	// What rules only test, such as a plan or scopes, may change while a result is being read.
	names := slices.DeleteFunc(slices.Clone(lasting), q.Policy.onlyTests)
	switch {
	case len(names)+len(subject) > 0:
	case len(lasting) > 0:
		names = lasting
	default:
		names = []identity.Ref{identity.Token, identity.Peer}
	}
	who := slices.Concat(q.spell(names), subject)
	digest := identity.Sum(slices.Concat([]string{q.Policy.Name, q.Endpoint}, q.Proxy.Claim("iss"), who)...)
	holder = string(digest[:])
	if len(inMeta) > 0 {
		digest = identity.Sum(q.spell(inMeta)...)
		holder += string(digest[:])
	}
	_ = q.TakeFault() // Plan has found it where it matters.
	return holder, len(who)+len(inMeta) > 0
}

// spell returns the name and the values of each of some identities that has any, in the order of their names.
func (q *Request) spell(refs []identity.Ref) (parts []string) {
	slices.SortFunc(refs, func(a, b identity.Ref) int { return cmp.Compare(q.Table().Name(a), q.Table().Name(b)) })
	for _, ref := range refs {
		values := q.Values(ref)
		if len(values) > 0 {
			parts = append(append(parts, q.Table().Name(ref), strconv.Itoa(len(values))), values...)
		}
	}
	return parts
}

// onlyTests reports whether some rule reads an identity, and none counts by it.
func (p *Policy) onlyTests(ref identity.Ref) bool {
	reads := func(r *Rule) bool { return slices.Contains(r.Needs(), ref) }
	counts := func(r *Rule) bool { return slices.Contains(r.limit.Per, ref) }
	return slices.ContainsFunc(p.Rules, reads) && !slices.ContainsFunc(p.Rules, counts)
}

// Guard returns the refusals that the rules on access would give this caller for another call.
// If its arguments are not known, the rules that read arguments are left out.
func (q *Request) Guard(call mcp.Request, argumentsKnown bool) []*refusal.Facts {
	other := Request{Caller: q.Sending(call), Policy: q.Policy, paths: q.paths}
	var plan rule.Plan
	for _, r := range other.rules() {
		if r.limit.Has(rule.GuardsAccess) && (argumentsKnown || r.inputs&identity.OnArguments == 0) {
			r.visit(&other, 0, func(l *rule.Limit, _ bool) { l.Apply(other.Caller, &plan) })
		}
	}
	return plan.Refusals
}
