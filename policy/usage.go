package policy

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"mcplimit/internal/mcp"
	"mcplimit/policy/conf"
	"mcplimit/policy/identity"
	"mcplimit/policy/rule"
	"mcplimit/store"
)

// ShowUsage is the purpose of the tool that report.tool names.
const ShowUsage Purpose = "usage"

const usageDefinition = `{"title":"Usage and limits",` +
	`"description":"Shows what is left of your rate limits, quotas and credit on this server, and when they reset. ` +
	`It uses none of them.",` +
	`"inputSchema":{"type":"object","properties":{"tool":{"type":"string",` +
	`"description":"Shows only the limits that a call of this tool would meet."}}},` +
	`"annotations":{"readOnlyHint":true,"idempotentHint":true,"openWorldHint":false}}`

// Allowance is one of a caller's rates, quotas and balances.
type Allowance struct {
	Limit *rule.Limit
	// Tool is set if each tool has a counter of its own.
	Tool string
	// Counter is nil if the limit is lifted, or if Depends is not empty.
	Counter *store.Counter
	// Depends names the identities that have no value here, and without which there is no one counter to show.
	Depends []string
}

// Allowances returns those that are enforced on the caller's MCP requests or, unless tool is "", on a call of that
// tool. The counters have the keys that Plan gives them, and belong to the shard.
func (q *Request) Allowances(tool string) (all []Allowance, shard store.Digest) {
	edits := q.Lister()
	for _, r := range q.Policy.Rules {
		if !r.limit.Has(rule.Allowance) || r.selector.tools == nil && r.selector.methods == nil {
			continue
		}
		for _, name := range r.toolsToShow(tool) {
			if name != "" && edits(name).Hidden {
				continue
			}
			if a, ok := q.about(name).allowance(r); ok {
				all = append(all, a)
			}
		}
	}
	if q.Policy.shard != identity.None {
		shard, _ = q.Key([]identity.Ref{q.Policy.shard})
	}
	return all, shard
}

// toolsToShow returns the tools for which a rule's allowance is shown. "" stands for no particular tool.
func (r *Rule) toolsToShow(asked string) []string {
	names := r.selector.tools.Strings()
	hasWildcard := slices.ContainsFunc(names, func(name string) bool { return strings.Contains(name, "*") })
	if asked != "" || len(names) == 0 || hasWildcard || !slices.Contains(r.limit.Per, identity.Tool) {
		return []string{asked}
	}
	return names
}

// about returns the same caller, with the same _meta, about to call a tool without arguments.
func (q *Request) about(tool string) *Request {
	message := q.Request
	message.Method, message.Name, message.Arguments = mcp.ToolsCall, tool, gjson.Result{}
	return &Request{Caller: q.Sending(message), Policy: q.Policy, paths: q.paths}
}

// allowance returns the caller's under a rule. ok is false if the rule is not enforced on them.
func (q *Request) allowance(r *Rule) (a Allowance, ok bool) {
	a.Limit = q.limitToShow(r)
	if a.Limit == nil || a.Limit.Shadow {
		return a, false
	}
	for _, ref := range a.Limit.Per {
		if ref == identity.Tool {
			a.Tool = q.Request.Name
		}
		// An address stands in for the identities of a caller, but not for those of a call.
		ofCall := q.Table().Inputs(ref)&(identity.OnCall|identity.OnArguments) != 0 && !q.Table().ReadsMeta(ref)
		if len(q.Values(ref)) == 0 && (ofCall || a.Limit.Has(rule.HoldsCredit)) {
			a.Depends = append(a.Depends, q.Table().Name(ref))
		}
	}
	var plan rule.Plan
	a.Limit.Apply(q.Caller, &plan)
	if a.Depends == nil && len(plan.Counters) > 0 {
		a.Counter = &plan.Admission.Counters[0]
	}
	// A limit that refuses the caller outright has no counter either.
	return a, a.Depends != nil || plan.Refusals == nil
}

// limitToShow returns the rule's limit for the tool that is called. For no particular tool it is
// that of the first override which goes by the caller alone. It is nil if the rule does not apply.
func (q *Request) limitToShow(r *Rule) (limit *rule.Limit) {
	const ofCall = identity.OnCall | identity.OnArguments
	unknown := identity.OnArguments
	if q.Request.Name == "" {
		unknown = ofCall
	}
	if r.selector.match(q.Caller, q.paths[0], unknown) == identity.No {
		return nil
	}
	for i := range r.overrides {
		o := &r.overrides[i]
		if (q.Request.Name != "" || !o.selector.byTool()) && o.selector.match(q.Caller, q.paths[0], 0) == identity.Yes {
			return o.limit
		}
	}
	return r.limit
}

var toolName = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,128}$`)

func parseToolName(name string) (string, error) {
	if !toolName.MatchString(name) || strings.EqualFold(name, "true") || strings.EqualFold(name, "false") {
		return "", errors.New("write the tool's name in letters, digits and _ - . such as get_usage")
	}
	return name, nil
}

// addUsageTool offers the tool that the report names, if it names one. at is the report's place.
func (p *Policy) addUsageTool(at conf.Node) {
	name := p.Report.Tool
	if slices.ContainsFunc(p.OwnTools, func(other OwnTool) bool { return other.Name == name }) {
		at.Errorf("mcplimit already has a tool named %q; choose another name", name)
	}
	if name != "" {
		p.OwnTools = append(p.OwnTools, OwnTool{Name: name, Purpose: ShowUsage, Definition: usageDefinition})
	}
}
