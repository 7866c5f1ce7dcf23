package calls

import (
	"slices"
	"time"

	"mcplimit/policy/rule"
)

// Rules are what applies to a call's result, by whichever way that comes.
type Rules struct {
	Tool       string
	ToolResult bool
	// List is set if the result is a tool list that must be edited.
	List      bool
	Budgets   []rule.Budget
	Allowance Allowance
	// Tab is what the call is still to be charged for its result, or nil.
	Tab *rule.Tab
	// Warnings are to be added to the result.
	Warnings []string
}

// Allowance is the counter that a report describes. Its Rule is "" if there is none.
type Allowance struct {
	Rule             string
	Limit, Remaining int64
	Reset            time.Time
	Window           time.Duration
}

// Enforced reports whether the result has a budget that is not in shadow.
func (r *Rules) Enforced() bool {
	return slices.ContainsFunc(r.Budgets, func(b rule.Budget) bool { return !b.Shadow })
}

// With adds the rules of an earlier call whose result could be taken for this one's.
func (r Rules) With(earlier Rules) Rules {
	r.ToolResult = r.ToolResult || earlier.ToolResult
	r.List = r.List || earlier.List
	if r.Tool == "" {
		r.Tool = earlier.Tool
	}
	if r.Allowance.Rule == "" {
		r.Allowance = earlier.Allowance
	}
	if r.Tab == nil {
		r.Tab = earlier.Tab
	}
	if r.Tool == earlier.Tool && r.Warnings == nil {
		r.Warnings = earlier.Warnings
	}
	for _, b := range earlier.Budgets {
		// A budget that is no larger, of the same rule and kind, already says as much.
		covers := func(own rule.Budget) bool {
			return own.Rule == b.Rule && own.Bytes <= b.Bytes && own.Scale == b.Scale && (!own.Shadow || b.Shadow)
		}
		if !slices.ContainsFunc(r.Budgets, covers) {
			r.Budgets = append(slices.Clip(r.Budgets), b)
		}
	}
	return r
}
