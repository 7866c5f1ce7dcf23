package recent

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"mcplimit/engine/observe"
	"mcplimit/internal/fit"
	"mcplimit/internal/rawjson"
	"mcplimit/policy/rule"
)

const maxTools = 500

// Tool is a tool whose results were over one budget.
type Tool struct {
	Policy, Name string
	// Limit is the rule or the override, and Budget its number for the latest caller.
	Limit  *rule.Limit
	Budget int

	Shrunk, Refused int
	Last            time.Time

	// Largest is the size in bytes of the largest message or, if Unfinished is set, of as much as was read of it.
	Largest    int
	Unfinished bool
	// Paths take most of a recent result that was about that large.
	Paths fit.Shares

	analysed time.Time
}

type toolKey struct{ policy, rule, tool string }

// Oversized holds the tools that have had a result over its budget. One is forgotten after Keep without another.
// The zero value is ready, and it is safe for concurrent use.
type Oversized struct {
	mu    sync.Mutex
	tools map[toolKey]*Tool
}

// Add notes a result that was shrunk or refused. It keeps nothing that refers to the message.
func (o *Oversized) Add(now time.Time, policy string, result *observe.Result) {
	t, analyse := o.count(now, policy, result)
	if !analyse {
		return
	}
	paths := fit.Largest(result.Message, result.At) // This reads the whole message, so it holds no lock.
	isTrifle := func(s fit.Share) bool { return s.Bytes*100 < len(result.Message) }
	paths = slices.DeleteFunc(paths, isTrifle)
	o.mu.Lock()
	defer o.mu.Unlock()
	t.Paths = paths
}

// count updates a tool's entry, and says whether its paths are worth working out again from this result.
func (o *Oversized) count(now time.Time, policy string, result *observe.Result) (t *Tool, analyse bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	t = o.find(toolKey{policy, result.Budget.Rule, rawjson.Clip(result.Tool)})
	if t.Limit != result.Budget.Limit && t.Limit != nil && t.Limit.Shadow != result.Budget.Shadow {
		t.Shrunk, t.Refused = 0, 0 // What would have happened must not pass for what did.
	}
	t.Last, t.Limit, t.Budget = now, result.Budget.Limit, result.Budget.Bytes
	if result.Fate == observe.FateShrunk {
		t.Shrunk++
	} else {
		t.Refused++
	}
	analyse = result.Size > 2*t.Largest || 2*result.Size > t.Largest && now.Sub(t.analysed) >= time.Minute
	if analyse {
		t.analysed = now
	}
	t.Largest = max(t.Largest, result.Size)
	t.Unfinished = t.Unfinished || result.Unfinished
	return t, analyse
}

// find returns a tool's entry. A new one takes the place of the one that has been quiet for longest.
func (o *Oversized) find(key toolKey) *Tool {
	if t := o.tools[key]; t != nil {
		return t
	}
	if o.tools == nil {
		o.tools = map[toolKey]*Tool{}
	}
	if len(o.tools) >= maxTools {
		byAge := func(a, b toolKey) int { return o.tools[a].Last.Compare(o.tools[b].Last) }
		delete(o.tools, slices.MinFunc(slices.Collect(maps.Keys(o.tools)), byAge))
	}
	key.tool = strings.Clone(key.tool)
	o.tools[key] = &Tool{Policy: key.policy, Name: key.tool}
	return o.tools[key]
}

// Expire forgets the tools that have had no such result for Keep.
func (o *Oversized) Expire(now time.Time) {
	o.mu.Lock()
	defer o.mu.Unlock()
	maps.DeleteFunc(o.tools, func(_ toolKey, t *Tool) bool { return now.Sub(t.Last) > Keep })
}

// Tools returns a copy of each entry, in no order.
func (o *Oversized) Tools() []Tool {
	o.mu.Lock()
	defer o.mu.Unlock()
	tools := make([]Tool, 0, len(o.tools))
	for _, t := range o.tools {
		tools = append(tools, *t)
	}
	return tools
}
