package policy

import (
	"slices"
	"time"

	"mcplimit/internal/catalog"
	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
	"mcplimit/policy/identity"
	"mcplimit/policy/rule"
)

// OwnTool is a tool that mcplimit lists after the server's and answers itself. On
// an endpoint whose server lists a tool of the same name, it yields to that one.
type OwnTool struct {
	Name string
	// Purpose tells the engine how to answer.
	Purpose Purpose
	// Definition is the tool as tools/list shows it, but for its name: a JSON object.
	Definition string
}

// Purpose says what an own tool does.
type Purpose string

// yieldFor is how long an own tool goes on yielding to one that lists no longer have.
// The server's may be on an earlier page, or be listed only to other callers.
const yieldFor = time.Hour

// Offers returns the own tool with a purpose, or nil if the policy has none or it has yielded on this endpoint.
func (q *Request) Offers(purpose Purpose) *OwnTool {
	return q.offered(func(t *OwnTool) bool { return t.Purpose == purpose })
}

// findOwnTool returns the own tool that the request calls, or nil.
func (q *Request) findOwnTool() *OwnTool {
	if q.Request.Method != mcp.ToolsCall {
		return nil
	}
	return q.offered(func(t *OwnTool) bool { return t.Name == q.Request.Name })
}

func (q *Request) offered(wanted func(*OwnTool) bool) *OwnTool {
	for i := range q.Policy.OwnTools {
		tool := &q.Policy.OwnTools[i]
		if wanted(tool) && !q.yields(tool) {
			return tool
		}
	}
	return nil
}

// yields reports whether the server has a tool of the same name that callers can see.
func (q *Request) yields(tool *OwnTool) bool {
	_, listed := q.Policy.tools.Get(q.toolKey(tool.Name))
	return listed && !q.Policy.Catalog.Hide.Match(tool.Name)
}

// listOwnTools returns the own tools that this caller is shown, once the server's last page has been read.
func (q *Request) listOwnTools(now time.Time, watcher ListWatcher) (definitions []string) {
	for i := range q.Policy.OwnTools {
		tool := &q.Policy.OwnTools[i]
		listing, listed := q.Policy.tools.Get(q.toolKey(tool.Name))
		if listed && now.Sub(listing.At) > yieldFor {
			q.forget(now, tool.Name, watcher)
		}
		if q.yields(tool) {
			watcher.Warn("mcplimit's tool yields to the server's of the same name; rename ours to have both", tool.Name)
		} else if q.maySee(tool) {
			members := slices.Insert(rawjson.Open(tool.Definition), 0, rawjson.Open(`{"name":`+rawjson.Quote(tool.Name)+`}`)...)
			definitions = append(definitions, members.String())
		}
	}
	return definitions
}

// maySee reports whether no rule that names an own tool keeps it from this caller's list.
func (q *Request) maySee(tool *OwnTool) bool {
	call := Request{Caller: q.Calling(tool.Name), Policy: q.Policy, paths: q.paths, OwnTool: tool}
	var edits catalog.Edits
	for _, r := range call.rules() {
		r.visit(&call, identity.OnArguments, func(l *rule.Limit, sure bool) {
			if sure {
				l.Show(call.Caller, &edits)
			}
		})
	}
	return !edits.Hidden || q.Policy.Catalog.AnonymousSeeAll && q.Anonymous()
}

// picksOwnTool reports whether a rule can apply to an own tool. It must name the tool
// exactly, so that a caller who has used up a quota can still read on or see their usage.
func (r *Rule) picksOwnTool(tool *OwnTool) bool {
	return r.everywhere || slices.Contains(r.selector.tools.Strings(), tool.Name)
}
